//! The files that can hold a checkpoint's weights: safetensors, PyTorch's and TensorFlow's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use diptych_artifact::{TensorFile, layout};
use diptych_formats::ElementType;
use diptych_formats::checkpoint::Checkpoint as Bundle;
use diptych_formats::pickle::TorchFile;
use safetensors::Dtype;
use serde::Deserialize;

use super::files::{Files, fetch_json};
use crate::Error;

const SAFETENSORS: &str = "model.safetensors";
const PYTORCH: &str = "pytorch_model.bin";
const BERT_INDEX: &str = "bert_model.ckpt.index";
/// The file in which TensorFlow's savers name their latest checkpoint.
const SAVER_STATE: &str = "checkpoint";

/// How many bytes of a tensor are in memory at once.
const PIECE_BYTES: usize = 1 << 20;

/// Weights that are present, and not yet opened.
pub(super) enum WeightFiles {
    Safetensors(Vec<PathBuf>),
    PyTorch(Vec<PathBuf>),
    TensorFlow(Bundle),
}

impl WeightFiles {
    /// Whether `files` have a checkpoint of transformers, which this fetches.
    pub fn are_among(files: &mut dyn Files) -> Result<bool, Error> {
        Ok(fetch_shards(files, SAFETENSORS)?.is_some() || fetch_shards(files, PYTORCH)?.is_some())
    }

    /// Fetches the first of the formats that the checkpoint has.
    pub fn fetch(files: &mut dyn Files) -> Result<Self, Error> {
        if let Some(shards) = fetch_shards(files, SAFETENSORS)? {
            return Ok(Self::Safetensors(shards));
        } else if let Some(shards) = fetch_shards(files, PYTORCH)? {
            return Ok(Self::PyTorch(shards));
        }
        let name = choose_index(files)?;
        let index =
            files.fetch(&name)?.ok_or_else(|| Error::NoWeights { dir: files.dir().to_owned() })?;
        let bundle = Bundle::open(&index.with_extension(""))?;
        for shard in bundle.shard_paths() {
            fetch_listed(files, &index, &shard.file_name().unwrap_or_default().to_string_lossy())?;
        }
        Ok(Self::TensorFlow(bundle))
    }
}

/// The file `name`, or else those that its index lists.
fn fetch_shards(files: &mut dyn Files, name: &str) -> Result<Option<Vec<PathBuf>>, Error> {
    #[derive(Deserialize)]
    struct ShardIndex {
        weight_map: BTreeMap<String, String>,
    }

    if let Some(path) = files.fetch(name)? {
        return Ok(Some(vec![path]));
    }
    let index_name = format!("{name}.index.json");
    let Some(ShardIndex { weight_map }) = fetch_json(files, &index_name)? else { return Ok(None) };
    let index = files.dir().join(index_name);
    BTreeSet::from_iter(weight_map.values())
        .into_iter()
        .map(|name| fetch_listed(files, &index, name).map(Some))
        .collect()
}

fn fetch_listed(files: &mut dyn Files, index: &Path, name: &str) -> Result<PathBuf, Error> {
    let path = if layout::is_plain_name(name) { files.fetch(name)? } else { None };
    path.ok_or_else(|| {
        Error::invalid_checkpoint(
            index,
            format!("it lists {name:?}, which is not a file of the checkpoint"),
        )
    })
}

/// The index of the only TensorFlow checkpoint, or of the one that its saver calls the latest.
fn choose_index(files: &mut dyn Files) -> Result<String, Error> {
    let mut indexes = files.names();
    indexes.retain(|name| name.ends_with(".index") && layout::is_plain_name(name));
    if indexes.len() <= 1 {
        return Ok(indexes.pop().unwrap_or(BERT_INDEX.into()));
    }
    let state = files
        .fetch(SAVER_STATE)?
        .and_then(|path| fs::read_to_string(path).ok())
        .unwrap_or_default();
    // The line gives a path on the machine that did the training, so only its last component counts.
    let latest = state
        .lines()
        .find_map(|line| line.strip_prefix("model_checkpoint_path:")?.rsplit(['/', '\\']).next());
    let latest = latest.map(|prefix| format!("{}.index", prefix.trim().trim_matches('"')));
    latest.filter(|name| indexes.contains(name)).ok_or_else(|| Error::Unsupported {
        file: files.dir().to_owned(),
        what: format!("a choice of checkpoints ({})", indexes.join(", ")),
        remedy: "keep one, or name it in a file called `checkpoint`, with the line model_checkpoint_path: \"model.ckpt-1000\"",
    })
}

