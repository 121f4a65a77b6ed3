//! Symbolic tensors, and the primitives as methods on them.

use std::ops::Range;

use crate::{
    BinaryOp, Comparison, DType, Fused, Graph, NodeId, Op, Program, Reduction, TensorType, UnaryOp,
    VariableId,
};

/// A symbolic value of a fixed shape. Elementwise operations broadcast as NumPy's do.
///
/// Operands that do not fit are a fault of the calling code, and panic.
#[derive(Clone, Copy)]
pub struct Tensor<'g> {
    graph: &'g Graph,
    id: NodeId,
}

impl std::fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "%{}: {}", self.id.0, self.tensor_type())
    }
}

impl Graph {
    /// Declares the next input of a launch.
    pub fn input(&self, tensor_type: TensorType) -> Tensor<'_> {
        self.tensor(self.push_input(tensor_type))
    }

    /// The value of an f32 variable. Every call for one variable gives the same tensor.
    pub fn variable(&self, variable: VariableId, shape: &[usize]) -> Tensor<'_> {
        self.tensor(self.read(variable, shape))
    }

    /// A scalar constant.
    pub fn scalar(&self, dtype: DType, value: f64) -> Tensor<'_> {
        self.record(Op::Constant(vec![value]), &[], TensorType::new(dtype, []))
    }

    /// A constant vector.
    pub fn vector(&self, dtype: DType, values: impl IntoIterator<Item = f64>) -> Tensor<'_> {
        let values = Vec::from_iter(values);
        let tensor_type = TensorType::new(dtype, [values.len()]);
        self.record(Op::Constant(values), &[], tensor_type)
    }

    /// A tensor with one value throughout.
    pub fn filled(&self, tensor_type: &TensorType, value: f64) -> Tensor<'_> {
        self.scalar(tensor_type.dtype, value).broadcast_to(&tensor_type.shape)
    }

    /// The vector 0, 1, … `length` − 1.
    pub fn iota(&self, dtype: DType, length: usize) -> Tensor<'_> {
        self.record(Op::Iota, &[], TensorType::new(dtype, [length]))
    }

    /// A fused operation on the operands that it documents. No tensor may be given twice.
    pub fn fused(&self, fused: Fused, operands: &[Tensor<'_>]) -> Tensor<'_> {
        let is_new = |at: usize| operands[..at].iter().all(|earlier| earlier.id != operands[at].id);
        assert!((0..operands.len()).all(is_new), "{fused:?} of {operands:?}");
        self.record(Op::Fused(fused), operands, fused.result_type(operands[0].tensor_type()))
    }

    /// The program that gives `outputs` and makes `updates`, without the nodes that neither needs.
    pub fn finish(&self, outputs: &[Tensor<'_>], updates: &[(VariableId, Tensor<'_>)]) -> Program {
        let updates = updates.iter().map(|&(variable, value)| (variable, value.id));
        self.program(outputs.iter().map(|output| output.id).collect(), updates.collect())
    }

    pub(crate) fn record(&self, op: Op, operands: &[Tensor<'_>], result: TensorType) -> Tensor<'_> {
        let is_own = |operand: &Tensor<'_>| std::ptr::eq(operand.graph, self);
        assert!(operands.iter().all(is_own), "{op:?} mixes two graphs");
        self.tensor(self.push(op, operands.iter().map(|operand| operand.id).collect(), result))
    }

    pub(crate) fn tensor(&self, id: NodeId) -> Tensor<'_> {
        Tensor { graph: self, id }
    }
}

impl<'g> Tensor<'g> {
    pub(crate) fn id(self) -> NodeId {
        self.id
    }

    /// The graph that records this tensor.
    #[doc(hidden)]
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The element type and shape.
    #[doc(hidden)]
    pub fn tensor_type(self) -> TensorType {
        self.graph.type_of(self.id).clone()
    }

    /// The element type.
    #[doc(hidden)]
    pub fn dtype(self) -> DType {
        self.graph.type_of(self.id).dtype
    }

    /// The size of each axis.
    pub fn shape(self) -> Vec<usize> {
        self.tensor_type().shape
    }

    pub(crate) fn rank(self) -> usize {
        self.graph.type_of(self.id).shape.len()
    }

    fn has_shape(self, shape: &[usize]) -> bool {
        self.graph.type_of(self.id).shape == shape
    }

    /// A scalar of this tensor's element type.
    pub fn constant(self, value: f64) -> Self {
        self.graph.scalar(self.dtype(), value)
    }

    /// The same values in another element type.
    #[doc(hidden)]
    pub fn convert(self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            return self;
        }
        self.graph.record(Op::Convert, &[self], TensorType::new(dtype, self.shape()))
    }

    /// The same values as f32. True is 1, and false 0.
    pub fn to_f32(self) -> Self {
        self.convert(DType::F32)
    }

    /// The same values, as a constant for the purposes of gradients.
    pub fn stop_gradient(self) -> Self {
        self.derive(Op::StopGradient, self.shape())
    }

    /// The same values, with a hint that the compiler should store them and their gradient.
    #[doc(hidden)]
    pub fn materialize(self) -> Self {
        self.derive(Op::Materialize, self.shape())
    }

    /// The sum of this f32 tensor over every replica.
    #[doc(hidden)]
    pub fn all_reduce(self) -> Self {
        assert_eq!(self.dtype(), DType::F32, "{self:?} summed over replicas");
        self.derive(Op::AllReduce, self.shape())
    }

    /// An elementwise function.
    #[doc(hidden)]
    pub fn unary(self, op: UnaryOp) -> Self {
        assert!(self.dtype().is_float(), "{op:?} needs floats, not {self:?}");
        self.derive(Op::Unary(op), self.shape())
    }

    /// An elementwise function of two tensors.
    #[doc(hidden)]
    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        let [left, right] = align([self, other]);
        assert_eq!(left.dtype(), right.dtype(), "{op:?} of {self:?} and {other:?}");
        self.graph.record(Op::Binary(op), &[left, right], left.tensor_type())
    }

    /// The greater of each pair of elements.
    pub fn maximum(self, other: Self) -> Self {
        self.binary(BinaryOp::Maximum, other)
    }

    /// Where the elements are equal.
    pub fn equal(self, other: Self) -> Self {
        self.compare(Comparison::Equal, other)
    }

    /// Where this tensor's element is the smaller.
    pub fn less(self, other: Self) -> Self {
        self.compare(Comparison::Less, other)
    }

    /// `if_true` where this tensor is true, and `if_false` elsewhere.
    pub fn select(self, if_true: Self, if_false: Self) -> Self {
        assert_eq!(self.dtype(), DType::Bool, "{self:?} cannot select");
        assert_eq!(
            if_true.dtype(),
            if_false.dtype(),
            "a choice between {if_true:?} and {if_false:?}"
        );
        let operands = align([self, if_true, if_false]);
        self.graph.record(Op::Select, &operands, operands[1].tensor_type())
    }

    /// The same elements in another shape.
    pub fn reshape(self, shape: &[usize]) -> Self {
        if self.has_shape(shape) {
            return self;
        }
        assert_eq!(
            shape.iter().product::<usize>(),
            self.graph.type_of(self.id).element_count(),
            "{self:?} as {shape:?}"
        );
        self.derive(Op::Reshape, shape.to_vec())
    }

    /// This tensor with a new axis of size 1.
    pub fn insert_axis(self, axis: usize) -> Self {
        let mut shape = self.shape();
        shape.insert(axis, 1);
        self.reshape(&shape)
    }

    /// This tensor repeated along leading axes, and along axes of size 1.
    pub fn broadcast_to(self, shape: &[usize]) -> Self {
        if self.has_shape(shape) {
            return self;
        }
        let own = self.shape();
        assert!(own.len() <= shape.len(), "{self:?} has more axes than {shape:?}");
        let (axes, sizes): (Vec<_>, Vec<_>) =
            (shape.len() - own.len()..).zip(own).filter(|&(_, size)| size != 1).unzip();
        self.reshape(&sizes).broadcast_axes(&axes, shape)
    }

    /// This tensor as `axes` of `shape`, repeated along the others.
    #[doc(hidden)]
    pub fn broadcast_axes(self, axes: &[usize], shape: &[usize]) -> Self {
        let kept: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
        assert!(
            self.has_shape(&kept) && axes.is_sorted(),
            "{self:?} as axes {axes:?} of {shape:?}"
        );
        self.derive(Op::Broadcast { axes: axes.to_vec() }, shape.to_vec())
    }

    /// This tensor with axis `permutation[i]` moved to place `i`.
    pub fn transpose(self, permutation: &[usize]) -> Self {
        let own = self.shape();
        let is_permutation = permutation.len() == own.len()
            && (0..own.len()).all(|axis| permutation.contains(&axis));
        assert!(is_permutation, "{self:?} transposed by {permutation:?}");
        let shape = permutation.iter().map(|&axis| own[axis]).collect();
        self.derive(Op::Transpose { permutation: permutation.to_vec() }, shape)
    }

    /// The part `range` of one axis. An empty part is good only for [`Self::concat`], which leaves it out.
    pub fn slice(self, axis: usize, range: Range<usize>) -> Self {
        let mut shape = self.shape();
        assert!(
            range.start <= range.end && range.end <= shape[axis],
            "{range:?} of axis {axis} of {self:?}"
        );
        shape[axis] = range.len();
        self.derive(Op::Slice { axis, start: range.start }, shape)
    }

    /// One or more tensors joined along `axis`.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        let across = |part: &Self| {
            let mut tensor_type = part.tensor_type();
            tensor_type.shape[axis] = 0;
            tensor_type
        };
        let mut result = across(&parts[0]);
        assert!(parts.iter().all(|part| across(part) == result), "{parts:?} joined on axis {axis}");
        result.shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        let filled = Vec::from_iter(parts.iter().copied().filter(|part| part.shape()[axis] > 0));
        match filled[..] {
            [] => parts[0],
            [only] => only,
            _ => parts[0].graph.record(Op::Concat { axis }, &filled, result),
        }
    }

    /// The sum over `axes`, which vanish.
    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Reduction::Sum, axes)
    }

    /// The sum of all elements.
    pub fn sum_all(self) -> Self {
        self.sum(&Vec::from_iter(0..self.rank()))
    }

    /// The maximum over `axes`, which vanish.
    pub fn max(self, axes: &[usize]) -> Self {
        self.reduce(Reduction::Max, axes)
    }

    /// The matrix product over the last two axes.
    pub fn matmul(self, right: Self) -> Self {
        self.product(right, [false, false], self.dtype())
    }

    /// The matrix product with either operand transposed first, given in `dtype`.
    #[doc(hidden)]
    pub fn product(
        self,
        right: Self,
        [transpose_left, transpose_right]: [bool; 2],
        dtype: DType,
    ) -> Self {
        let split = |tensor: Self, transposed: bool| match tensor.shape()[..] {
            [ref batch @ .., rows, columns] if transposed => (batch.to_vec(), columns, rows),
            [ref batch @ .., rows, columns] => (batch.to_vec(), rows, columns),
            _ => panic!("{tensor:?} is not a matrix"),
        };
        let (mut shape, rows, depth) = split(self, transpose_left);
        let (right_batch, right_depth, columns) = split(right, transpose_right);
        assert!(
            shape == right_batch && depth == right_depth && self.dtype() == right.dtype(),
            "the product of {self:?} and {right:?}"
        );
        shape.extend([rows, columns]);
        self.graph.record(
            Op::MatMul { transpose_left, transpose_right },
            &[self, right],
            TensorType::new(dtype, shape),
        )
    }

    /// This matrix's rows at `indices`, which the host must have checked.
    pub fn gather(self, indices: Self) -> Self {
        let ([_, width], [count], DType::I32) =
            (&self.shape()[..], &indices.shape()[..], indices.dtype())
        else {
            panic!("rows {indices:?} of {self:?}");
        };
        self.graph.record(
            Op::Gather,
            &[self, indices],
            TensorType::new(self.dtype(), [*count, *width]),
        )
    }

    /// A matrix of `rows` rows, each the sum of this matrix's rows whose index names it.
    #[doc(hidden)]
    pub fn scatter_add(self, indices: Self, rows: usize) -> Self {
        let shape = self.shape();
        let fits =
            shape.len() == 2 && indices.tensor_type() == TensorType::new(DType::I32, [shape[0]]);
        assert!(fits, "{self:?} added at {indices:?}");
        self.graph.record(
            Op::ScatterAdd,
            &[self, indices],
            TensorType::new(self.dtype(), [rows, shape[1]]),
        )
    }

    fn compare(self, comparison: Comparison, other: Self) -> Self {
        let [left, right] = align([self, other]);
        assert_eq!(left.dtype(), right.dtype(), "{comparison:?} of {self:?} and {other:?}");
        self.graph.record(
            Op::Compare(comparison),
            &[left, right],
            TensorType::new(DType::Bool, left.shape()),
        )
    }

    fn reduce(self, reduction: Reduction, axes: &[usize]) -> Self {
        if axes.is_empty() {
            return self;
        }
        let own = self.shape();
        assert!(
            axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis < own.len()),
            "axes {axes:?} of {self:?}"
        );
        let shape = other_axes(own.len(), axes).into_iter().map(|axis| own[axis]).collect();
        self.derive(Op::Reduce { reduction, axes: axes.to_vec() }, shape)
    }

    fn derive(self, op: Op, shape: Vec<usize>) -> Self {
        self.graph.record(op, &[self], TensorType::new(self.dtype(), shape))
    }
}

