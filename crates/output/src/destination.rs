//! The files that a table will be written to.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::format::{Format, is_standard_stream, shard_name};
use crate::table::TableWriter;

/// Where a table will go. It touches no file until [`create`](Self::create), so a job can check it first.
///
/// | The name ends in | The file holds |
/// |---|---|
/// | `.jsonl`, `.ndjson` or no extension | A JSON object for each row, without padding in an encoder's outputs |
/// | `.tfrecord`, `.tfrecords` or `.tf_record` | A `tf.train.Example` for each row, with flattened arrays |
/// | One of those, and then `.gz` | The same, compressed with gzip |
/// | `.npz` or `.safetensors` | An array for each column of numbers. Columns of strings are left out. |
/// | `.npy` | One such array |
#[derive(Clone, Debug)]
pub struct Destination {
    path: PathBuf,
    format: Format,
    shards: Option<NonZeroUsize>,
}

impl Destination {
    /// The file `path`. The path `-` is JSON lines on standard output.
    pub fn new(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        Ok(Self { format: Format::of(&path)?, path, shards: None })
    }

    /// Splits the rows round-robin among `count` files, named as in `train-00000-of-00008.tfrecord`.
    pub fn with_shards(self, count: NonZeroUsize) -> Result<Self> {
        if is_standard_stream(&self.path) {
            return Err(Error::ShardedStandardOutput);
        }
        Ok(Self { shards: Some(count), ..self })
    }

    /// The files that will be written.
    pub fn paths(&self) -> Vec<PathBuf> {
        match self.shards.map(usize::from) {
            Some(count) => (0..count).map(|index| shard_name(&self.path, index, count)).collect(),
            None => vec![self.path.clone()],
        }
    }

    /// Refuses a format that cannot hold `count` arrays, as writing them would.
    pub fn check_array_count(&self, count: usize) -> Result<()> {
        self.format.check_array_count(&self.path, count)
    }

    /// Starts the files, under hidden names.
    pub fn create(&self) -> Result<TableWriter> {
        TableWriter::create(&self.paths(), self.format)
    }
}
