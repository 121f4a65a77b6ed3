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
    /// The sequences after the second, such as a query's negatives.
    #[doc(hidden)]
    pub further: Vec<(Vec<i32>, Vec<i32>)>,
}

impl Example {
    /// An example of these tokens and labels.
    pub fn new(word_ids: Vec<i32>, type_ids: Vec<i32>, labels: Vec<Label>) -> Self {
        Self { word_ids, type_ids, labels, second: None, further: Vec::new() }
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

    /// The word ids and the type ids of each of its sequences.
    #[doc(hidden)]
    pub fn sequences(&self) -> impl Iterator<Item = (&Vec<i32>, &Vec<i32>)> {
        let others = self
            .second
            .iter()
            .chain(&self.further)
            .map(|(word_ids, type_ids)| (word_ids, type_ids));
        std::iter::once((&self.word_ids, &self.type_ids)).chain(others)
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
    /// Several scores, such as one for each class: f32 `[batch, width]`. If there are so many for each token, it is
    /// `[batch, seq_length, width]`.
    Scores(Vec<f32>),
}

/// The name and the kind of a label that a loss reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LabelSpec {
    pub(crate) name: &'static str,
    is_score: bool,
    pub(super) per_token: bool,
    /// The length of its last axis, if it is a vector.
    width: Option<usize>,
}

impl LabelSpec {
    /// A [`Label::Index`].
    pub fn index(name: &'static str) -> Self {
        Self { name, is_score: false, per_token: false, width: None }
    }

    /// A [`Label::Score`].
    pub fn score(name: &'static str) -> Self {
        Self { is_score: true, ..Self::index(name) }
    }

    /// A [`Label::Scores`] of this `width`. The loss gets a matrix, with a row for each slot or for each token.
    pub fn scores(name: &'static str, width: usize) -> Self {
        Self { width: Some(width), ..Self::score(name) }
    }

    /// Makes it a label for each token: [`Label::TokenIndices`], [`Label::TokenScores`] or [`Label::Scores`].
    #[must_use]
    pub fn per_token(self) -> Self {
        Self { per_token: true, ..self }
    }

    /// The type of its input to a launch.
    pub(super) fn tensor_type(self, shape: PackedShape) -> TensorType {
        let dtype = if self.is_score { DType::F32 } else { DType::I32 };
        let rows = if self.per_token { shape.tokens() } else { shape.slots() };
        TensorType::new(dtype, Vec::from_iter([rows].into_iter().chain(self.width)))
    }

    /// The bytes that it has for each slot, or for each token.
    pub(super) fn row_bytes(self) -> usize {
        self.width.unwrap_or(1) * size_of::<f32>()
    }

    /// The label that is 0 throughout, for a sequence of so many `tokens`.
    pub(super) fn zeros(self, tokens: usize) -> Label {
        let rows = if self.per_token { tokens } else { 1 };
        match (self.width, self.is_score, self.per_token) {
            (Some(width), ..) => Label::Scores(vec![0.0; rows * width]),
            (None, false, false) => Label::Index(0),
            (None, true, false) => Label::Score(0.0),
            (None, false, true) => Label::TokenIndices(vec![0; rows]),
            (None, true, true) => Label::TokenScores(vec![0.0; rows]),
        }
    }
}

impl fmt::Display for LabelSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = if self.is_score { "f32" } else { "i32" };
        let length = if self.per_token { ", seq_length" } else { "" };
        let width = self.width.map_or(String::new(), |width| format!(", {width}"));
        write!(f, "{}: {dtype} [batch{length}{width}]", self.name)
    }
}

impl Label {
    pub(super) fn fits(&self, spec: LabelSpec, token_count: usize) -> bool {
        if let Some(width) = spec.width {
            let count = width * if spec.per_token { token_count } else { 1 };
            return matches!(self, Self::Scores(all) if all.len() == count && all.iter().all(|it| it.is_finite()));
        }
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
            Self::TokenScores(scores) | Self::Scores(scores) => bytemuck::cast_slice(scores),
        }
    }
}
