//! What a pickle builds.

use std::path::Path;

use crate::{ElementType, ReadError};

/// The remedy for a checkpoint that cannot be read as data.
pub(super) const SAVE_STATE_DICT: &str = "if you trust the file, load the model with transformers and call `save_pretrained`, which writes safetensors";

/// A place in [`Pickle::values`]. Values refer to each other by place, so neither depth nor a cycle costs any stack.
pub(super) type Id = usize;

pub(super) enum Value<'a> {
    /// `None`, a float, or an integer beyond 64 bits: nothing that a tensor is made of.
    Other,
    /// Booleans too, as in Python.
    Integer(i64),
    Text(&'a [u8]),
    /// A tuple or a list.
    Sequence(Vec<Id>),
    /// Keys and values, in turn.
    Dictionary(Vec<Id>),
    Name(Name),
    /// The tuple by which PyTorch refers to a storage.
    Storage(Id),
    /// The tuple of the storage, the offset, the shape and the strides.
    Tensor(Id),
}

/// The only functions and classes that a file may name.
#[derive(Clone, Copy)]
pub(super) enum Name {
    OrderedDict,
    RebuildTensor,
    /// Wraps its first argument, to no effect on the values.
    Wrapper,
    StorageType {
        element_type: ElementType,
        width: usize,
    },
}

impl Name {
    pub fn find(module: &[u8], name: &[u8]) -> Result<Self, Fault> {
        let storage = |element_type, width| Self::StorageType { element_type, width };
        Ok(match (module, name) {
            (b"collections", b"OrderedDict") => Self::OrderedDict,
            (b"torch._utils", b"_rebuild_tensor" | b"_rebuild_tensor_v2") => Self::RebuildTensor,
            (b"torch._utils", b"_rebuild_parameter" | b"_rebuild_parameter_with_state")
            | (b"torch", b"Size") => Self::Wrapper,
            (b"torch" | b"torch.cuda", b"HalfStorage") => storage(ElementType::F16, 2),
            (b"torch" | b"torch.cuda", b"BFloat16Storage") => storage(ElementType::BF16, 2),
            (b"torch" | b"torch.cuda", b"FloatStorage") => storage(ElementType::F32, 4),
            (b"torch" | b"torch.cuda", b"DoubleStorage") => storage(ElementType::F64, 8),
            (b"torch" | b"torch.cuda", b"BoolStorage" | b"ByteStorage" | b"CharStorage") => {
                storage(ElementType::Other, 1)
            }
            (b"torch" | b"torch.cuda", b"ShortStorage") => storage(ElementType::Other, 2),
            (b"torch" | b"torch.cuda", b"IntStorage") => storage(ElementType::Other, 4),
            (b"torch" | b"torch.cuda", b"LongStorage") => storage(ElementType::Other, 8),
            _ => {
                let (module, name) = (module.escape_ascii(), name.escape_ascii());
                return Err(Fault::Unsupported(format!(
                    "a pickle that has Python run {module}.{name}"
                )));
            }
        })
    }
}

/// The values of one pickle.
#[derive(Default)]
pub(super) struct Pickle<'a> {
    pub values: Vec<Value<'a>>,
    pub root: Id,
}

impl<'a> Pickle<'a> {
    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Value::Sequence(items) = &self.values[id] { Some(items) } else { None }
    }

    /// The keys and values of a dictionary.
    pub fn items(&self, id: Id) -> Option<&[[Id; 2]]> {
        if let Value::Dictionary(items) = &self.values[id] {
            Some(items.as_chunks().0)
        } else {
            None
        }
    }

    pub fn text(&self, id: Id) -> Option<&'a str> {
        if let Value::Text(bytes) = self.values[id] { str::from_utf8(bytes).ok() } else { None }
    }

    pub fn size(&self, id: Id) -> Option<usize> {
        if let Value::Integer(number) = self.values[id] { number.try_into().ok() } else { None }
    }
}

/// Why a pickle gave no tensors.
pub(super) enum Fault {
    Damaged(&'static str),
    Unsupported(String),
}

impl Fault {
    pub fn in_file(self, file: &Path) -> ReadError {
        match self {
            Self::Damaged(problem) => ReadError::damaged(file, problem),
            Self::Unsupported(what) => ReadError::unsupported(file, what, SAVE_STATE_DICT),
        }
    }
}
