//! Training examples, and their way into a launch's inputs.

use diptych_artifact::{DataType, TensorSpec};
use diptych_graph::{Array, DType, PackedShape, Packing, TensorType};
use diptych_ops::TokenBatch;

use super::Task;
use crate::Error;

/// One unpadded sequence and its labels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Example {
    /// The ids, special tokens included.
    pub word_ids: Vec<i32>,
    /// The segment of each token.
    pub type_ids: Vec<i32>,
    /// The labels, in the order of the reader's declaration.
    pub labels: Vec<Label>,
}

impl Example {
    /// An example of these tokens and labels.
    pub fn new(word_ids: Vec<i32>, type_ids: Vec<i32>, labels: Vec<Label>) -> Self {
        Self { word_ids, type_ids, labels }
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

impl Label {
    fn fits(&self, spec: &TensorSpec, token_count: usize) -> bool {
        match (self, spec.dtype, is_per_token(spec)) {
            (Self::Index(_), DataType::I32, false) => true,
            (Self::Score(score), DataType::F32, false) => score.is_finite(),
            (Self::TokenIndices(indices), DataType::I32, true) => indices.len() == token_count,
            (Self::TokenScores(scores), DataType::F32, true) => {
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

/// The examples' tokens, checked here because a device reads past a table without a word.
pub(super) fn checked_tokens(
    task: &Task,
    examples: &[Example],
    row_length: usize,
) -> Result<TokenBatch, Error> {
    let config = task.network.config();
    let mut batch = TokenBatch::default();
    for (index, example) in examples.iter().enumerate() {
        check(task, example, row_length)
            .map_err(|problem| Error::InvalidExample { index, problem })?;
        let ids = example.word_ids.iter().zip(&example.type_ids);
        batch.push(
            ids.zip(config.first_position as i32..)
                .map(|((&word, &kind), position)| (word, kind, position)),
        );
    }
    Ok(batch)
}

fn check(task: &Task, example: &Example, row_length: usize) -> Result<(), String> {
    let (config, length) = (task.network.config(), example.word_ids.len());
    if !(1..=row_length).contains(&length) {
        return Err(format!("has {length} tokens, not 1 to {row_length}"));
    }
    if example.type_ids.len() != length {
        return Err(format!("has {} type ids for {length} tokens", example.type_ids.len()));
    }
    for (kind, ids, rows) in [
        ("word", &example.word_ids, config.vocab_size),
        ("type", &example.type_ids, config.type_vocab_size),
    ] {
        if let Some(id) =
            ids.iter().find(|&&id| rows > 0 && !usize::try_from(id).is_ok_and(|id| id < rows))
        {
            return Err(format!("has the {kind} id {id}, and the table has {rows} rows"));
        }
    }
    if example.labels.len() != task.labels.len() {
        return Err(format!(
            "has {} labels, and its reader declares {}",
            example.labels.len(),
            task.labels.len()
        ));
    }
    if let Some((label, spec)) =
        example.labels.iter().zip(&task.labels).find(|(label, spec)| !label.fits(spec, length))
    {
        return Err(format!("has the label {label:?} for {spec}"));
    }
    task.objective.check(example)
}

fn is_per_token(label: &TensorSpec) -> bool {
    label.shape.len() == 2
}

/// The type of a label's input to a launch.
pub(super) fn label_type(label: &TensorSpec, shape: PackedShape) -> TensorType {
    let dtype = if label.dtype == DataType::F32 { DType::F32 } else { DType::I32 };
    TensorType::new(dtype, [if is_per_token(label) { shape.tokens() } else { shape.slots() }])
}

/// Each label of checked examples, laid out as their tokens are, with zeros elsewhere.
pub(super) fn packed_labels(
    task: &Task,
    examples: &[Example],
    packing: &Packing<'_>,
) -> Vec<Array> {
    let pack = |(column, spec): (usize, &TensorSpec)| {
        let mut array =
            Array::zeros(&label_type(spec, packing.shape())).expect("labels are i32 or f32");
        for place in packing.places() {
            let start = if is_per_token(spec) { place.tokens.start } else { place.slot };
            let bytes = examples[place.sequence].labels[column].bytes();
            array.bytes_mut()[start * size_of::<i32>()..][..bytes.len()].copy_from_slice(bytes);
        }
        array
    };
    task.labels.iter().enumerate().map(pack).collect()
}
