//! TensorFlow's checkpoints, which it calls tensor bundles.
//!
//! A checkpoint is named by a *prefix*, such as `variables/variables` or `bert_model.ckpt`. `PREFIX.index` is a sorted
//! table that gives each tensor's type, shape, place and checksum. The values are in `PREFIX.data-00000-of-00001`, or
//! in several such shards.

mod layout;
mod messages;
mod object_graph;
mod reader;
mod table;
mod table_writer;
mod writer;

pub use layout::index_path;
pub use object_graph::{
    ObjectReference, SerializedTensor, TrackableObject, TrackableObjectGraph, VARIABLE_VALUE,
};
pub use reader::{Checkpoint, Entry};
pub use writer::CheckpointWriter;
