//! Reverse-mode differentiation.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use crate::graph::{Composite, Function};
use crate::recomputation::ForwardValues;
use crate::rotary::Angles;
use crate::tensor::other_axes;
use crate::{BinaryOp, Fused, NodeId, Op, Reduction, Tensor, TensorType, UnaryOp};

impl Tensor<'_> {
    /// The gradient of this scalar for each of `sources`; `None` where it does not depend on one.
    #[doc(hidden)]
    pub fn gradients(self, sources: &[Self]) -> Vec<Option<Self>> {
        assert!(
            self.shape().is_empty() && self.dtype().is_float(),
            "{self:?} is not a scalar loss"
        );
        backpropagate(0, self, self.constant(1.0), sources)
    }
}

/// The gradient of each of `sources`, given that `output`'s is `seed`. It flows only through the
/// nodes from the index `first` on.
pub(crate) fn backpropagate<'g>(
    first: usize,
    output: Tensor<'g>,
    seed: Tensor<'g>,
    sources: &[Tensor<'g>],
) -> Vec<Option<Tensor<'g>>> {
    let graph = output.graph();
    let ids = (first..=output.id().0).map(NodeId);
    // Whether each node's value depends on a source.
    let mut varying = vec![false; graph.node_count()];
    sources.iter().for_each(|source| varying[source.id().0] = source.dtype().is_float());
    for id in ids.clone() {
        let node = graph.node(id);
        let passes = node.result.dtype.is_float() && !blocks_gradients(&node.op);
        varying[id.0] |= passes && node.operands.iter().any(|operand| varying[operand.0]);
    }

    let mut gradients = vec![None; varying.len()];
    gradients[output.id().0] = varying[output.id().0].then_some(seed);
    let mut values = ForwardValues::new(graph);
    for id in ids.rev() {
        let Some(upstream) = gradients[id.0] else { continue };
        if let Some(layer) = graph.recomputed_up_to(id) {
            values.recompute(layer, upstream);
        }
        let (result, node) = (values.get(id), graph.node(id).clone());
        let mut add = |to: NodeId, term: Tensor<'g>| {
            gradients[to.0] = Some(gradients[to.0].map_or(term, |sum| sum + term));
        };
        let wanted = node.operands.iter().enumerate().filter(|(_, id)| varying[id.0]);
        if let Some(composite) = graph.composite(id) {
            add(composite.input, composite_gradient(composite, &values, result, upstream));
        } else if let Op::Fused(fused) = node.op {
            let of_first = fused_gradient(fused, values.computation_of(id), upstream);
            for (position, &operand) in wanted {
                let further = || {
                    let tensor_type = graph.tensor(operand).tensor_type();
                    graph.record(Op::OperandGradient(position), &[of_first], tensor_type)
                };
                add(operand, if position == 0 { of_first } else { further() });
            }
        } else if !blocks_gradients(&node.op) {
            let operands = Vec::from_iter(node.operands.iter().map(|&id| values.get(id)));
            for (position, &operand) in wanted {
                add(operand, operand_gradient(&node.op, &operands, position, result, upstream));
            }
        }
    }
    sources.iter().map(|source| gradients[source.id().0]).collect()
}

/// The gradient node of the fused node `forward`.
fn fused_gradient<'g>(fused: Fused, forward: Tensor<'g>, upstream: Tensor<'g>) -> Tensor<'g> {
    let graph = forward.graph();
    let mut operands =
        Vec::from_iter(graph.node(forward.id()).operands.iter().map(|&id| graph.tensor(id)));
    operands.extend([forward, upstream]);
    graph.record(Op::FusedGradient(fused), &operands, operands[0].tensor_type())
}

/// The gradient of a composite's input, given its result and that result's gradient.
fn composite_gradient<'g>(
    Composite { input, function }: Composite,
    values: &ForwardValues<'g>,
    result: Tensor<'g>,
    upstream: Tensor<'g>,
) -> Tensor<'g> {
    match function {
        Function::Softmax => result * (upstream - (upstream * result).row_sum()),
        Function::Standardize { inverse_deviation } => {
            (upstream - upstream.row_mean() - result * (upstream * result).row_mean())
                * values.get(inverse_deviation)
        }
        Function::GeluErf => {
            let x = values.get(input);
            let density = (x * x * -0.5).exp() * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
            upstream * (x.normal_cdf() + x * density)
        }
        // The chain rule would pad each half's gradient with zeros, and add the two.
        Function::Gated { activation, gate } => {
            let (x, upstream) = (values.get(input), upstream.to_f32());
            let [gates, factors] = gate.split(x.halves());
            let (first, activated) = (x.graph().node_count(), gates.activate(activation));
            let of_gates = backpropagate(first, activated, upstream * factors, &[gates])[0];
            let halves = [of_gates.expect("an activation has a gradient"), upstream * activated];
            Tensor::concat(&gate.split(halves).map(|half| half.convert(x.dtype())), x.rank() - 1)
        }
        Function::Rotation { cos, sin } => {
            Angles { cos: values.get(cos), sin: values.get(sin) }.turn_back(upstream)
        }
    }
}

fn blocks_gradients(op: &Op) -> bool {
    matches!(op, Op::StopGradient | Op::AllReduce)
}

