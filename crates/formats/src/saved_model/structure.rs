//! The nested Python values that describe a function's arguments and results.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use super::{DataType, TensorShapeProto};

#[derive(Clone, PartialEq, Message)]
pub struct StructuredValue {
    #[prost(oneof = "Structure", tags = "1, 11, 12, 13, 14, 31, 32, 33, 34, 51, 52, 53, 54")]
    pub kind: Option<Structure>,
}

impl From<Structure> for StructuredValue {
    fn from(kind: Structure) -> Self {
        Self { kind: Some(kind) }
    }
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Structure {
    #[prost(message, tag = "1")]
    None(NoneValue),
    #[prost(double, tag = "11")]
    Float(f64),
    #[prost(sint64, tag = "12")]
    Int(i64),
    #[prost(string, tag = "13")]
    String(String),
    #[prost(bool, tag = "14")]
    Bool(bool),
    #[prost(message, tag = "31")]
    Shape(TensorShapeProto),
    #[prost(enumeration = "DataType", tag = "32")]
    Dtype(i32),
    #[prost(message, tag = "33")]
    TensorSpec(TensorSpecProto),
    #[prost(message, tag = "34")]
    TypeSpec(Box<TypeSpecProto>),
    #[prost(message, tag = "51")]
    List(ListValue),
    #[prost(message, tag = "52")]
    Tuple(ListValue),
    #[prost(message, tag = "53")]
    Dict(DictValue),
    #[prost(message, tag = "54")]
    NamedTuple(NamedTupleValue),
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct NoneValue {}

#[derive(Clone, PartialEq, Message)]
pub struct ListValue {
    #[prost(message, repeated, tag = "1")]
    pub values: Vec<StructuredValue>,
}

/// TensorFlow flattens a dictionary in the order of its keys, as this map does.
#[derive(Clone, PartialEq, Message)]
pub struct DictValue {
    #[prost(btree_map = "string, message", tag = "1")]
    pub fields: BTreeMap<String, StructuredValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NamedTupleValue {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<PairValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PairValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, optional, tag = "2")]
    pub value: Option<StructuredValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorSpecProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
    #[prost(enumeration = "DataType", tag = "3")]
    pub dtype: i32,
}

/// The type of a value that is made of several tensors.
#[derive(Clone, PartialEq, Message)]
pub struct TypeSpecProto {
    #[prost(int32, tag = "1")]
    pub type_spec_class: i32,
    #[prost(message, optional, tag = "2")]
    pub type_state: Option<StructuredValue>,
    #[prost(string, tag = "3")]
    pub type_spec_class_name: String,
    #[prost(int32, tag = "4")]
    pub num_flat_components: i32,
}

impl TypeSpecProto {
    /// The `type_spec_class` of a ragged tensor.
    pub const RAGGED: i32 = 3;
}