/// How a file holds one tensor.
pub(super) struct Stored {
    pub key: String,
    /// The shape that transformers would give it.
    pub shape: Vec<usize>,
    /// Whether the file has this matrix transposed, as TensorFlow has its kernels.
    pub transposed: bool,
}

impl Stored {
    pub fn as_is(key: &str, shape: &[usize]) -> Self {
        Self { key: key.to_owned(), shape: shape.to_vec(), transposed: false }
    }

    /// A dense layer's kernel in TensorFlow's layout.
    pub fn kernel(key: &str, inputs: usize, outputs: usize) -> Self {
        Self { key: key.to_owned(), shape: vec![outputs, inputs], transposed: true }
    }
}

/// An open file of tensors.
pub(super) enum WeightFile {
    Safetensors(TensorFile),
    PyTorch(TorchFile),
    TensorFlow(Bundle),
}

impl WeightFile {
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Safetensors(file) => file.path().to_owned(),
            Self::PyTorch(file) => file.path().to_owned(),
            Self::TensorFlow(bundle) => bundle.index_path(),
        }
    }

    /// Hands `sink` the values of the tensor `key` as it is stored, piece by piece.
    pub fn read(
        &self,
        key: &str,
        mut sink: impl FnMut(&[f32]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let unsupported = |what| Error::Unsupported {
            file: self.path(),
            what,
            remedy: "save the model as float32, float16 or bfloat16",
        };
        let missing = || Error::invalid_checkpoint(&self.path(), format!("it has no {key:?}"));
        let mut convert = |element_type: ElementType, bytes: &[u8]| {
            let values = element_type
                .to_f32(bytes)
                .ok_or_else(|| unsupported(format!("the type of {key}")))?;
            if let Some(value) = values.iter().find(|value| !value.is_finite()) {
                let problem = format!("{key} holds {value}, which would spread to the outputs");
                return Err(Error::invalid_checkpoint(&self.path(), problem));
            }
            sink(&values)
        };
        match self {
            Self::Safetensors(file) => {
                let info = file.info(key).ok_or_else(missing)?;
                let element_type = match info.dtype {
                    Dtype::F16 => ElementType::F16,
                    Dtype::BF16 => ElementType::BF16,
                    Dtype::F32 => ElementType::F32,
                    Dtype::F64 => ElementType::F64,
                    other => return Err(unsupported(format!("the type {other} of {key}"))),
                };
                let size = info.data_offsets.1 - info.data_offsets.0;
                (0..size).step_by(PIECE_BYTES).try_for_each(|start| {
                    let mut bytes = vec![0; PIECE_BYTES.min(size - start)];
                    file.read(info, start, &mut bytes)?;
                    convert(element_type, &bytes)
                })
            }
            Self::PyTorch(file) => match file.tensor(key).ok_or_else(missing)?.element_type() {
                ElementType::Other => convert(ElementType::Other, &[]),
                element_type => file.read(key, |bytes| convert(element_type, bytes)),
            },
            Self::TensorFlow(bundle) => match bundle.entry(key)?.element_type() {
                ElementType::Other => convert(ElementType::Other, &[]),
                element_type => bundle.read(key, |bytes| convert(element_type, bytes)),
            },
        }
    }

    /// All the values of the tensor `key`, as it is stored.
    pub fn read_whole(&self, key: &str) -> Result<Vec<f32>, Error> {
        let mut values = Vec::new();
        self.read(key, |piece| {
            values.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(values)
    }
}
