//! Training examples, and their way into a launch's inputs.

use std::fmt;

use diptych_encoder::{BackboneSpec, tokens};
use diptych_graph::{Array, DType, PackedShape, Packing, TensorType};
use diptych_ops::TokenBatch;
use diptych_preprocessor::EncoderInputs;

use super::Assembly;
use super::assembly::TrainedHead;
use crate::Error;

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

    fn sequences(&self) -> impl Iterator<Item = (&Vec<i32>, &Vec<i32>)> {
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
    per_token: bool,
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

    /// The same for each token: [`Label::TokenIndices`] or [`Label::TokenScores`].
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
    fn fits(&self, spec: LabelSpec, token_count: usize) -> bool {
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

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Index(index) => bytemuck::bytes_of(index),
            Self::Score(score) => bytemuck::bytes_of(score),
            Self::TokenIndices(indices) => bytemuck::cast_slice(indices),
            Self::TokenScores(scores) => bytemuck::cast_slice(scores),
        }
    }
}

impl Assembly {
    /// The examples' tokens, checked here because a device reads past a table without a word.
    pub(super) fn checked_tokens(
        &self,
        head: usize,
        examples: &[Example],
    ) -> Result<TokenBatch, Error> {
        let mut batch = TokenBatch::default();
        for (index, example) in examples.iter().enumerate() {
            self.check_example(head, example)
                .map_err(|problem| Error::InvalidExample { index, problem })?;
            for (word_ids, type_ids) in example.sequences() {
                tokens::push_row(&self.backbone.spec, &mut batch, word_ids, type_ids);
            }
        }
        Ok(batch)
    }

    /// What keeps `head` from training on the example.
    pub(crate) fn check_example(&self, head: usize, example: &Example) -> Result<(), String> {
        let head = &self.heads[head];
        for (word_ids, type_ids) in example.sequences() {
            check_ids(&self.backbone.spec, head.max_seq_length, word_ids, type_ids)?;
        }
        let count = example.sequences().count();
        if count != head.sequences {
            return Err(format!("has {count} sequences, and the head takes {}", head.sequences));
        }
        if example.labels.len() != head.labels.len() {
            let needed = Vec::from_iter(head.labels.iter().map(LabelSpec::to_string)).join("; ");
            return Err(format!(
                "has {} labels, and the head needs {needed}",
                example.labels.len()
            ));
        }
        let mut labels = example.labels.iter().zip(&head.labels);
        if let Some((label, spec)) =
            labels.find(|&(label, &spec)| !label.fits(spec, example.word_ids.len()))
        {
            return Err(format!("has the label {label:?}, and the head needs {spec}"));
        }
        head.objective.check(example)
    }
}

fn check_ids(
    backbone: &BackboneSpec,
    longest: usize,
    word_ids: &[i32],
    type_ids: &[i32],
) -> Result<(), String> {
    let length = word_ids.len();
    if !(1..=longest).contains(&length) {
        return Err(format!("has {length} tokens, not 1 to {longest}"));
    }
    if type_ids.len() != length {
        return Err(format!("has {} type ids for {length} tokens", type_ids.len()));
    }
    for (kind, ids, rows) in
        [("word", word_ids, backbone.word_table.rows), ("type", type_ids, backbone.type_count)]
    {
        if let Some(id) =
            ids.iter().find(|&&id| rows > 0 && !usize::try_from(id).is_ok_and(|id| id < rows))
        {
            return Err(format!("has the {kind} id {id}, and the table has {rows} rows"));
        }
    }
    Ok(())
}

impl TrainedHead {
    /// Each slot's `share` of the loss, then each label: laid out as the tokens are, with zeros elsewhere.
    pub(super) fn packed_labels(
        &self,
        examples: &[Example],
        packing: &Packing<'_>,
        share: f32,
    ) -> Vec<Array> {
        let places = || {
            packing.places().iter().filter(|place| place.sequence.is_multiple_of(self.sequences))
        };
        let mut shares = vec![0.0; packing.shape().slots()];
        places().for_each(|place| shares[place.slot] = share);
        let pack = |(column, spec): (usize, &LabelSpec)| {
            let mut array =
                Array::zeros(&spec.tensor_type(packing.shape())).expect("labels are i32 or f32");
            for place in places() {
                let start = if spec.per_token { place.tokens.start } else { place.slot };
                let bytes = examples[place.sequence / self.sequences].labels[column].bytes();
                array.bytes_mut()[start * size_of::<i32>()..][..bytes.len()].copy_from_slice(bytes);
            }
            array
        };
        [Array::f32([shares.len()], shares)]
            .into_iter()
            .chain(self.labels.iter().enumerate().map(pack))
            .collect()
    }
}
