//! Reading a safetensors file piece by piece, so that it is never in memory whole.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::{Metadata, TensorInfo};
use serde::Serialize;

use crate::Error;
use crate::limits::{self, MAX_SETTINGS_BYTES};
use crate::open_file::OpenFile;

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

/// A safetensors file of any element types, ours or another program's.
#[derive(Clone, Debug)]
pub struct TensorFile {
    file: OpenFile,
    header: Metadata,
    data_start: u64,
}

impl TensorFile {
    /// Reads the header of a file that is in no part, and so has no digest to check.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(Error::unreadable(path))?;
        let size = file.metadata().map_err(Error::unreadable(path))?.len();
        Self::from_file(OpenFile {
            path: path.to_owned(),
            file: Arc::new(file),
            size,
            hasher: None,
        })
    }

    pub(crate) fn from_file(file: OpenFile) -> Result<Self, Error> {
        let mut length = [0; 8];
        file.read_at(0, &mut length)?;
        if length == *b"version " {
            let problem = "it is a Git LFS pointer, for which `git lfs pull` fetches the file";
            return Err(Error::damaged(&file.path, problem));
        }
        let length = u64::from_le_bytes(length);
        if length > file.size {
            return Err(Error::damaged(&file.path, "it has no whole safetensors header"));
        } else if length > MAX_SETTINGS_BYTES {
            return Err(Error::damaged(
                &file.path,
                format!("its header is {}", limits::over(MAX_SETTINGS_BYTES)),
            ));
        }
        let mut json = vec![0; length as usize];
        file.read_at(8, &mut json)?;
        // Parsing also checks that the tensors tile the data, each with the size of its shape.
        let header: Metadata = serde_json::from_slice(&json)
            .map_err(|cause| Error::damaged(&file.path, format!("invalid header: {cause}")))?;
        let data_start = 8 + length;
        let expected = data_start.saturating_add(header.data_len() as u64);
        if file.size != expected {
            let problem = format!("it has {} bytes, not {expected}", file.size);
            return Err(Error::damaged(&file.path, problem));
        }
        Ok(Self { file, header, data_start })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// Every tensor, in the order of the data.
    pub fn tensors(&self) -> impl Iterator<Item = (String, &TensorInfo)> {
        let names = self.header.offset_keys().into_iter();
        names.filter_map(|name| self.info(&name).map(|info| (name, info)))
    }

    /// Every tensor's name and shape, in the order of the data.
    pub fn specs(&self) -> Vec<WeightSpec> {
        self.tensors().map(|(name, info)| WeightSpec::new(name, info.shape.clone())).collect()
    }

    /// A tensor's type, shape and place.
    pub fn info(&self, name: &str) -> Option<&TensorInfo> {
        self.header.info(name)
    }

    /// Fills `buffer` with a tensor's bytes, starting `skip` bytes into it.
    pub fn read(&self, tensor: &TensorInfo, skip: usize, buffer: &mut [u8]) -> Result<(), Error> {
        self.file.read_at(self.data_start + (tensor.data_offsets.0 + skip) as u64, buffer)
    }
}
