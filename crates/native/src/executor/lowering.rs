//! Turns each node of a program into a view, a member of a loop or a call of a kernel.

use std::collections::HashMap;

use diptych_graph::{
    BinaryOp, Comparison, DType, Fused, Node, NodeId, Op, Program, Reduction, TensorType,
};
use smallvec::SmallVec;

use super::fusion::Fusion;
use super::memory;
use super::operands::Operands;
use super::plan::{Factor, Factors, Home, Kernel, Plan, Span};
use super::view::{View, runs};
use crate::kernels::elementwise::{Lookup, Number, Operation};
use crate::kernels::reduce::{Fold, Reduce};

struct Lowering<'p> {
    program: &'p Program,
    operands: Operands<'p>,
    fusion: Fusion,
    constants: Vec<u32>,
    /// Each node's value.
    views: Vec<View>,
    /// The results of each fused node's kernel, of which the first is the node's own.
    results: HashMap<NodeId, Vec<usize>>,
}

/// The steps that run `program`, and the place of each of their buffers.
pub(super) fn plan(program: &Program) -> Plan {
    let mut lowering = Lowering {
        program,
        operands: Operands::of(program),
        fusion: Fusion::default(),
        constants: Vec::new(),
        views: Vec::with_capacity(program.nodes.len()),
        results: HashMap::new(),
    };
    let mut old_values = HashMap::new();
    for (id, node) in (0..).map(NodeId).zip(&program.nodes) {
        lowering.fusion.turn = id.0;
        let view =
            if lowering.operands.is_needed(id) { lowering.node(id, node) } else { View::default() };
        if let Op::Variable(variable) = node.op
            && lowering.operands.is_needed(id)
        {
            old_values.insert(variable, view.buffer);
        }
        lowering.views.push(view);
    }

    let Lowering { mut fusion, views, constants, operands, .. } = lowering;
    fusion.turn = program.nodes.len();
    // Each new value gets a buffer of its own before any is stored, so that clearing an accumulator
    // can still join the loop that reads it.
    let updates = Vec::from_iter(program.updates.iter().map(|&(variable, node)| {
        let (view, shape) = (&views[node.0], &program.type_of(node).shape[..]);
        let buffer = fusion.buffer(view);
        let is_own =
            buffer.home == Home::Nowhere && buffer.len == program.type_of(node).element_count();
        let is_plain = !buffer.is_bf16 && *view == View::whole(view.buffer, shape);
        if is_own && is_plain || operands.scatter_in_place(node).is_some() {
            return (variable, view.buffer);
        }
        (variable, fusion.copy_beside(view, shape, old_values.get(&variable).copied()).buffer)
    }));
    updates.iter().for_each(|&(_, buffer)| fusion.store(buffer));
    let outputs = Vec::from_iter(program.outputs.iter().map(|&node| {
        let result @ TensorType { dtype, shape } = program.type_of(node);
        let mut view = views[node.0].clone();
        // Outputs are read last, when a variable may hold its new value.
        if let Home::Variable(_) = fusion.buffer(&view).home {
            view = fusion.copy_beside(&view, shape, None);
        }
        (fusion.span(&view, shape, *dtype), result.clone())
    }));

    let (steps, buffers) = fusion.finish();
    let inputs = program.inputs.clone();
    let mut plan = Plan { inputs, buffers, constants, steps, outputs, ..Plan::default() };
    memory::assign_homes(&mut plan, &updates);
    plan
}

