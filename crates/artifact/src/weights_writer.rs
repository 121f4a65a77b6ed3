//! Writing f32 tensors as a safetensors file, piece by piece.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde_json::json;

use crate::digested_file::DigestedFile;
use crate::limits::{self, MAX_FILE_BYTES, MAX_SETTINGS_BYTES};
use crate::{Error, Manifest, WeightSpec, layout};

/// All that comes before the data in a safetensors file whose f32 tensors follow in the order of `specs`.
pub fn safetensors_header(specs: &[WeightSpec], metadata: &[(&str, &str)]) -> io::Result<Vec<u8>> {
    // Saved models list their tensors by name, and their digests depend on that.
    let (mut header, mut end) = (BTreeMap::new(), 0);
    if !metadata.is_empty() {
        header.insert("__metadata__", json!(BTreeMap::from_iter(metadata.iter().copied())));
    }
    for WeightSpec { name, shape } in specs {
        let start = end;
        end = (shape.iter().try_fold(size_of::<f32>(), |bytes, &size| bytes.checked_mul(size)))
            .and_then(|bytes| bytes.checked_add(start))
            .filter(|&end| end as u64 <= MAX_FILE_BYTES - 2 * MAX_SETTINGS_BYTES)
            .ok_or_else(|| {
                let limit = limits::over(MAX_FILE_BYTES);
                io::Error::other(format!("{name} is too large: the file would be {limit}"))
            })?;
        let info =
            TensorInfo { dtype: Dtype::F32, shape: shape.clone(), data_offsets: (start, end) };
        if header.insert(name, json!(info)).is_some() {
            return Err(io::Error::other(format!("{name} is declared twice")));
        }
    }
    let mut json = serde_json::to_vec(&header)?;
    // Padding aligns the data, for readers that map the file.
    json.resize(json.len().next_multiple_of(8), b' ');
    Ok([&(json.len() as u64).to_le_bytes()[..], &json].concat())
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
        let header =
            safetensors_header(specs, &[]).map_err(|cause| Error::invalid_save(&path, cause))?;
        let mut file = DigestedFile::create(path)?;
        file.write(&header)?;
        let declared = specs.iter().map(|spec| spec.shape.iter().product::<usize>()).sum();
        Ok(Self { manifest, file, declared, written: 0 })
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
