//! A field that holds one input or a list of them.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::call::Call;
use crate::refusal::{Refusal, Result};

/// One value, or a list of them.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(super) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    /// The only one of `values`, unless they make a list.
    pub fn new(mut values: Vec<T>, is_list: bool) -> Self {
        match values.pop_if(|_| !is_list) {
            Some(only) => Self::One(only),
            None => Self::Many(values),
        }
    }

    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::One(only) => vec![only],
            Self::Many(values) => values,
        }
    }

    /// The request's inputs, once their number is checked, and the form in which they came.
    pub fn checked(self, call: &Call<'_>) -> Result<(Vec<T>, Form)> {
        let form = Form { is_list: matches!(self, Self::Many(_)) };
        let inputs = self.into_vec();
        call.check_inputs("inputs", inputs.len())?;
        Ok((inputs, form))
    }
}

/// An untagged enum's error would not say which item or field is wrong.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = OneOrMany<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, an object or a list")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                T::deserialize(StrDeserializer::new(text)).map(OneOrMany::One)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(OneOrMany::One)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(OneOrMany::Many)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

/// Whether a request's `inputs` were a list. Its reply and its messages follow that.
#[derive(Clone, Copy)]
pub(super) struct Form {
    is_list: bool,
}

impl Form {
    pub fn place(self, index: usize) -> String {
        if self.is_list { format!("inputs[{index}]") } else { "inputs".to_owned() }
    }

    /// Names the input at `index` in an error.
    pub fn blame(self, index: usize, error: impl Into<Refusal>) -> Refusal {
        let Refusal { cause, message } = error.into();
        Refusal { cause, message: format!("`{}`: {message}", self.place(index)) }
    }

    pub fn reply<T>(self, results: Vec<T>) -> OneOrMany<T> {
        OneOrMany::new(results, self.is_list)
    }
}
