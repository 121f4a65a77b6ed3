//! The messages of a SavedModel, with the fields that Diptych reads or writes. Decoding skips the others.
//!
//! Maps are ordered, so the same message always has the same bytes.

#![allow(missing_docs, reason = "fields have the names and meanings of TensorFlow's .proto files")]

mod description;
mod graph;
mod meta_graph;
mod objects;
mod structure;
mod tensor;

pub use description::{DESCRIPTION_ASSET, Description, StoredPart, StoredWeight};
pub use graph::{
    ArgAttrs, ArgDef, Attr, AttrList, AttrValue, FunctionDef, FunctionDefLibrary, GraphDef,
    HandleData, NameAttrList, NodeDef, OpDef, VersionDef,
};
pub use meta_graph::{
    AssetFileDef, MetaGraphDef, MetaInfoDef, SavedModel, SaverDef, SignatureDef, TensorInfo,
};
pub use objects::{
    FunctionSpec, ObjectKind, SavedAsset, SavedBareConcreteFunction, SavedConcreteFunction,
    SavedConstant, SavedFunction, SavedObject, SavedObjectGraph, SavedResource, SavedUserObject,
    SavedVariable,
};
pub use prost::Message;
pub use structure::{
    DictValue, ListValue, NamedTupleValue, NoneValue, PairValue, Structure, StructuredValue,
    TensorSpecProto, TypeSpecProto,
};
pub use tensor::{DataType, Dim, TensorProto, TensorShapeProto};

/// The file that holds a [`SavedModel`].
pub const GRAPH_FILE: &str = "saved_model.pb";
/// The file that holds Keras' settings, if Keras did the saving.
pub const KERAS_FILE: &str = "keras_metadata.pb";
/// What the names of the checkpoint's files start with.
pub const CHECKPOINT_PREFIX: &str = "variables/variables";
/// The folder of the files that [`AssetFileDef`]s name.
pub const ASSETS: &str = "assets";
/// The tag of the graph that serves.
pub const SERVE_TAG: &str = "serve";
/// The signature that a server runs when a request names none.
pub const DEFAULT_SIGNATURE: &str = "serving_default";
/// The signature whose one output names the node that fills the tables.
pub const INIT_SIGNATURE: &str = "__saved_model_init_op";
/// TF Text's operation that loads the SentencePiece file in its attribute `model`.
pub const SENTENCE_PIECE_OP: &str = "SentencepieceOp";
