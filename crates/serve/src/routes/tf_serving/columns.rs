//! A request's inputs, which come by rows or by columns, as one checked batch.

use base64::prelude::{BASE64_STANDARD, Engine};
use diptych_preprocessor::EncoderInputs;
use ndarray::Array2;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::call::Call;
use crate::refusal::{Refusal, Result};

pub(super) const ID_INPUTS: [&str; 3] = ["input_word_ids", "input_mask", "input_type_ids"];
pub(super) const MASKED_POSITIONS: &str = "masked_lm_positions";

/// A string, or its UTF-8 bytes in base64.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Text {
    Plain(String),
    Encoded { b64: String },
}

/// `sentences`, with `sentences_b` for pairs, or else BERT's three inputs. A masked LM also takes `masked_lm_positions`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Features<S, I> {
    sentences: Option<S>,
    sentences_b: Option<S>,
    input_word_ids: Option<I>,
    input_mask: Option<I>,
    input_type_ids: Option<I>,
    masked_lm_positions: Option<I>,
}

pub(super) type Columns = Features<Vec<Text>, Vec<Vec<i32>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[serde(
    expecting = "expected a string, an object with the strings `sentences` and perhaps `sentences_b`, \
    or an object with the lists `input_word_ids`, `input_mask` and `input_type_ids`"
)]
pub(super) enum Instance {
    Text(Text),
    Named(Features<Text, Vec<i32>>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[serde(
    expecting = "expected a list of strings, an object with the lists of strings `sentences` and perhaps \
    `sentences_b`, or an object with the matrices `input_word_ids`, `input_mask` and `input_type_ids`"
)]
pub(super) enum Inputs {
    Texts(Vec<Text>),
    Named(Columns),
}

pub(super) struct Batch {
    pub rows: BatchRows,
    pub masked_positions: Option<Array2<i32>>,
}

pub(super) enum BatchRows {
    /// The one or two texts of each row.
    Strings(Vec<Vec<String>>),
    Ids(Box<EncoderInputs>),
}

impl Batch {
    pub fn len(&self) -> usize {
        match &self.rows {
            BatchRows::Strings(rows) => rows.len(),
            BatchRows::Ids(inputs) => inputs.input_mask().nrows(),
        }
    }
}

impl<S, I> Features<S, I> {
    fn of_sentences(sentences: Option<S>) -> Self {
        let (sentences_b, masked_lm_positions) = (None, None);
        Self {
            sentences,
            sentences_b,
            input_word_ids: None,
            input_mask: None,
            input_type_ids: None,
            masked_lm_positions,
        }
    }
}

impl Columns {
    pub fn of_inputs(inputs: Inputs) -> Self {
        match inputs {
            Inputs::Texts(texts) => Self::of_sentences(Some(texts)),
            Inputs::Named(columns) => columns,
        }
    }

    pub fn of_instances(instances: Vec<Instance>) -> Result<Self> {
        let mut all = Self::of_sentences(instances.is_empty().then(Vec::new));
        for (index, instance) in instances.into_iter().enumerate() {
            let row = match instance {
                Instance::Text(text) => Features::of_sentences(Some(text)),
                Instance::Named(row) => row,
            };
            append(&mut all.sentences, row.sentences, index)?;
            append(&mut all.sentences_b, row.sentences_b, index)?;
            append(&mut all.input_word_ids, row.input_word_ids, index)?;
            append(&mut all.input_mask, row.input_mask, index)?;
            append(&mut all.input_type_ids, row.input_type_ids, index)?;
            append(&mut all.masked_lm_positions, row.masked_lm_positions, index)?;
        }
        Ok(all)
    }

    /// `field` is the one in which the request gave them.
    pub fn into_batch(self, call: &Call<'_>, field: &str) -> Result<Batch> {
        let ids = [self.input_word_ids, self.input_mask, self.input_type_ids];
        let rows = match (self.sentences, self.sentences_b, ids) {
            (Some(firsts), seconds, [None, None, None]) => {
                call.check_inputs(field, firsts.len())?;
                let mut rows = vec![Vec::new(); firsts.len()];
                for column in [firsts].into_iter().chain(seconds) {
                    same_rows("sentences_b", column.len(), rows.len())?;
                    for (row, text) in rows.iter_mut().zip(column) {
                        row.push(text.decoded().inspect(|text| call.count_text(text))?);
                    }
                }
                BatchRows::Strings(rows)
            }
            (None, None, [Some(word_ids), Some(mask), Some(type_ids)]) => {
                call.check_inputs(field, word_ids.len())?;
                let [words, masks, types] = ID_INPUTS;
                let (word_ids, mask) = (matrix(words, word_ids)?, matrix(masks, mask)?);
                let inputs = EncoderInputs::from_raw_ids(word_ids, mask, matrix(types, type_ids)?)?;
                BatchRows::Ids(inputs.into())
            }
            _ => {
                return Err(Refusal::invalid(
                    format_args!("`{field}` does not have a whole set of inputs, or mixes two"),
                    "give `sentences`, or all of `input_word_ids`, `input_mask` and `input_type_ids`",
                ));
            }
        };
        let masked_positions =
            self.masked_lm_positions.map(|it| matrix(MASKED_POSITIONS, it)).transpose()?;
        let batch = Batch { rows, masked_positions };
        let mut positions = batch.masked_positions.iter();
        positions.try_for_each(|positions| {
            same_rows(MASKED_POSITIONS, positions.nrows(), batch.len())
        })?;
        Ok(batch)
    }
}

impl Text {
    fn decoded(self) -> Result<String> {
        match self {
            Self::Plain(text) => Ok(text),
            Self::Encoded { b64 } => {
                let text = BASE64_STANDARD
                    .decode(b64)
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok());
                text.ok_or_else(|| {
                    Refusal::invalid(
                        "a `b64` string is not UTF-8 text in base64",
                        "send the text itself",
                    )
                })
            }
        }
    }
}

/// Adds the `value` of the instance at this `index` to a column, which must then have a value of every instance or none.
fn append<T>(column: &mut Option<Vec<T>>, value: Option<T>, index: usize) -> Result<()> {
    match (&mut *column, value) {
        (Some(column), Some(value)) => column.push(value),
        (None, Some(value)) if index == 0 => *column = Some(vec![value]),
        (None, None) => {}
        _ => {
            let problem =
                format_args!("`instances[{index}]` has other inputs than the first instance");
            return Err(Refusal::invalid(problem, "give every instance the same ones"));
        }
    }
    Ok(())
}

fn same_rows(name: &str, found: usize, expected: usize) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    let problem = format_args!("`{name}` has {found} rows, and the other inputs have {expected}");
    Err(Refusal::invalid(problem, "give every input the same batch size"))
}

fn matrix(name: &str, rows: Vec<Vec<i32>>) -> Result<Array2<i32>> {
    let width = rows.first().map_or(0, Vec::len);
    if let Some(index) = rows.iter().position(|row| row.len() != width) {
        let problem = format_args!(
            "row {index} of `{name}` has {} numbers, and row 0 has {width}",
            rows[index].len()
        );
        return Err(Refusal::invalid(problem, "pad every row to one length"));
    }
    Ok(Array2::from_shape_fn((rows.len(), width), |(row, column)| rows[row][column]))
}
