//! Training examples and their labels.

use std::fmt;

use diptych_graph::{DType, PackedShape, TensorType};
use diptych_preprocessor::EncoderInputs;

/// One unpadded sequence and its labels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Example {
    /// The ids, special tokens included.
    pub word_ids: Vec<i32>,
    /// The segment of each token.
    pub type_ids: Vec<i32>,
    /// The labels, in the order of [`Objective::labels`](super::Objective::labels).
    pub labels: Vec<Label>,
    /// The word ids and type ids of a second sequence, for a loss that compares two.
    pub second: Option<(Vec<i32>, Vec<i32>)>,
}

impl Example {
    /// An example of these tokens and labels.
    pub fn new(word_ids: Vec<i32>, type_ids: Vec<i32>, labels: Vec<Label>) -> Self {
        Self { word_ids, type_ids, labels, second: None }
    }

    /// An example of one row of a preprocessor's `inputs`, without its padding.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    pub fn from_inputs(inputs: &EncoderInputs, row: usize, labels: Vec<Label>) -> Self {
        let [word_ids, type_ids] = [inputs.input_word_ids(), inputs.input_type_ids()].map(|ids| {
            let tokens = ids.row(row).into_iter().zip(inputs.input_mask().row(row));
            tokens.filter(|&(_, &kept)| kept == 1).map(|(&id, _)| id).collect()
        });
        Self::new(word_ids, type_ids, labels)
    }

    /// Adds a second sequence, which passes through the backbone by itself and has no labels.
    #[must_use]
    pub fn with_second(self, word_ids: Vec<i32>, type_ids: Vec<i32>) -> Self {
        Self { second: Some((word_ids, type_ids)), ..self }
    }

    pub(super) fn sequences(&self) -> impl Iterator<Item = (&Vec<i32>, &Vec<i32>)> {
        let second = self.second.iter().map(|(word_ids, type_ids)| (word_ids, type_ids));
        std::iter::once((&self.word_ids, &self.type_ids)).chain(second)
    }
}

/// One of an example's labels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Label {
    /// A class or a token's index: i32 `[batch]`.
    Index(i32),
    /// A score: f32 `[batch]`.
    Score(f32),
    /// A class for each token: i32 `[batch, seq_length]`.
    TokenIndices(Vec<i32>),
    /// A score for each token: f32 `[batch, seq_length]`.
    TokenScores(Vec<f32>),
}

/// The name and the kind of a label that a loss reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LabelSpec {
    pub(crate) name: &'static str,
    is_score: bool,
    pub(super) per_token: bool,
}

impl LabelSpec {
    /// A [`Label::Index`].
    pub fn index(name: &'static str) -> Self {
        Self { name, is_score: false, per_token: false }
    }

    /// A [`Label::Score`].
    pub fn score(name: &'static str) -> Self {
        Self { name, is_score: true, per_token: false }
    }

    /// Makes it a label for each token: [`Label::TokenIndices`] or [`Label::TokenScores`].
    #[must_use]
    pub fn per_token(self) -> Self {
        Self { per_token: true, ..self }
    }

    /// The type of its input to a launch.
    pub(super) fn tensor_type(self, shape: PackedShape) -> TensorType {
        let dtype = if self.is_score { DType::F32 } else { DType::I32 };
        TensorType::new(dtype, [if self.per_token { shape.tokens() } else { shape.slots() }])
    }
}

impl fmt::Display for LabelSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = if self.is_score { "f32" } else { "i32" };
        write!(
            f,
            "{}: {dtype} [batch{}]",
            self.name,
            if self.per_token { ", seq_length" } else { "" }
        )
    }
}

impl Label {
    pub(super) fn fits(&self, spec: LabelSpec, token_count: usize) -> bool {
        match (self, spec.is_score, spec.per_token) {
            (Self::Index(_), false, false) => true,
            (Self::Score(score), true, false) => score.is_finite(),
            (Self::TokenIndices(indices), false, true) => indices.len() == token_count,
            (Self::TokenScores(scores), true, true) => {
                scores.len() == token_count && scores.iter().all(|score| score.is_finite())
            }
            _ => false,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Index(index) => bytemuck::bytes_of(index),
            Self::Score(score) => bytemuck::bytes_of(score),
            Self::TokenIndices(indices) => bytemuck::cast_slice(indices),
            Self::TokenScores(scores) => bytemuck::cast_slice(scores),
        }
    }
}
