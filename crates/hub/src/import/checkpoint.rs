//! A checkpoint's tensors, in one safetensors file or several, streamed as f32.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use diptych_artifact::{TensorFile, WeightsWriter, layout};
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde::Deserialize;

use super::weight_names::Mapping;
use super::{Files, fetch_json};
use crate::Error;

const SINGLE_FILE: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

/// How many values are in memory at once.
const CHUNK: usize = 1 << 18;

#[derive(Deserialize)]
struct ShardIndex {
    weight_map: BTreeMap<String, String>,
}

/// Fetches the files that hold the weights.
pub(super) fn fetch_shards(files: &mut dyn Files) -> Result<Vec<PathBuf>, Error> {
    if let Some(path) = files.fetch(SINGLE_FILE)? {
        return Ok(vec![path]);
    }
    let index: ShardIndex = fetch_json(files, SHARD_INDEX)?
        .ok_or_else(|| Error::NoWeights { dir: files.dir().to_owned() })?;
    let index_path = files.dir().join(SHARD_INDEX);
    let fetch = |name: String| {
        let path = if layout::is_plain_name(&name) { files.fetch(&name)? } else { None };
        let problem = format!("it lists {name:?}, which is not a file of the checkpoint");
        path.ok_or_else(|| Error::invalid_checkpoint(&index_path, problem))
    };
    BTreeSet::from_iter(index.weight_map.into_values()).into_iter().map(fetch).collect()
}

pub(super) struct Checkpoint {
    dir: PathBuf,
    shards: Vec<TensorFile>,
    /// Each tensor's shard and place there, by the name that today's transformers would give it.
    tensors: BTreeMap<String, (usize, TensorInfo)>,
}

impl Checkpoint {
    pub fn open(dir: &Path, paths: &[PathBuf]) -> Result<Self, Error> {
        let shards: Vec<_> =
            paths.iter().map(|path| TensorFile::open(path)).collect::<Result<_, _>>()?;
        let mut tensors = BTreeMap::new();
        for (index, shard) in shards.iter().enumerate() {
            for (name, info) in shard.tensors() {
                if tensors.insert(modern_name(&name), (index, info.clone())).is_some() {
                    let problem = format!("the tensor {name} occurs twice in the checkpoint");
                    return Err(Error::invalid_checkpoint(shard.path(), problem));
                }
            }
        }
        Ok(Self { dir: dir.to_owned(), shards, tensors })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Result<&[usize], Error> {
        Ok(&self.find(name)?.1.shape)
    }

    /// Checks that every source of `mappings` is there with its shape, and gives the other names.
    pub fn check<'a>(
        &self,
        mappings: impl Iterator<Item = &'a Mapping>,
    ) -> Result<Vec<&str>, Error> {
        let mut unused: BTreeSet<_> = self.names().collect();
        for Mapping { sources, source_shape, .. } in mappings {
            for name in sources {
                let (shard, TensorInfo { shape, .. }) = self.find(name)?;
                if shape != source_shape {
                    let problem = format!(
                        "{name} has shape {shape:?}, but config.json implies {source_shape:?}"
                    );
                    return Err(Error::invalid_checkpoint(shard.path(), problem));
                }
                unused.remove(name.as_str());
            }
        }
        Ok(unused.into_iter().collect())
    }

    /// Appends the values of the tensor `name` to `out`.
    pub fn copy(&self, name: &str, out: &mut WeightsWriter<'_>) -> Result<(), Error> {
        let (shard, info) = self.find(name)?;
        let count: usize = info.shape.iter().product();
        for start in (0..count).step_by(CHUNK) {
            let mut values = vec![0.0_f32; CHUNK.min(count - start)];
            match info.dtype {
                Dtype::F32 => shard.read(info, 4 * start, bytemuck::cast_slice_mut(&mut values))?,
                Dtype::F16 | Dtype::BF16 => {
                    let mut bits = vec![0_u16; values.len()];
                    shard.read(info, 2 * start, bytemuck::cast_slice_mut(&mut bits))?;
                    if info.dtype == Dtype::F16 {
                        bits.reinterpret_cast::<f16>().convert_to_f32_slice(&mut values);
                    } else {
                        bits.reinterpret_cast::<bf16>().convert_to_f32_slice(&mut values);
                    }
                }
                other => {
                    return Err(Error::Unsupported {
                        file: shard.path().to_owned(),
                        what: format!("the type {other} of {name}"),
                        remedy: "save the model as float32, float16 or bfloat16",
                    });
                }
            }
            if let Some(value) = values.iter().find(|value| !value.is_finite()) {
                let problem = format!("{name} holds {value}, which would spread to the outputs");
                return Err(Error::invalid_checkpoint(shard.path(), problem));
            }
            out.append(&values)?;
        }
        Ok(())
    }

    /// Whether every bit of the small tensor `name` is zero.
    pub fn is_zero(&self, name: &str) -> Result<bool, Error> {
        let (shard, info) = self.find(name)?;
        let mut bytes = vec![0; info.data_offsets.1 - info.data_offsets.0];
        shard.read(info, 0, &mut bytes)?;
        Ok(bytes.iter().all(|&byte| byte == 0))
    }

    fn find(&self, name: &str) -> Result<(&TensorFile, &TensorInfo), Error> {
        let missing = || Error::MissingTensor { dir: self.dir.clone(), name: name.to_owned() };
        let (shard, info) = self.tensors.get(name).ok_or_else(missing)?;
        Ok((&self.shards[*shard], info))
    }
}

/// Checkpoints that came from TensorFlow call a norm's scale and shift gamma and beta.
fn modern_name(name: &str) -> String {
    match name.rsplit_once('.') {
        Some((stem, "gamma")) => format!("{stem}.weight"),
        Some((stem, "beta")) => format!("{stem}.bias"),
        _ => name.to_owned(),
    }
}
