//! The Python objects of a SavedModel.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use super::{DataType, StructuredValue, TensorShapeProto, VersionDef};
use crate::checkpoint::ObjectReference;

#[derive(Clone, PartialEq, Message)]
pub struct SavedObjectGraph {
    /// The root comes first.
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<SavedObject>,
    /// By the name that each has in the graph's library.
    #[prost(btree_map = "string, message", tag = "2")]
    pub concrete_functions: BTreeMap<String, SavedConcreteFunction>,
}

impl SavedObjectGraph {
    /// The object that these attribute names lead to from the root.
    pub fn find(&self, path: &[&str]) -> Option<&SavedObject> {
        path.iter().try_fold(self.nodes.first()?, |object, name| {
            let child = object.children.iter().find(|child| child.local_name == *name)?;
            self.nodes.get(usize::try_from(child.node_id).ok()?)
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedObject {
    #[prost(message, repeated, tag = "1")]
    pub children: Vec<ObjectReference>,
    #[prost(oneof = "ObjectKind", tags = "4, 5, 6, 7, 8, 9, 10")]
    pub kind: Option<ObjectKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum ObjectKind {
    #[prost(message, tag = "4")]
    UserObject(SavedUserObject),
    #[prost(message, tag = "5")]
    Asset(SavedAsset),
    #[prost(message, tag = "6")]
    Function(SavedFunction),
    #[prost(message, tag = "7")]
    Variable(SavedVariable),
    #[prost(message, tag = "8")]
    BareConcreteFunction(SavedBareConcreteFunction),
    #[prost(message, tag = "9")]
    Constant(SavedConstant),
    #[prost(message, tag = "10")]
    Resource(SavedResource),
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedUserObject {
    #[prost(string, tag = "1")]
    pub identifier: String,
    #[prost(message, optional, tag = "2")]
    pub version: Option<VersionDef>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedAsset {
    #[prost(int32, tag = "1")]
    pub asset_file_def_index: i32,
}

/// A `tf.function`: a call takes the first of its traces that fits the arguments.
#[derive(Clone, PartialEq, Message)]
pub struct SavedFunction {
    #[prost(string, repeated, tag = "1")]
    pub concrete_functions: Vec<String>,
    #[prost(message, optional, tag = "2")]
    pub function_spec: Option<FunctionSpec>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FunctionSpec {
    /// Python's `inspect.FullArgSpec`.
    #[prost(message, optional, tag = "1")]
    pub fullargspec: Option<StructuredValue>,
    #[prost(bool, tag = "2")]
    pub is_method: bool,
    #[prost(message, optional, tag = "5")]
    pub input_signature: Option<StructuredValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedConcreteFunction {
    /// The objects that fill the function's last arguments.
    #[prost(int32, repeated, tag = "2")]
    pub bound_inputs: Vec<i32>,
    /// A tuple of the positional arguments and the keyword arguments.
    #[prost(message, optional, tag = "3")]
    pub canonicalized_input_signature: Option<StructuredValue>,
    #[prost(message, optional, tag = "4")]
    pub output_signature: Option<StructuredValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedBareConcreteFunction {
    #[prost(string, tag = "1")]
    pub concrete_function_name: String,
    #[prost(string, repeated, tag = "2")]
    pub argument_keywords: Vec<String>,
    #[prost(int64, tag = "3")]
    pub allowed_positional_arguments: i64,
    #[prost(message, optional, tag = "4")]
    pub function_spec: Option<FunctionSpec>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedVariable {
    #[prost(enumeration = "DataType", tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
    #[prost(bool, tag = "3")]
    pub trainable: bool,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedConstant {
    /// The name of a `Const` node of the graph.
    #[prost(string, tag = "1")]
    pub operation: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SavedResource {}
