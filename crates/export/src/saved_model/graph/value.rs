//! TensorFlow's everyday operations on tensors. Operands broadcast as in NumPy.

use std::ops::{Add, Div, Mul, Sub};

use diptych_formats::saved_model::DataType;

use super::nodes::{Node, Nodes, Value};

/// A tensor, or a number that becomes one.
pub trait Operand<'n>: Copy {
    fn in_nodes(self, nodes: &'n Nodes) -> Value<'n>;
}

impl<'n> Operand<'n> for Value<'n> {
    fn in_nodes(self, _: &'n Nodes) -> Self {
        self
    }
}

impl<'n> Operand<'n> for f32 {
    fn in_nodes(self, nodes: &'n Nodes) -> Value<'n> {
        nodes.float(self)
    }
}

impl<'n> Operand<'n> for i32 {
    fn in_nodes(self, nodes: &'n Nodes) -> Value<'n> {
        nodes.int(self)
    }
}

impl<'n> Value<'n> {
    /// Starts an operation on this and `others`, whose attribute `T` is this one's type.
    pub fn op(self, op: &str, others: &[Self]) -> Node<'n> {
        self.nodes.op(op, &[&[self], others].concat()).set("T", self.dtype)
    }

    /// The same value, once the nodes with these names have run.
    pub fn after(self, nodes: &[String]) -> Self {
        self.op("Identity", &[]).after(nodes).output("output", self.dtype)
    }

    /// An elementwise function such as `Tanh`.
    pub fn map(self, op: &str) -> Self {
        self.op(op, &[]).output("y", self.dtype)
    }

    /// An elementwise function such as `Maximum`.
    pub fn combine(self, op: &str, other: impl Operand<'n>) -> Self {
        self.op(op, &[other.in_nodes(self.nodes)]).output("z", self.dtype)
    }

    /// An elementwise comparison such as `Less`.
    pub fn is(self, op: &str, other: impl Operand<'n>) -> Self {
        self.op(op, &[other.in_nodes(self.nodes)]).output("z", DataType::Bool)
    }

    pub fn and(self, other: Self) -> Self {
        self.nodes.op("LogicalAnd", &[self, other]).output("z", DataType::Bool)
    }

    /// `yes` where this is true, and `no` elsewhere.
    pub fn select(self, yes: impl Operand<'n>, no: impl Operand<'n>) -> Self {
        let (yes, no) = (yes.in_nodes(self.nodes), no.in_nodes(self.nodes));
        self.nodes.op("SelectV2", &[self, yes, no]).set("T", yes.dtype).output("output", yes.dtype)
    }

    pub fn cast(self, dtype: DataType) -> Self {
        self.nodes.op("Cast", &[self]).set("SrcT", self.dtype).set("DstT", dtype).output("y", dtype)
    }

    /// A reduction such as `Sum`, which leaves `axis` with the size 1.
    pub fn reduce(self, op: &str, axis: i32) -> Self {
        self.op(op, &[self.nodes.int(axis)]).set("keep_dims", true).output("output", self.dtype)
    }

    pub fn shape(self) -> Self {
        self.op("Shape", &[]).output("output", DataType::Int32)
    }

    /// The size of an axis.
    pub fn size(self, axis: i32) -> Self {
        self.shape().at(0, axis)
    }

    pub fn reshape(self, shape: &[impl Operand<'n>]) -> Self {
        self.op("Reshape", &[self.vector(shape)]).output("output", self.dtype)
    }

    pub fn broadcast_to(self, shape: &[impl Operand<'n>]) -> Self {
        self.op("BroadcastTo", &[self.vector(shape)]).output("output", self.dtype)
    }

    pub fn insert_axis(self, axis: i32) -> Self {
        self.op("ExpandDims", &[self.nodes.int(axis)]).output("output", self.dtype)
    }

    pub fn transpose(self, axes: &[i32]) -> Self {
        self.op("Transpose", &[self.nodes.ints(axes)]).output("y", self.dtype)
    }

    /// The entry `index` of `axis`, without that axis.
    pub fn at(self, axis: usize, index: i32) -> Self {
        self.strided_slice(axis, index, index + 1)
            .set("shrink_axis_mask", 1_usize << axis)
            .output("output", self.dtype)
    }

    /// The entries of `axis` from `start` up to `end`.
    pub fn slice(self, axis: usize, start: i32, end: impl Operand<'n>) -> Self {
        self.strided_slice(axis, start, end).output("output", self.dtype)
    }

    /// The entries at `indices` of the axis after the first `batch_axes`, which both tensors share.
    pub fn gather(self, indices: Self, batch_axes: usize) -> Self {
        let node = self.nodes.op("GatherV2", &[self, indices, self.nodes.int(batch_axes as i32)]);
        let node = node
            .set("Tparams", self.dtype)
            .set("Tindices", indices.dtype)
            .set("Taxis", DataType::Int32);
        node.set("batch_dims", batch_axes).output("output", self.dtype)
    }

    /// 0, 1, … up to this scalar.
    pub fn range(self) -> Self {
        self.nodes
            .op("Range", &[self.nodes.int(0), self, self.nodes.int(1)])
            .output("output", DataType::Int32)
    }

    pub fn concat(parts: &[Self], axis: i32) -> Self {
        let others = [&parts[1..], &[parts[0].nodes.int(axis)]].concat();
        parts[0].op("ConcatV2", &others).set("N", parts.len()).output("output", parts[0].dtype)
    }

    fn vector(self, scalars: &[impl Operand<'n>]) -> Self {
        let scalars = Vec::from_iter(scalars.iter().map(|scalar| scalar.in_nodes(self.nodes)));
        scalars[0]
            .op("Pack", &scalars[1..])
            .set("N", scalars.len())
            .output("output", DataType::Int32)
    }

    fn strided_slice(self, axis: usize, start: i32, end: impl Operand<'n>) -> Node<'n> {
        let (nodes, earlier_axes) = (self.nodes, (1_usize << axis) - 1);
        let [begin, end] = [nodes.int(start), end.in_nodes(nodes)].map(|bound| {
            self.vector(&Vec::from_iter((0..axis).map(|_| nodes.int(0)).chain([bound])))
        });
        let node = self.op("StridedSlice", &[begin, end, nodes.ints(&vec![1; axis + 1])]);
        node.set("Index", DataType::Int32)
            .set("begin_mask", earlier_axes)
            .set("end_mask", earlier_axes)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:literal;)*) => {
        $(impl<'n, O: Operand<'n>> $trait<O> for Value<'n> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.combine($op, other)
            }
        })*
    };
}

operators! {
    Add add "AddV2";
    Sub sub "Sub";
    Mul mul "Mul";
    Div div "RealDiv";
}
