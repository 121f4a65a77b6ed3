//! Element types, shapes and constants.

use prost::{Enumeration, Message};

/// An element type. Messages hold it as an `i32`, so one that is not listed here still decodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
#[repr(i32)]
pub enum DataType {
    Invalid = 0,
    Float = 1,
    Double = 2,
    Int32 = 3,
    Uint8 = 4,
    String = 7,
    Int64 = 9,
    Bool = 10,
    Bfloat16 = 14,
    Half = 19,
    Resource = 20,
    Variant = 21,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorShapeProto {
    #[prost(message, repeated, tag = "2")]
    pub dim: Vec<Dim>,
    #[prost(bool, tag = "3")]
    pub unknown_rank: bool,
}

impl TensorShapeProto {
    /// A shape of known rank, in which -1 is a free axis.
    pub fn new(sizes: &[i64]) -> Self {
        Self { dim: sizes.iter().map(|&size| Dim { size }).collect(), unknown_rank: false }
    }

    /// Each axis's size, or -1 where it is free.
    pub fn sizes(&self) -> Vec<i64> {
        self.dim.iter().map(|dim| dim.size).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Dim {
    #[prost(int64, tag = "1")]
    pub size: i64,
}

/// A constant, with its values in the list of their type. Only constants that Diptych writes are complete here.
#[derive(Clone, PartialEq, Message)]
pub struct TensorProto {
    #[prost(enumeration = "DataType", tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub tensor_shape: Option<TensorShapeProto>,
    #[prost(float, repeated, tag = "5")]
    pub float_val: Vec<f32>,
    #[prost(int32, repeated, tag = "7")]
    pub int_val: Vec<i32>,
    #[prost(bytes = "vec", repeated, tag = "8")]
    pub string_val: Vec<Vec<u8>>,
}
