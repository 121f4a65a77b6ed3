//! A program's nodes as stock TensorFlow operations. Nothing here knows of sessions or devices.
//!
//! Where TensorFlow has several operations for a job, the one chosen has a C++ gradient.

use std::collections::BTreeMap;

use diptych_graph::{
    BinaryOp, Comparison, DType, Node, NodeId, Op, Program, Reduction, UnaryOp, VariableId,
};
use tensorflow::{Code, Output, Result, Status};

use crate::builder::{Builder, data_type};
use crate::tensor::tensor_of;

/// A node's result. TensorFlow's elementwise operations broadcast by themselves, so repetition is
/// put off until another kind needs it; otherwise constant folding would write every copy out.
#[derive(Clone)]
struct Value {
    output: Output,
    /// The shape of `output`: the node's, or that with some axes of size 1.
    shape: Vec<usize>,
}

/// A program whose nodes have been added to a graph.
pub(crate) struct Translation<'a> {
    builder: &'a mut Builder,
    program: &'a Program,
    values: Vec<Value>,
}

impl<'a> Translation<'a> {
    /// Adds every node, given a tensor for each input and for each variable that is read.
    pub fn new(
        builder: &'a mut Builder,
        program: &'a Program,
        inputs: &[Output],
        variables: &BTreeMap<VariableId, Output>,
    ) -> Result<Self> {
        let mut translation = Self { builder, program, values: Vec::new() };
        for node in &program.nodes {
            let value = translation.node(node, inputs, variables)?;
            translation.values.push(value);
        }
        Ok(translation)
    }

    /// A node's result, in its full shape.
    pub fn result(&mut self, node: NodeId) -> Result<Output> {
        let (value, shape) = (&self.values[node.0], &self.program.type_of(node).shape);
        if value.shape == *shape {
            return Ok(value.output.clone());
        }
        self.builder.apply_along("BroadcastTo", &value.output, shape)
    }

    /// The results of several nodes.
    pub fn results(&mut self, nodes: impl IntoIterator<Item = NodeId>) -> Result<Vec<Output>> {
        nodes.into_iter().map(|node| self.result(node)).collect()
    }

    fn node(
        &mut self,
        node: &Node,
        inputs: &[Output],
        variables: &BTreeMap<VariableId, Output>,
    ) -> Result<Value> {
        let (dtype, shape) = (node.result.dtype, &node.result.shape);
        let output = match &node.op {
            Op::Unary(op) => return self.elementwise(unary_name(*op), node),
            Op::Binary(op) => return self.elementwise(binary_name(*op, dtype), node),
            Op::Compare(Comparison::Equal) => return self.elementwise("Equal", node),
            Op::Compare(Comparison::Less) => return self.elementwise("Less", node),
            Op::Select => return self.elementwise("SelectV2", node),
            // XLA's barrier has no gradient and runs only compiled, so the hint is dropped.
            Op::Materialize => return self.elementwise("Identity", node),
            Op::StopGradient => return self.elementwise("StopGradient", node),
            Op::Broadcast { axes } => return self.broadcast(node, axes),
            Op::Convert => {
                let Value { output, shape } = self.values[node.operands[0].0].clone();
                return Ok(Value { output: self.builder.cast(&output, data_type(dtype))?, shape });
            }
            op @ (Op::AllReduce | Op::Fused(_) | Op::FusedGradient(_) | Op::OperandGradient(_)) => {
                let problem = format!("{op:?} cannot be part of a TensorFlow function");
                return Err(Status::new_set_lossy(Code::InvalidArgument, &problem));
            }
            Op::Input(index) => inputs[*index].clone(),
            Op::Variable(variable) => variables[variable].clone(),
            Op::Constant(values) => self.constant(values, dtype, shape)?,
            Op::Iota => {
                let [start, limit, step] = [0, shape[0], 1].map(|bound| self.builder.index(bound));
                let range = self.builder.apply("Range", &[&start?, &limit?, &step?])?;
                self.builder.cast(&range, data_type(dtype))?
            }
            Op::Reshape => self.along("Reshape", node, shape)?,
            Op::Transpose { permutation } => self.along("Transpose", node, permutation)?,
            Op::Reduce { reduction: Reduction::Sum, axes } => self.along("Sum", node, axes)?,
            Op::Reduce { reduction: Reduction::Max, axes } => self.along("Max", node, axes)?,
            Op::Slice { axis, start } => {
                let mut begin = vec![0; shape.len()];
                begin[*axis] = *start;
                let (begin, size) = (self.builder.indices(&begin)?, self.builder.indices(shape)?);
                self.with_operands("Slice", node, &[&begin, &size])?
            }
            Op::Concat { axis } => self.concat(node, *axis)?,
            Op::MatMul { transpose_left, transpose_right } => {
                self.matmul(node, *transpose_left, *transpose_right)?
            }
            Op::Gather => {
                let axis = self.builder.index(0)?;
                self.with_operands("GatherV2", node, &[&axis])?
            }
            Op::ScatterAdd => {
                let rows = self.builder.index(shape[0])?;
                self.with_operands("UnsortedSegmentSum", node, &[&rows])?
            }
        };
        Ok(Value { output, shape: shape.clone() })
    }

