//! Tensors as TF Serving writes and describes them.

use ndarray::{ArcArray, ArrayD, ArrayViewD, Axis, IxDyn};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// In JSON it is nested lists.
pub(super) enum Tensor {
    Float(ArcArray<f32, IxDyn>),
    Int(ArcArray<i32, IxDyn>),
}

impl Tensor {
    pub fn floats(values: ArrayD<f32>) -> Self {
        Self::Float(values.into_shared())
    }

    pub fn ints(values: ArrayD<i32>) -> Self {
        Self::Int(values.into_shared())
    }

    /// One row of the batch, which shares the numbers.
    pub fn row(&self, index: usize) -> Self {
        match self {
            Self::Float(all) => Self::Float(all.clone().index_axis_move(Axis(0), index)),
            Self::Int(all) => Self::Int(all.clone().index_axis_move(Axis(0), index)),
        }
    }
}

impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Float(values) => Nested(values.view()).serialize(serializer),
            Self::Int(values) => Nested(values.view()).serialize(serializer),
        }
    }
}

struct Nested<'a, T>(ArrayViewD<'a, T>);

impl<T: Serialize> Serialize for Nested<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.ndim() {
            0 | 1 => serializer.collect_seq(&self.0),
            _ => serializer.collect_seq(self.0.outer_iter().map(Nested)),
        }
    }
}

pub(super) struct TensorSpec {
    pub name: &'static str,
    /// Such as `DT_FLOAT`.
    pub dtype: &'static str,
    /// `None` is a size that the request decides.
    pub shape: Vec<Option<usize>>,
}

impl TensorSpec {
    /// `[batch, length]` of int32.
    pub fn ids(name: &'static str) -> Self {
        Self { name, dtype: "DT_INT32", shape: vec![None, None] }
    }

    pub fn strings(name: &'static str) -> Self {
        Self { name, dtype: "DT_STRING", shape: vec![None] }
    }

    /// A `TensorInfo` in protobuf's JSON, where 64-bit integers are strings.
    pub fn metadata(&self) -> Value {
        let size = |size: &Option<usize>| size.map_or("-1".into(), |size| size.to_string());
        let dimensions =
            Vec::from_iter(self.shape.iter().map(|it| json!({"size": size(it), "name": ""})));
        let shape = json!({"dim": dimensions, "unknown_rank": false});
        json!({"dtype": self.dtype, "tensor_shape": shape, "name": format!("{}:0", self.name)})
    }
}
