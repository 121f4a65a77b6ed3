//! The named inputs and outputs of a part.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a part takes and gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// The tensors that it takes.
    pub inputs: Vec<TensorSpec>,
    /// The tensors that it gives.
    pub outputs: Vec<TensorSpec>,
}

impl Signature {
    /// The signature of a span head over an encoder of width `hidden_size`.
    pub fn span_head(hidden_size: usize) -> Self {
        let logits = |name| TensorSpec::per_token(name, DataType::F32);
        Self {
            inputs: vec![TensorSpec::sequence_output(hidden_size)],
            outputs: vec![logits("start_logits"), logits("end_logits")],
        }
    }

    /// The signature of a head from the feature `input` of this `width` to `count` logits, for each token or each row.
    pub fn logits_head(input: &str, per_token: bool, width: usize, count: usize) -> Self {
        Self {
            inputs: vec![TensorSpec::features(input, per_token, width)],
            outputs: vec![TensorSpec::features("logits", per_token, count)],
        }
    }
}

/// One input or output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TensorSpec {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub dtype: DataType,
    /// Its axes, outermost first.
    pub shape: Vec<Axis>,
}

impl TensorSpec {
    /// A tensor of any shape. Axes convert from sizes and from names.
    pub fn new(name: &str, dtype: DataType, shape: impl IntoIterator<Item = Axis>) -> Self {
        Self { name: name.to_owned(), dtype, shape: shape.into_iter().collect() }
    }

    /// The three tensors that a preprocessor gives and an encoder takes.
    pub fn encoder_inputs() -> Vec<Self> {
        ["input_word_ids", "input_mask", "input_type_ids"]
            .map(|name| Self::per_token(name, DataType::I32))
            .into()
    }

    /// Vectors of this `width`: one for each token, or else one for each row.
    pub fn features(name: &str, per_token: bool, width: usize) -> Self {
        let tokens = per_token.then(|| "seq_length".into());
        Self::new(
            name,
            DataType::F32,
            [Some("batch".into()), tokens, Some(width.into())].into_iter().flatten(),
        )
    }

    pub(crate) fn sequence_output(hidden_size: usize) -> Self {
        Self::features("sequence_output", true, hidden_size)
    }

    fn per_token(name: &str, dtype: DataType) -> Self {
        Self::new(name, dtype, ["batch".into(), "seq_length".into()])
    }
}

impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<_> = self.shape.iter().map(Axis::to_string).collect();
        write!(f, "{}: {} [{}]", self.name, self.dtype, axes.join(", "))
    }
}

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DataType {
    /// UTF-8 text.
    String,
    /// A 32-bit integer.
    I32,
    /// A 32-bit float.
    F32,
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::String => "string",
            Self::I32 => "i32",
            Self::F32 => "f32",
        })
    }
}

/// One axis of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Axis {
    /// A size that the model fixes.
    Fixed(usize),
    /// A size that each call chooses, such as `batch`.
    Free(String),
}

impl From<usize> for Axis {
    fn from(size: usize) -> Self {
        Self::Fixed(size)
    }
}

impl From<&str> for Axis {
    fn from(name: &str) -> Self {
        Self::Free(name.to_owned())
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Free(name) => name.fmt(f),
        }
    }
}