/// The axes below `rank` that are not in `axes`.
pub(crate) fn other_axes(rank: usize, axes: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// Broadcasts tensors to their common shape.
fn align<const N: usize>(tensors: [Tensor<'_>; N]) -> [Tensor<'_>; N] {
    let first = tensors[0];
    if tensors.iter().all(|tensor| tensor.has_shape(&first.graph.type_of(first.id).shape)) {
        return tensors;
    }
    let shapes = tensors.map(Tensor::shape);
    let mut common = vec![1; shapes.iter().map(Vec::len).max().unwrap_or(0)];
    for shape in &shapes {
        for (common, &size) in common.iter_mut().rev().zip(shape.iter().rev()) {
            *common = size.max(*common);
        }
    }
    tensors.map(|tensor| tensor.broadcast_to(&common))
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl std::ops::$trait for Tensor<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl std::ops::$trait<f64> for Tensor<'_> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.binary(BinaryOp::$op, self.constant(other))
            }
        }

        impl<'g> std::ops::$trait<Tensor<'g>> for f64 {
            type Output = Tensor<'g>;
            fn $method(self, other: Tensor<'g>) -> Tensor<'g> {
                other.constant(self).binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

impl std::ops::Neg for Tensor<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(UnaryOp::Negate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loss may shift its slots like this, and an exact launch may have only one.
    #[test]
    fn a_single_row_can_be_rotated() {
        let graph = Graph::default();
        let row = graph.input(TensorType::new(DType::F32, [1, 3]));
        let rotated = Tensor::concat(&[row.slice(0, 1..1), row.slice(0, 0..1)], 0);
        assert_eq!(rotated.shape(), [1, 3]);
        let gradient = rotated.sum_all().gradients(&[row])[0].unwrap();
        let program = graph.finish(&[rotated, gradient], &[]);
        assert!(program.nodes.iter().all(|node| node.result.element_count() > 0));
    }

    #[test]
    #[should_panic(expected = "an empty slice")]
    fn an_empty_slice_reaches_no_engine() {
        let graph = Graph::default();
        let row = graph.input(TensorType::new(DType::F32, [1, 3]));
        graph.finish(&[row.slice(0, 1..1).sum_all()], &[]);
    }
}