/// The gradient of `operands[position]`, given that of `result`.
fn operand_gradient<'g>(
    op: &Op,
    operands: &[Tensor<'g>],
    position: usize,
    result: Tensor<'g>,
    upstream: Tensor<'g>,
) -> Tensor<'g> {
    let x = operands[position];
    let zero = || upstream.constant(0.0);
    match op {
        Op::Convert => upstream.convert(x.dtype()),
        Op::Materialize => upstream.materialize(),
        Op::Unary(op) => unary_gradient(*op, x, result, upstream),
        Op::Binary(op) => {
            binary_gradient(*op, [operands[0], operands[1]], position, result, upstream)
        }
        Op::Select if position == 1 => operands[0].select(upstream, zero()),
        Op::Select => operands[0].select(zero(), upstream),
        Op::Broadcast { axes } => upstream.sum(&other_axes(result.rank(), axes)),
        Op::Reshape => upstream.reshape(&x.shape()),
        Op::Transpose { permutation } => {
            let mut inverse = vec![0; permutation.len()];
            permutation.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
            upstream.transpose(&inverse)
        }
        Op::Slice { axis, start } => {
            let zeros = |length: usize| {
                let mut shape = x.shape();
                shape[*axis] = length;
                (length > 0).then(|| x.graph().filled(&TensorType::new(x.dtype(), shape), 0.0))
            };
            let after = x.shape()[*axis] - start - result.shape()[*axis];
            Tensor::concat(
                &Vec::from_iter(
                    [zeros(*start), Some(upstream), zeros(after)].into_iter().flatten(),
                ),
                *axis,
            )
        }
        Op::Concat { axis } => {
            let start: usize = operands[..position].iter().map(|part| part.shape()[*axis]).sum();
            upstream.slice(*axis, start..start + x.shape()[*axis])
        }
        Op::Reduce { reduction, axes } => {
            let spread = |reduced: Tensor<'g>| {
                reduced.broadcast_axes(&other_axes(x.rank(), axes), &x.shape())
            };
            match reduction {
                Reduction::Sum => spread(upstream),
                Reduction::Max => {
                    // Ties share the gradient, as in TensorFlow.
                    let winners = x.equal(spread(result)).convert(x.dtype());
                    winners * spread(upstream / winners.sum(axes))
                }
            }
        }
        &Op::MatMul { transpose_left, transpose_right } => {
            let (left, right, dtype) = (operands[0], operands[1], x.dtype());
            let upstream = upstream.convert(dtype);
            match position {
                0 if transpose_left => right.product(upstream, [transpose_right, true], dtype),
                0 => upstream.product(right, [false, !transpose_right], dtype),
                _ if transpose_right => upstream.product(left, [true, transpose_left], dtype),
                _ => left.product(upstream, [!transpose_left, false], dtype),
            }
        }
        Op::Gather => upstream.scatter_add(operands[1], x.shape()[0]),
        Op::ScatterAdd => upstream.gather(operands[1]),
        Op::Fused(_) => unreachable!("a fused node has a gradient node of its own"),
        Op::FusedGradient(_) | Op::OperandGradient(_) => {
            panic!("{op:?} cannot be differentiated: stop the gradient there")
        }
        Op::Input(_)
        | Op::Variable(_)
        | Op::Constant(_)
        | Op::Iota
        | Op::Compare(_)
        | Op::StopGradient
        | Op::AllReduce => {
            unreachable!("no gradient flows through {op:?}")
        }
    }
}

fn unary_gradient<'g>(
    op: UnaryOp,
    x: Tensor<'g>,
    result: Tensor<'g>,
    upstream: Tensor<'g>,
) -> Tensor<'g> {
    match op {
        UnaryOp::Negate => -upstream,
        UnaryOp::Exp => upstream * result,
        UnaryOp::Log => upstream / x,
        UnaryOp::Tanh => upstream * (1.0 - result * result),
        UnaryOp::Erf => upstream * (-(x * x)).exp() * FRAC_2_SQRT_PI,
        UnaryOp::Sqrt => upstream * 0.5 / result,
        UnaryOp::Rsqrt => upstream * -0.5 * result / x,
        UnaryOp::Cos => -(upstream * x.sin()),
        UnaryOp::Sin => upstream * x.cos(),
    }
}

fn binary_gradient<'g>(
    op: BinaryOp,
    [left, right]: [Tensor<'g>; 2],
    position: usize,
    result: Tensor<'g>,
    upstream: Tensor<'g>,
) -> Tensor<'g> {
    match (op, position) {
        (BinaryOp::Add, _) | (BinaryOp::Subtract, 0) => upstream,
        (BinaryOp::Subtract, _) => -upstream,
        (BinaryOp::Multiply, 0) => upstream * right,
        (BinaryOp::Multiply, _) => upstream * left,
        (BinaryOp::Divide, 0) => upstream / right,
        (BinaryOp::Divide, _) => -(upstream * result / right),
        // A tie goes to the right, so that ReLU has no slope at 0, as in PyTorch.
        (BinaryOp::Maximum, 0) => right.less(left).select(upstream, upstream.constant(0.0)),
        (BinaryOp::Maximum, _) => right.less(left).select(upstream.constant(0.0), upstream),
        (BinaryOp::Xor | BinaryOp::ShiftRight, _) => unreachable!("{op:?} takes integers"),
    }
}
