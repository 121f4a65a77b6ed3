//! The format that an output's name asks for.

use std::path::{Path, PathBuf};

use super::tensor_file::Container;
use crate::failure::Usage;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One record after another.
    Records {
        syntax: Syntax,
        is_gzipped: bool,
    },
    Tensors(Container),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    JsonLines,
    TfRecord,
}

impl Format {
    /// The format of the file `path`, which is to hold `arrays` arrays.
    pub fn of(path: Option<&Path>, arrays: usize) -> Result<Self, Usage> {
        let path = path.unwrap_or(Path::new(""));
        let refuse = |problem: &str| Err(Usage(format!("{}: {problem}", path.display())));
        let (_, extension, is_gzipped) = split(path);
        match extension.to_lowercase().as_str() {
            "" | ".jsonl" | ".ndjson" => {
                Ok(Self::Records { syntax: Syntax::JsonLines, is_gzipped })
            }
            ".tfrecord" | ".tfrecords" | ".tf_record" => {
                Ok(Self::Records { syntax: Syntax::TfRecord, is_gzipped })
            }
            _ if is_gzipped => refuse(
                "this format is not gzipped\nhelp: end the name with .jsonl.gz or .tfrecord.gz",
            ),
            ".npy" if arrays > 1 => refuse(&format!(
                "a .npy file holds one array, not {arrays}\nhelp: write a .npz or .safetensors file"
            )),
            ".npy" => Ok(Self::Tensors(Container::Npy)),
            ".npz" => Ok(Self::Tensors(Container::Npz)),
            ".safetensors" => Ok(Self::Tensors(Container::Safetensors)),
            _ => refuse(
                "the name gives no known format\nhelp: end it with .jsonl, .tfrecord, .npy, .npz or .safetensors",
            ),
        }
    }

    /// Whether padding is kept, and a mask can be written beside it.
    pub fn takes_a_mask(self) -> bool {
        !matches!(
            self,
            Self::Records { syntax: Syntax::JsonLines, .. } | Self::Tensors(Container::Npy)
        )
    }
}

/// `train.tfrecord.gz` becomes `train-00002-of-00008.tfrecord.gz`.
pub fn shard_name(path: &Path, index: usize, count: usize) -> PathBuf {
    let (stem, ..) = split(path);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!("{stem}-{index:05}-of-{count:05}{}", &name[stem.len()..]))
}

/// The name's stem, its extension with the dot, and whether `.gz` follows.
fn split(path: &Path) -> (String, String, bool) {
    let is_gzipped = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let name =
        Path::new(if is_gzipped { path.file_stem() } else { path.file_name() }.unwrap_or_default());
    let extension = name.extension().map(|extension| format!(".{}", extension.to_string_lossy()));
    (
        name.file_stem().unwrap_or_default().to_string_lossy().into(),
        extension.unwrap_or_default(),
        is_gzipped,
    )
}
