//! TensorFlow's checkpoints, which it calls tensor bundles.
//!
//! A checkpoint is named by a *prefix*, such as `variables/variables` or `bert_model.ckpt`. `PREFIX.index` is a sorted
//! table that gives each tensor's type, shape, place and checksum. The values are in `PREFIX.data-00000-of-00001`, or
//! in several such shards.

mod messages;
mod object_graph;
mod reader;
mod table;
mod table_writer;
mod writer;

use std::path::{Path, PathBuf};

pub use object_graph::{
    OBJECT_GRAPH_KEY, ObjectReference, SerializedTensor, TrackableObject, TrackableObjectGraph,
    VARIABLE_VALUE,
};
pub use reader::{Checkpoint, Entry};
pub use writer::CheckpointWriter;

/// The index of the checkpoint `prefix`.
pub fn index_path(prefix: &Path) -> PathBuf {
    prefix.with_added_extension("index")
}

fn shard_path(prefix: &Path, shard: usize, count: usize) -> PathBuf {
    prefix.with_added_extension(format!("data-{shard:05}-of-{count:05}"))
}

/// The checksum that follows the length of a string, and that of the whole entry.
fn string_checksums(value: &[u8]) -> (u32, u32) {
    // A length is stored as a varint, but summed as 32 bits. Longer strings are neither read nor written.
    let of_length = crc32c::crc32c(&(value.len() as u32).to_le_bytes());
    let stored = crate::checksum::mask(of_length);
    let of_all =
        crc32c::crc32c_append(crc32c::crc32c_append(of_length, &stored.to_le_bytes()), value);
    (stored, crate::checksum::mask(of_all))
}
