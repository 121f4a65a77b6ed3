//! PyTorch's checkpoints, such as `pytorch_model.bin`, read as data.
//!
//! Such a file holds a pickle, which is a program for Python. Here its instructions only build plain values: the few
//! functions that make a dictionary of tensors are recognized by name, and any other name is refused.

mod container;
mod machine;
mod state_dict;
mod value;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::input::{Input, PIECE_BYTES};
use crate::{ElementType, ReadError, element};

const SAVE_STATE_DICT: &str = "if you trust the file, load the model with transformers and call `save_pretrained`, which writes safetensors";

/// A dictionary of tensors that `torch.save` wrote, in the zip layout of PyTorch 1.6 and later or in the one before.
#[derive(Debug)]
pub struct TorchFile {
    path: PathBuf,
    tensors: BTreeMap<String, Tensor>,
    storages: Vec<Extent>,
}

/// A view of a storage, which other tensors may share.
#[derive(Debug)]
pub struct Tensor {
    element_type: ElementType,
    shape: Vec<usize>,
    /// The values between one index and the next, for each axis.
    strides: Vec<usize>,
    /// The first value's place in the storage.
    offset: usize,
    storage: usize,
}

/// Where a record's bytes are in the file.
#[derive(Clone, Debug)]
struct Extent {
    start: u64,
    length: u64,
    /// Their CRC-32, until it has been checked. The old layout has none.
    unchecked: Cell<Option<u32>>,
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

impl Tensor {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of its values.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// How many values it has, and how many of the storage's they stretch over, if a storage of `capacity` has them.
    /// A stride of 0 could make one value stand for any number, so the count must fit too.
    fn extent(&self, capacity: usize) -> Option<(usize, usize)> {
        let count = element::count(&self.shape)?;
        if count == 0 {
            return Some((0, 0));
        }
        let span = self.axes().try_fold(1_usize, |span, (size, stride)| {
            span.checked_add(stride.checked_mul(size - 1)?)
        })?;
        (count <= capacity && self.offset.checked_add(span)? <= capacity).then_some((count, span))
    }

    fn is_contiguous(&self) -> bool {
        self.axes()
            .try_fold(1, |step, (size, stride)| {
                (size == 1 || stride == step).then_some(step * size)
            })
            .is_some()
    }

    /// Where the value of this row-major `index` lies, after the first.
    fn place(&self, index: usize) -> usize {
        self.axes()
            .fold((0, index), |(place, rest), (size, stride)| {
                (place + rest % size * stride, rest / size)
            })
            .0
    }

    /// Each axis's size and stride, innermost first.
    fn axes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).rev()
    }
}

impl Extent {
    fn verify(&self, input: &mut Input, name: &str) -> Result<(), ReadError> {
        let Some(expected) = self.unchecked.get() else { return Ok(()) };
        let mut hasher = crc32fast::Hasher::new();
        input.stream(self.start, self.length, |piece| {
            hasher.update(piece);
            Ok::<_, ReadError>(())
        })?;
        if hasher.finalize() != expected {
            return Err(ReadError::damaged(
                input.path(),
                format!("{name:?} does not match its checksum"),
            ));
        }
        self.unchecked.set(None);
        Ok(())
    }
}
