//! Reverse-mode differentiation.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::recomputation::ForwardValues;
use crate::tensor::other_axes;
use crate::{BinaryOp, Node, NodeId, Op, Reduction, Tensor, TensorType, UnaryOp};

impl Tensor<'_> {
    /// The gradient of this scalar for each of `sources`; `None` where it does not depend on one.
    #[doc(hidden)]
    pub fn gradients(self, sources: &[Self]) -> Vec<Option<Self>> {
        assert!(
            self.shape().is_empty() && self.dtype().is_float(),
            "{self:?} is not a scalar loss"
        );
        let graph = self.graph();
        let node_count =
            sources.iter().chain([&self]).map(|tensor| tensor.id().0 + 1).max().unwrap_or(0);
        let nodes: Vec<Node> = (0..node_count).map(|index| graph.node(NodeId(index))).collect();

        let mut varies = vec![false; node_count];
        sources.iter().for_each(|source| varies[source.id().0] = true);
        for (index, node) in nodes.iter().enumerate() {
            let passes = node.result.dtype.is_float() && !blocks_gradients(&node.op);
            varies[index] |= passes && node.operands.iter().any(|operand| varies[operand.0]);
        }

        let mut gradients: Vec<Option<Self>> = vec![None; node_count];
        gradients[self.id().0] = varies[self.id().0].then(|| self.constant(1.0));
        let mut values = ForwardValues::new(graph);
        for (index, node) in nodes.iter().enumerate().rev() {
            let Some(upstream) = gradients[index] else { continue };
            if let Some(layer) = graph.recomputed_up_to(NodeId(index)) {
                values.recompute(layer, upstream);
            }
            let result = values.get(NodeId(index));
            let mut add = |to: NodeId, term: Self| {
                gradients[to.0] = Some(gradients[to.0].map_or(term, |earlier| earlier + term));
            };
            if let Some(composite) = graph.composite(NodeId(index)) {
                add(composite.input, composite.gradient(&values, result, upstream));
            } else if !blocks_gradients(&node.op) {
                let operands: Vec<_> =
                    node.operands.iter().map(|&operand| values.get(operand)).collect();
                for (position, &operand) in
                    node.operands.iter().enumerate().filter(|(_, operand)| varies[operand.0])
                {
                    add(operand, operand_gradient(&node.op, &operands, position, result, upstream));
                }
            }
        }
        sources.iter().map(|source| gradients[source.id().0]).collect()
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
        Op::Broadcast { axes } => upstream.sum(&other_axes(result.shape().len(), axes)),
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
                reduced.broadcast_axes(&other_axes(x.shape().len(), axes), &x.shape())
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
