//! The files that a table will be written to.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::format::{Container, Format, is_standard_stream, shard_name};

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
    pub(crate) format: Format,
    /// The `path` itself, or else its shards.
    files: Vec<PathBuf>,
}

impl Destination {
    /// The file `path`. The path `-` is JSON lines on standard output.
    pub fn new(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        Ok(Self { format: Format::of(&path)?, files: vec![path.clone()], path })
    }

    /// Splits the rows round-robin among `count` files, named as in `train-00000-of-00008.tfrecord`.
    pub fn with_shards(self, count: NonZeroUsize) -> Result<Self> {
        if is_standard_stream(&self.path) {
            return Err(Error::ShardedStandardOutput);
        }
        let files = (0..count.get()).map(|index| shard_name(&self.path, index, count.get()));
        Ok(Self { files: files.collect(), ..self })
    }

    /// The files that will be written.
    pub fn paths(&self) -> &[PathBuf] {
        &self.files
    }

    /// Refuses a format that cannot hold `count` arrays, as writing them would.
    pub fn check_array_count(&self, count: usize) -> Result<()> {
        if self.format == Format::Tensors(Container::Npy) && count != 1 {
            let problem = format!("a .npy file holds one array, not {count}");
            let remedy = "write a .npz or .safetensors file";
            return Err(Error::UnsuitableFormat { path: self.path.clone(), problem, remedy });
        }
        Ok(())
    }
}
