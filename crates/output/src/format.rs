//! The format that a file's name asks for.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One record after another.
    Records { syntax: Syntax, is_gzipped: bool },
    /// One whole array after another.
    Tensors(Container),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    JsonLines,
    TfRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Npy,
    Npz,
    Safetensors,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let refuse = |problem: &str, remedy| {
            Err(Error::UnsuitableFormat { path: path.to_owned(), problem: problem.into(), remedy })
        };
        let is_gzipped = is_gzipped(path);
        let records = |syntax| Ok(Self::Records { syntax, is_gzipped });
        let extension =
            plain_name(path).extension().map(|end| end.to_string_lossy().to_lowercase());
        match extension.as_deref() {
            None | Some("jsonl" | "ndjson") => records(Syntax::JsonLines),
            Some("tfrecord" | "tfrecords" | "tf_record") => records(Syntax::TfRecord),
            _ if is_gzipped => {
                refuse("this format is not gzipped", "end the name with .jsonl.gz or .tfrecord.gz")
            }
            Some("npy") => Ok(Self::Tensors(Container::Npy)),
            Some("npz") => Ok(Self::Tensors(Container::Npz)),
            Some("safetensors") => Ok(Self::Tensors(Container::Safetensors)),
            _ => refuse(
                "the name gives no known format",
                "end it with .jsonl, .tfrecord, .npy, .npz or .safetensors",
            ),
        }
    }

    /// Whether the format keeps padding, and has room for a mask beside it.
    pub fn takes_a_mask(self) -> bool {
        !matches!(
            self,
            Self::Records { syntax: Syntax::JsonLines, .. } | Self::Tensors(Container::Npy)
        )
    }
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// `train.tfrecord.gz` becomes `train-00002-of-00008.tfrecord.gz`.
pub fn shard_name(path: &Path, index: usize, count: usize) -> PathBuf {
    let stem = plain_name(path).file_stem().unwrap_or_default().to_string_lossy();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!("{stem}-{index:05}-of-{count:05}{}", &name[stem.len()..]))
}

/// The file's name without `.gz`.
fn plain_name(path: &Path) -> &Path {
    Path::new(
        if is_gzipped(path) { path.file_stem() } else { path.file_name() }.unwrap_or_default(),
    )
}
