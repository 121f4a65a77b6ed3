//! A checkpoint's tensors under transformers' names and in its layout, whatever files hold them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use diptych_artifact::{AdapterConfig, TensorFile, WeightsWriter};
use diptych_families::Mapping;
use diptych_formats::pickle::TorchFile;
use diptych_formats::transpose;

use super::original_bert;
use super::weight_files::{Stored, WeightFile, WeightFiles};
use crate::Error;

pub(super) struct Checkpoint {
    dir: PathBuf,
    files: Vec<WeightFile>,
    /// Each tensor's file and place there, by the name that today's transformers would give it.
    tensors: BTreeMap<String, (usize, Stored)>,
    updates: Vec<Update>,
    /// The tensors that an adapter brought whole.
    pub replaced: Vec<String>,
}

/// What an adapter adds to a `kernel`, from its value at `start` on: `scale`·B·A, where the `factors` are A and B.
pub(super) struct Update {
    pub kernel: String,
    pub start: usize,
    pub factors: [Vec<f32>; 2],
    pub rank: usize,
    pub scale: f64,
}

impl Checkpoint {
    pub fn new(dir: &Path) -> Self {
        let (files, tensors, updates, replaced) = Default::default();
        Self { dir: dir.to_owned(), files, tensors, updates, replaced }
    }

    pub fn open(dir: &Path, weights: WeightFiles) -> Result<Self, Error> {
        let mut checkpoint = Self::new(dir);
        let as_is = |name: &str, shape: &[usize]| (name.to_owned(), Stored::as_is(name, shape));
        match weights {
            WeightFiles::Safetensors(paths) => {
                for path in paths {
                    let file = TensorFile::open(&path)?;
                    let tensors =
                        file.tensors().map(|(name, info)| as_is(&name, &info.shape)).collect();
                    checkpoint.add(tensors, WeightFile::Safetensors(file))?;
                }
            }
            WeightFiles::PyTorch(paths) => {
                for path in paths {
                    let file = TorchFile::open(&path)?;
                    let tensors =
                        file.tensors().map(|(name, tensor)| as_is(name, tensor.shape())).collect();
                    checkpoint.add(tensors, WeightFile::PyTorch(file))?;
                }
            }
            WeightFiles::TensorFlow(bundle) => {
                checkpoint.add(original_bert::tensors(&bundle), WeightFile::TensorFlow(bundle))?;
            }
        }
        Ok(checkpoint)
    }

    /// Adds the named `tensors` of `file`.
    pub fn add(&mut self, tensors: Vec<(String, Stored)>, file: WeightFile) -> Result<(), Error> {
        for (name, stored) in tensors {
            if self.tensors.insert(modern_name(&name), (self.files.len(), stored)).is_some() {
                let problem = format!("the tensor {name} occurs twice in the checkpoint");
                return Err(Error::invalid_checkpoint(&file.path(), problem));
            }
        }
        self.files.push(file);
        Ok(())
    }

    /// Takes an `adapter`'s `updates`, and those of its tensors that are `saved` whole, each under a second name.
    pub fn adapt(&mut self, updates: Vec<Update>, mut adapter: Self, saved: Vec<(String, String)>) {
        self.updates.extend(updates);
        for (key, name) in saved {
            let (file, stored) =
                adapter.tensors.remove(&key).expect("the adapter has its own tensors");
            self.tensors.insert(name.clone(), (self.files.len() + file, stored));
            self.replaced.push(name);
        }
        self.files.extend(adapter.files);
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// Whether the name of any tensor starts with `stem`.
    pub fn has(&self, stem: &str) -> bool {
        self.names().any(|name| name.starts_with(stem))
    }

    pub fn shape(&self, name: &str) -> Result<&[usize], Error> {
        Ok(&self.find(name)?.1.shape)
    }

    /// Checks that every tensor of `mappings` is there with the shape that the file `config` implies, and gives the
    /// other names.
    pub fn check<'a>(
        &self,
        mappings: impl Iterator<Item = &'a Mapping>,
        config: &Path,
    ) -> Result<Vec<&str>, Error> {
        let mut unused: BTreeSet<_> = self.names().collect();
        for mapping in mappings {
            let expected = mapping.tensor_shape();
            for name in &mapping.tensors {
                let (file, Stored { shape, .. }) = self.find(name)?;
                if *shape != expected {
                    let config = config.file_name().unwrap_or_default().display();
                    let problem =
                        format!("{name} has shape {shape:?}, but {config} implies {expected:?}");
                    return Err(Error::invalid_checkpoint(&file.path(), problem));
                }
                unused.remove(name.as_str());
            }
        }
        Ok(unused.into_iter().collect())
    }

    /// Appends the values of the tensor `name` to `out`.
    pub fn copy(&self, name: &str, out: &mut WeightsWriter<'_>) -> Result<(), Error> {
        let (file, Stored { key, shape, transposed }) = self.find(name)?;
        let updates = Vec::from_iter(self.updates.iter().filter(|update| update.kernel == name));
        if !transposed && updates.is_empty() {
            return file.read(key, |values| Ok(out.append(values)?));
        }
        let mut values = file.read_whole(key)?;
        if *transposed {
            values = transpose(&values, shape[0]);
        }
        for Update { start, factors: [a, b], rank, scale, .. } in updates {
            AdapterConfig::merge(&mut values[*start..], [a, b], *rank, *scale);
        }
        Ok(out.append(&values)?)
    }

    /// All the values of the tensor `name`, in the order in which they are stored.
    pub fn values(&self, name: &str) -> Result<Vec<f32>, Error> {
        let (file, stored) = self.find(name)?;
        file.read_whole(&stored.key)
    }

    fn find(&self, name: &str) -> Result<(&WeightFile, &Stored), Error> {
        let missing = || Error::MissingTensor { dir: self.dir.clone(), name: name.to_owned() };
        let (file, stored) = self.tensors.get(name).ok_or_else(missing)?;
        Ok((&self.files[*file], stored))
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
