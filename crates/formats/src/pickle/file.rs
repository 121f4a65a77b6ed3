//! Reads the tensors of a checkpoint, piece by piece.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Tensor;
use super::container::{self, Extent};
use crate::ReadError;
use crate::input::{Input, PIECE_BYTES};

/// A dictionary of tensors that `torch.save` wrote, in the zip layout of PyTorch 1.6 and later or in the one before.
#[derive(Debug)]
pub struct TorchFile {
    path: PathBuf,
    tensors: BTreeMap<String, Tensor>,
    storages: Vec<Extent>,
}

impl TorchFile {
    /// Reads the names, types and shapes.
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let (tensors, storages) = container::read(&mut Input::open(path)?)?;
        Ok(Self { path: path.to_owned(), tensors, storages })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Every tensor, sorted by name.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// The tensor called `name`.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(name)
    }

    /// Hands `sink` the bytes of a floating-point tensor, in row-major order and in pieces of whole values.
    pub fn read<E: From<ReadError>>(
        &self,
        name: &str,
        mut sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let damaged = |problem: &str| ReadError::damaged(&self.path, format!("{name:?} {problem}"));
        let tensor = self.tensor(name).ok_or_else(|| damaged("is not in it"))?;
        let width = tensor
            .element_type
            .width()
            .ok_or_else(|| damaged("is not of a floating-point type"))?;
        let storage = &self.storages[tensor.storage];
        let capacity = usize::try_from(storage.length).unwrap_or(usize::MAX) / width;
        let (count, span) =
            tensor.extent(capacity).ok_or_else(|| damaged("is larger than its storage"))?;
        if count == 0 {
            return Ok(());
        }

        let mut input = Input::open(&self.path)?;
        storage.verify(&mut input, name)?;
        let (start, length) =
            (storage.start + (tensor.offset * width) as u64, (span * width) as u64);
        if tensor.is_contiguous() {
            return input.stream(start, length, sink);
        }
        let stored = input.read(start, length)?;
        let per_piece = PIECE_BYTES as usize / width;
        for first in (0..count).step_by(per_piece) {
            let mut piece = Vec::new();
            for index in first..count.min(first + per_piece) {
                piece.extend_from_slice(&stored[tensor.place(index) * width..][..width]);
            }
            sink(&piece)?;
        }
        Ok(())
    }
}
