//! A part's weights: f32 tensors in a safetensors file, read and written one at a time.

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde::Serialize;

use crate::limits::{self, MAX_FILE_BYTES, MAX_SETTINGS_BYTES};
use crate::writer::DigestedFile;
use crate::{Error, Manifest, TensorFile, WeightSource, layout};

const _: () = assert!(cfg!(target_endian = "little"), "weights are copied as little-endian bytes");

/// The name and shape of one weight.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WeightSpec {
    /// Its name in the file.
    pub name: String,
    /// Its row-major shape.
    pub shape: Vec<usize>,
}

impl WeightSpec {
    /// A weight called `name`.
    pub fn new(name: impl Into<String>, shape: impl Into<Vec<usize>>) -> Self {
        Self { name: name.into(), shape: shape.into() }
    }
}

/// A weights file. It is not mapped, so an engine that packs weights holds only its own copy.
#[derive(Clone, Debug)]
pub struct Weights(pub(crate) TensorFile);

impl Weights {
    /// Every weight, in the order of the file.
    pub fn specs(&self) -> Vec<WeightSpec> {
        self.0.specs()
    }
}

impl WeightSource for Weights {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let info = self.0.info(name).ok_or_else(|| Error::MissingWeight { name: name.into() })?;
        if info.shape != shape {
            let (expected, found) = (shape.to_vec(), info.shape.clone());
            return Err(Error::WrongShape { name: name.into(), expected, found });
        }
        if info.dtype != Dtype::F32 {
            let problem = format!("the weight {name} is {}, not F32", info.dtype);
            return Err(Error::damaged(self.0.path(), problem));
        }
        let mut values = vec![0.0; shape.iter().product()];
        self.0.read(info, 0, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

/// Takes the values of declared weights, in their order and in pieces of any size.
#[derive(Debug)]
#[must_use = "the weights are saved only by `finish`"]
pub struct WeightsWriter<'part> {
    manifest: &'part mut Manifest,
    file: DigestedFile,
    declared: usize,
    written: usize,
}

impl<'part> WeightsWriter<'part> {
    pub(crate) fn create(
        dir: &Path,
        manifest: &'part mut Manifest,
        specs: &[WeightSpec],
    ) -> Result<Self, Error> {
        let path = dir.join(layout::WEIGHTS);
        let mut header = BTreeMap::new();
        let mut end = 0;
        for WeightSpec { name, shape } in specs {
            let start = end;
            end = (shape.iter().try_fold(size_of::<f32>(), |bytes, &size| bytes.checked_mul(size)))
                .and_then(|bytes| bytes.checked_add(start))
                .filter(|&end| end as u64 <= MAX_FILE_BYTES - 2 * MAX_SETTINGS_BYTES)
                .ok_or_else(|| {
                    let problem = format!(
                        "{name} is too large: the file would be {}",
                        limits::over(MAX_FILE_BYTES)
                    );
                    Error::invalid_save(&path, problem)
                })?;
            let info =
                TensorInfo { dtype: Dtype::F32, shape: shape.clone(), data_offsets: (start, end) };
            if header.insert(name, info).is_some() {
                return Err(Error::invalid_save(&path, format!("{name} is declared twice")));
            }
        }
        let mut json =
            serde_json::to_vec(&header).map_err(|cause| Error::invalid_save(&path, cause))?;
        // Padding aligns the data, for readers that map the file.
        json.resize(json.len().next_multiple_of(8), b' ');

        let mut file = DigestedFile::create(path)?;
        file.write(&(json.len() as u64).to_le_bytes())?;
        file.write(&json)?;
        Ok(Self { manifest, file, declared: end / size_of::<f32>(), written: 0 })
    }

    /// Writes the next values.
    pub fn append(&mut self, values: &[f32]) -> Result<(), Error> {
        self.written += values.len();
        self.file.write(bytemuck::cast_slice(values))
    }

    /// Adds the file to the part, if exactly the declared number of values came.
    pub fn finish(self) -> Result<(), Error> {
        if self.written != self.declared {
            let problem = format!("{} values came for {} declared", self.written, self.declared);
            return Err(Error::invalid_save(self.file.path(), problem));
        }
        self.manifest.files.insert(layout::WEIGHTS.into(), self.file.finish()?);
        Ok(())
    }
}