impl Lowering<'_> {
    fn node(&mut self, id: NodeId, node: &Node) -> View {
        let Node { op, operands, result: TensorType { dtype, shape } } = node;
        let (dtype, len) = (*dtype, node.result.element_count());
        let first = || (self.views[operands[0].0].clone(), self.program.type_of(operands[0]));
        let number_of = |node| Number::of(self.program.type_of(node).dtype);
        let is_empty = |node: &NodeId| self.program.type_of(*node).element_count() == 0;
        let mut whole = |home| View::whole(self.fusion.add_buffer(len, false, home), shape);
        match op {
            Op::Input(index) => whole(Home::Input(*index)),
            Op::Variable(variable) => whole(Home::Variable(*variable)),
            Op::Constant(values) => self.constant(dtype, shape, values.iter().copied()),
            Op::Iota => self.constant(dtype, shape, (0..len).map(|index| index as f64)),
            // There is one replica, whose own values are the sum.
            Op::StopGradient | Op::Materialize | Op::AllReduce => first().0,
            Op::Broadcast { axes } => first().0.broadcast(axes, shape.len()),
            Op::Transpose { permutation } => first().0.transpose(permutation),
            Op::Slice { axis, start } => first().0.slice(*axis, *start, shape[*axis]),
            Op::Reshape => {
                let (view, from) = first();
                view.reshape(&from.shape, shape).unwrap_or_else(|| {
                    let copy =
                        self.fusion.elementwise(Operation::Copy, &[view], &from.shape, dtype);
                    View::whole(copy.buffer, shape)
                })
            }
            Op::Convert => {
                let (view, from) = first();
                self.convert(view, from.dtype, &node.result)
            }
            Op::Binary(BinaryOp::Add)
                if let Some([variable, scatter]) = self.operands.scatter_in_place(id) =>
            {
                self.fusion.turn = scatter.0;
                let table = self.views[variable.0].clone();
                self.scatter_add(scatter, table)
            }
            Op::Unary(op) => self.elementwise(Operation::Unary(*op), operands, node),
            Op::Binary(op) => {
                self.elementwise(Operation::Binary(*op, Number::of(dtype)), operands, node)
            }
            Op::Compare(comparison) => self.elementwise(
                Operation::Compare(*comparison, number_of(operands[0])),
                operands,
                node,
            ),
            Op::Select => self.elementwise(Operation::Select, operands, node),
            Op::Concat { axis } => {
                let (whole, mut start) = (self.fusion.add_result(shape, dtype), 0);
                let parts = Vec::from_iter(operands.iter().map(|&part| {
                    let shape = &self.program.type_of(part).shape[..];
                    start += shape[*axis];
                    let target = whole.slice(*axis, start - shape[*axis], shape[*axis]);
                    (&self.views[part.0], shape, target)
                }));
                self.fusion.copy_into(&parts);
                whole
            }
            Op::Reduce { reduction, axes } => self.reduce(id, *reduction, axes),
            // With no depth, or no row to look up, there is nothing to read.
            Op::MatMul { .. } | Op::Gather if operands.iter().any(is_empty) => self.zeros(shape),
            &Op::MatMul { transpose_left, transpose_right } => {
                let (left, depth) = self.factor(operands[0], !transpose_left);
                let (right, _) = self.factor(operands[1], transpose_right);
                let is_bf16 = self.program.type_of(operands[0]).dtype == DType::Bf16;
                self.fusion.product(
                    Factors { is_bf16, depth, operands: [left, right] },
                    shape,
                    dtype,
                )
            }
            Op::Gather => {
                let (table, table_type) = first();
                let Span { buffer, offset, .. } = self.span(operands[1], DType::I32);
                let lookup = Lookup { buffer, offset, table_rows: table_type.shape[0] };
                self.fusion.gather(&table, lookup, shape, dtype)
            }
            Op::ScatterAdd => {
                let zeros = self.zeros(shape);
                let table = self.fusion.copy_beside(&zeros, shape, None);
                View { rounds: dtype == DType::Bf16, ..self.scatter_add(id, table) }
            }
            Op::Fused(fused) => self.fused(id, *fused, false),
            Op::FusedGradient(fused) => self.fused(id, *fused, true),
            Op::OperandGradient(position) => {
                let results = &self.results[&operands[0]];
                // Attention's second operand numbers the sequences, and has no gradient.
                let is_attention = matches!(
                    self.program.nodes[operands[0].0].op,
                    Op::FusedGradient(Fused::Attention(_))
                );
                View::whole(results[position - usize::from(is_attention)], shape)
            }
        }
    }

    fn constant(
        &mut self,
        dtype: DType,
        shape: &[usize],
        values: impl IntoIterator<Item = f64>,
    ) -> View {
        let start = self.constants.len();
        self.constants.extend(values.into_iter().map(|value| Number::of(dtype).bits(value)));
        let len = self.constants.len() - start;
        let buffer = self.fusion.add_buffer(len, false, Home::Constant(start));
        View { rounds: dtype == DType::Bf16, ..View::whole(buffer, shape) }
    }

    /// Zeros of any element type.
    fn zeros(&mut self, shape: &[usize]) -> View {
        self.constant(DType::U32, &[], [0.0]).broadcast(&[], shape.len())
    }

    fn elementwise(&mut self, operation: Operation, operands: &[NodeId], node: &Node) -> View {
        let views = operands.iter().map(|operand| self.views[operand.0].clone());
        let views = SmallVec::<[View; 3]>::from_iter(views);
        self.fusion.elementwise(operation, &views, &node.result.shape, node.result.dtype)
    }

    fn span(&mut self, node: NodeId, dtype: DType) -> Span {
        self.fusion.span(&self.views[node.0], &self.program.type_of(node).shape, dtype)
    }

    fn convert(&mut self, view: View, from: DType, to: &TensorType) -> View {
        let (shape, number) = (&to.shape[..], Number::of(from));
        let operation = match (from.is_float(), to.dtype) {
            (_, DType::Bool) => {
                let zero = self.zeros(shape);
                let equal = |number| Operation::Compare(Comparison::Equal, number);
                let is_zero =
                    self.fusion.elementwise(equal(number), &[view, zero.clone()], shape, to.dtype);
                return self.fusion.elementwise(
                    equal(Number::Unsigned),
                    &[is_zero, zero],
                    shape,
                    to.dtype,
                );
            }
            // A loop that is computing the values stores them at half the size. Otherwise their readers round them.
            (true, DType::Bf16) if self.fusion.group_of(&view, shape).is_some() => Operation::Copy,
            (true, DType::Bf16) => {
                return View { rounds: !self.fusion.buffer(&view).is_bf16, ..view };
            }
            (true, DType::F32) | (false, DType::I32 | DType::U32) => return view,
            (true, DType::I32 | DType::U32) => Operation::FromFloat(Number::of(to.dtype)),
            (false, DType::F32 | DType::Bf16) => Operation::ToFloat(number),
        };
        self.fusion.elementwise(operation, &[view], shape, to.dtype)
    }

    /// An operand of a product and its depth, which is its last axis or else the one before.
    fn factor(&mut self, node: NodeId, is_depth_last: bool) -> (Factor, usize) {
        let TensorType { dtype, shape } = self.program.type_of(node);
        let leading = shape.len() - 2;
        let [lines, depth] =
            if is_depth_last { [leading, leading + 1] } else { [leading + 1, leading] };
        let is_dense = |view: &View, axis: usize| shape[axis] == 1 || view.strides[axis] == 1;
        let mut view = self.views[node.0].clone();
        let fits = (is_dense(&view, lines) || is_dense(&view, depth))
            && runs(&shape[..leading], &view.strides).len() <= 1
            && (*dtype == DType::Bf16 || !view.rounds);
        if !fits {
            view = self.fusion.elementwise(Operation::Copy, &[view], shape, *dtype);
        }
        let is_along_depth = is_dense(&view, depth);
        let factor = Factor {
            span: Span {
                buffer: view.buffer,
                offset: view.offset,
                len: view.end(shape).saturating_sub(view.offset),
            },
            is_along_depth,
            stride: view.strides[if is_along_depth { lines } else { depth }],
            matrix_stride: runs(&shape[..leading], &view.strides).last().map_or(0, |run| run.1),
        };
        (factor, shape[depth])
    }

    /// Folds each run of neighbouring axes in turn, from the last.
    fn reduce(&mut self, id: NodeId, reduction: Reduction, mut axes: &[usize]) -> View {
        let (node, squared) = (&self.program.nodes[id.0], self.operands.squared(id));
        let (operand, dtype) = (squared.unwrap_or(node.operands[0]), node.result.dtype);
        let mut fold = match reduction {
            _ if squared.is_some() => Fold::Squares,
            Reduction::Sum => Fold::Sum(Number::of(dtype)),
            Reduction::Max => Fold::Max(Number::of(dtype)),
        };
        let is_bf16 = self.fusion.buffer(&self.views[operand.0]).is_bf16;
        let mut x = self.span(operand, if is_bf16 { DType::Bf16 } else { DType::F32 });
        let mut shape = self.program.type_of(operand).shape.clone();
        while let Some(&last) = axes.last() {
            let count =
                axes.iter().rev().zip((0..=last).rev()).take_while(|(a, b)| *a == b).count();
            let inner = shape[last + 1..].iter().product();
            let length = shape.drain(last + 1 - count..=last).product();
            let result = self.fusion.add_result(&shape, DType::F32);
            let kernel = Kernel::Reduce(Reduce { fold, length, inner });
            self.fusion.call(kernel, vec![x], vec![result.buffer]);
            x = self.fusion.span(&result, &shape, DType::F32);
            (fold, axes) = (fold.of_results(), &axes[..axes.len() - count]);
        }
        View { offset: x.offset, rounds: dtype == DType::Bf16, ..View::whole(x.buffer, &shape) }
    }

    /// Adds the rows of the node `scatter` to `table`.
    fn scatter_add(&mut self, scatter: NodeId, table: View) -> View {
        let Node { operands, result, .. } = &self.program.nodes[scatter.0];
        let operands = vec![self.span(operands[0], DType::F32), self.span(operands[1], DType::I32)];
        self.fusion.call(
            Kernel::ScatterAdd(Number::of(result.dtype)),
            operands,
            vec![table.buffer],
        );
        table
    }

    fn fused(&mut self, id: NodeId, fused: Fused, is_gradient: bool) -> View {
        let node = &self.program.nodes[id.0];
        let (TensorType { dtype, shape }, operands) = (&node.result, self.operands.read_by(id));
        let type_of = |at: usize| self.program.type_of(operands[at]);
        let (kernel, spans, further) = match fused {
            Fused::Activation(activation) => {
                let operation = match is_gradient {
                    true => Operation::ActivationGradient(activation),
                    false => Operation::Activate(activation),
                };
                return self.elementwise(operation, &operands, node);
            }
            Fused::Dropout(dropout) => {
                let columns = (0..shape[1]).map(|column| column as f64);
                let columns = self.constant(DType::U32, &shape[1..], columns);
                let [x, rows, first, second] = [0, 1, 2, 3].map(|at| &self.views[operands[at].0]);
                let [first, second] = [first, second].map(|word| word.broadcast(&[], 2));
                let all =
                    [x.clone(), rows.broadcast(&[0], 2), columns.broadcast(&[1], 2), first, second];
                let operation = Operation::Dropout { dropout, width: shape[1] as u32 };
                return self.fusion.elementwise(operation, &all, shape, *dtype);
            }
            Fused::LayerNorm { epsilon, .. } => {
                let spans =
                    Vec::from_iter(operands.iter().map(|&node| self.span(node, DType::F32)));
                match is_gradient {
                    true => (
                        Kernel::NormGradient { epsilon },
                        spans,
                        vec![type_of(1).element_count(); 2],
                    ),
                    false => (Kernel::Norm { epsilon }, spans, Vec::new()),
                }
            }
            Fused::Attention(node) => {
                let qkv_shape = type_of(0).shape[..].into();
                let spans =
                    (0..operands.len()).map(|at| self.span(operands[at], type_of(at).dtype));
                let mut spans = Vec::from_iter(spans);
                // What the forward kernel saves is one value for each token and head.
                let saved = [0, 1, 3].map(|axis| type_of(0).shape[axis]).iter().product();
                if is_gradient {
                    let buffer = self.results[&operands[operands.len() - 2]][1];
                    spans.insert(spans.len() - 1, Span { buffer, offset: 0, len: saved });
                    let learned =
                        node.operands(0..).learned().map(|at| type_of(at).element_count());
                    (Kernel::AttentionGradient { node, qkv_shape }, spans, learned.collect())
                } else {
                    (Kernel::Attention { node, qkv_shape }, spans, vec![saved])
                }
            }
        };
        // Only attention writes bf16 itself.
        let is_attention = matches!(fused, Fused::Attention(_));
        let result = self.fusion.add_result(shape, if is_attention { *dtype } else { DType::F32 });
        let further =
            further.into_iter().map(|len| self.fusion.add_buffer(len, false, Home::Nowhere));
        let results = Vec::from_iter([result.buffer].into_iter().chain(further));
        self.fusion.call(kernel, spans, results.clone());
        self.results.insert(id, results);
        View { rounds: !is_attention && *dtype == DType::Bf16, ..result }
    }
}
