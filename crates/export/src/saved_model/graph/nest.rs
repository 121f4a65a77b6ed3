//! A function's arguments and results as Python sees them.

use std::collections::BTreeMap;

use diptych_formats::saved_model::{
    DataType, DictValue, ListValue, Structure, StructuredValue, TensorShapeProto, TensorSpecProto,
    TypeSpecProto,
};

use super::{FREE, Value};

/// What one trace of a function takes and gives.
pub struct Call<'n> {
    pub arguments: Vec<Nest<'n>>,
    pub result: Nest<'n>,
}

/// Named tensors, each with its shape.
pub type Tensors<'n> = BTreeMap<&'static str, (Value<'n>, Vec<i64>)>;

pub enum Nest<'n> {
    Tensor(Value<'n>, Vec<i64>),
    /// A batch of ragged rows: its values, and the `i64` splits of each ragged axis from the outermost.
    Ragged(Value<'n>, Vec<Value<'n>>),
    List(Vec<Self>),
    Dict(BTreeMap<&'static str, Self>),
    /// A Python value, for which alone the trace holds.
    Literal(Structure),
}

impl<'n> From<Tensors<'n>> for Nest<'n> {
    fn from(tensors: Tensors<'n>) -> Self {
        Self::Dict(
            tensors
                .into_iter()
                .map(|(name, (value, shape))| (name, Self::Tensor(value, shape)))
                .collect(),
        )
    }
}

impl<'n> Nest<'n> {
    /// Its tensors and their shapes, in the order in which TensorFlow passes them.
    pub(super) fn flatten(&self) -> Vec<(Value<'n>, Vec<i64>)> {
        match self {
            Self::Tensor(value, shape) => vec![(*value, shape.clone())],
            Self::Ragged(values, splits) => {
                [values].into_iter().chain(splits).map(|part| (*part, vec![FREE])).collect()
            }
            Self::List(items) => items.iter().flat_map(Self::flatten).collect(),
            Self::Dict(items) => items.values().flat_map(Self::flatten).collect(),
            Self::Literal(_) => Vec::new(),
        }
    }

    /// Its type, with `name` for a tensor that no key names.
    pub(super) fn structure(&self, name: &str) -> StructuredValue {
        match self {
            Self::Tensor(value, shape) => Structure::TensorSpec(TensorSpecProto {
                name: name.to_owned(),
                shape: Some(TensorShapeProto::new(shape)),
                dtype: value.dtype.into(),
            }),
            Self::Ragged(values, splits) => {
                let state = [
                    Structure::Shape(TensorShapeProto::new(&vec![FREE; splits.len() + 1])),
                    Structure::Dtype(values.dtype.into()),
                    Structure::Int(splits.len() as i64),
                    Structure::Dtype(DataType::Int64.into()),
                ];
                Structure::TypeSpec(Box::new(TypeSpecProto {
                    type_spec_class: TypeSpecProto::RAGGED,
                    type_state: Some(Structure::Tuple(list(state)).into()),
                    type_spec_class_name: "RaggedTensorSpec".into(),
                    num_flat_components: splits.len() as i32 + 1,
                }))
            }
            Self::List(items) => Structure::List(list(items.iter().map(|item| item.structure("")))),
            Self::Dict(items) => Structure::Dict(DictValue {
                fields: items
                    .iter()
                    .map(|(&key, item)| (key.to_owned(), item.structure(key)))
                    .collect(),
            }),
            Self::Literal(value) => value.clone(),
        }
        .into()
    }
}

pub(super) fn list(items: impl IntoIterator<Item = impl Into<StructuredValue>>) -> ListValue {
    ListValue { values: items.into_iter().map(Into::into).collect() }
}