    fn elementwise(&mut self, kind: &str, node: &Node) -> Result<Value> {
        let operands: Vec<_> = node.operands.iter().map(|id| &self.values[id.0]).collect();
        let size = |axis: usize| {
            operands.iter().map(|value| value.shape[axis]).find(|&size| size != 1).unwrap_or(1)
        };
        let shape = (0..node.result.shape.len()).map(size).collect();
        let operands: Vec<_> = operands.iter().map(|value| &value.output).collect();
        Ok(Value { output: self.builder.apply(kind, &operands)?, shape })
    }

    fn broadcast(&mut self, node: &Node, axes: &[usize]) -> Result<Value> {
        let operand = &self.values[node.operands[0].0];
        let mut shape = vec![1; node.result.shape.len()];
        for (&axis, &size) in axes.iter().zip(&operand.shape) {
            shape[axis] = size;
        }
        Ok(Value { output: self.builder.apply_along("Reshape", &operand.output, &shape)?, shape })
    }

    fn constant(&mut self, values: &[f64], dtype: DType, shape: &[usize]) -> Result<Output> {
        fn each<T>(values: &[f64], convert: impl Fn(f64) -> T) -> Vec<T> {
            values.iter().copied().map(convert).collect()
        }
        let builder = &mut self.builder;
        let constant = match dtype {
            DType::F32 | DType::Bf16 => {
                builder.constant(tensor_of(shape, &each(values, |x| x as f32)))
            }
            DType::I32 => builder.constant(tensor_of(shape, &each(values, |x| x as i32))),
            DType::U32 => builder.constant(tensor_of(shape, &each(values, |x| x as u32))),
            DType::Bool => builder.constant(tensor_of(shape, &each(values, |x| x != 0.0))),
        };
        // The crate's own conversion to bf16 truncates; `Cast` rounds.
        self.builder.cast(&constant?, data_type(dtype))
    }

    fn concat(&mut self, node: &Node, axis: usize) -> Result<Output> {
        let parts = self.results(node.operands.iter().copied())?;
        if let [only] = &parts[..] {
            return Ok(only.clone()); // `ConcatV2` wants at least two.
        }
        let axis = self.builder.index(axis)?;
        let joined = self.builder.operation("ConcatV2", &[], |op| {
            op.add_input_list(&parts);
            op.add_input(axis);
            Ok(())
        })?;
        Ok(joined.into())
    }

    fn matmul(
        &mut self,
        node: &Node,
        transpose_left: bool,
        transpose_right: bool,
    ) -> Result<Output> {
        let (left, right) = (self.result(node.operands[0])?, self.result(node.operands[1])?);
        let widens = self.program.type_of(node.operands[0]).dtype != node.result.dtype;
        let (kind, left_flag, right_flag) = match (widens, node.result.shape.len()) {
            (true, _) => ("BatchMatMulV3", "adj_x", "adj_y"),
            (false, 2) => ("MatMul", "transpose_a", "transpose_b"),
            (false, _) => ("BatchMatMulV2", "adj_x", "adj_y"),
        };
        let product = self.builder.operation(kind, &[&left, &right], |op| {
            if widens {
                op.set_attr_type("Tout", data_type(node.result.dtype))?;
            }
            op.set_attr_bool(left_flag, transpose_left)?;
            Ok(op.set_attr_bool(right_flag, transpose_right)?)
        })?;
        Ok(product.into())
    }

    fn along(&mut self, kind: &str, node: &Node, indices: &[usize]) -> Result<Output> {
        let operand = self.result(node.operands[0])?;
        self.builder.apply_along(kind, &operand, indices)
    }

    /// Applies `kind` to the node's operands, followed by `extra`.
    fn with_operands(&mut self, kind: &str, node: &Node, extra: &[&Output]) -> Result<Output> {
        let operands = self.results(node.operands.iter().copied())?;
        let inputs: Vec<_> = operands.iter().chain(extra.iter().copied()).collect();
        self.builder.apply(kind, &inputs)
    }
}

fn unary_name(op: UnaryOp) -> &'static str {
    match op {
        UnaryOp::Negate => "Neg",
        UnaryOp::Exp => "Exp",
        UnaryOp::Log => "Log",
        UnaryOp::Tanh => "Tanh",
        UnaryOp::Erf => "Erf",
        UnaryOp::Sqrt => "Sqrt",
        UnaryOp::Rsqrt => "Rsqrt",
        UnaryOp::Cos => "Cos",
        UnaryOp::Sin => "Sin",
    }
}

fn binary_name(op: BinaryOp, dtype: DType) -> &'static str {
    match op {
        BinaryOp::Add => "AddV2",
        BinaryOp::Subtract => "Sub",
        BinaryOp::Multiply => "Mul",
        BinaryOp::Divide if dtype.is_float() => "RealDiv",
        BinaryOp::Divide => "TruncateDiv",
        BinaryOp::Maximum => "Maximum",
        BinaryOp::Xor => "BitwiseXor",
        BinaryOp::ShiftRight => "RightShift",
    }
}
