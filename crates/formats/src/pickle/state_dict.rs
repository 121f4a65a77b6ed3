//! The tensors that a pickle describes, and the storages that they need.

use std::collections::BTreeMap;

use super::Tensor;
use super::value::{Fault, Id, Name, Pickle, Value};

const MAX_RANK: usize = 8;

#[derive(Default)]
pub(super) struct StateDict<'a> {
    pub tensors: BTreeMap<String, Tensor>,
    /// By the key under which the file holds its bytes.
    pub storages: BTreeMap<&'a str, Storage>,
}

pub(super) struct Storage {
    /// What tensors know it by.
    pub number: usize,
    /// The bytes in one value.
    pub width: usize,
}

impl<'a> StateDict<'a> {
    /// Entries that are not tensors are passed over.
    pub fn of(pickle: &Pickle<'a>) -> Result<Self, Fault> {
        let mut found = Self::default();
        for &[key, value] in pickle.items(pickle.root).unwrap_or_default() {
            if let Value::Tensor(arguments) = pickle.values[value] {
                let entry = pickle.text(key).zip(found.tensor(pickle, arguments));
                let (name, tensor) =
                    entry.ok_or(Fault::Damaged("the description of a tensor makes no sense"))?;
                found.tensors.insert(name.to_owned(), tensor);
            }
        }
        if found.tensors.is_empty() {
            return Err(Fault::Unsupported("a pickle that is not a dictionary of tensors".into()));
        }
        Ok(found)
    }

    fn tensor(&mut self, pickle: &Pickle<'a>, arguments: Id) -> Option<Tensor> {
        let &[storage, offset, shape, strides] = pickle.sequence(arguments)?.first_chunk()?;
        let Value::Storage(reference) = pickle.values[storage] else { return None };
        let (&[_, kind, key, _device, _count], rest) =
            pickle.sequence(reference)?.split_first_chunk()?;
        let Value::Name(Name::StorageType { element_type, width }) = pickle.values[kind] else {
            return None;
        };
        // Before PyTorch 1.0, a storage could itself be a view of another: a key, an offset and a length.
        let view_offset = match rest.first().and_then(|&view| pickle.sequence(view)) {
            Some(view) => pickle.size(*view.get(1)?)?,
            None => 0,
        };
        let sizes = |id| -> Option<Vec<usize>> {
            pickle
                .sequence(id)
                .filter(|axes| axes.len() <= MAX_RANK)?
                .iter()
                .map(|&id| pickle.size(id))
                .collect()
        };
        let (shape, strides) = (sizes(shape)?, sizes(strides)?);
        let offset = pickle.size(offset)?.checked_add(view_offset)?;

        let number = self.storages.len();
        let storage =
            self.storages.entry(pickle.text(key)?).or_insert(Storage { number, width }).number;
        (shape.len() == strides.len()).then_some(Tensor {
            element_type,
            shape,
            strides,
            offset,
            storage,
        })
    }
}
