//! The shapes in which bodies give their texts, and how they ask for truncation.

use diptych_preprocessor::{PackedRow, Preprocessor, config_of, prompted, truncating_left};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::call::Call;
use crate::refusal::{Refusal, Result};

/// A text, or a list of texts.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub(super) enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Texts {
    pub fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::Many(texts) => texts,
        }
    }
}

/// A text, a row of token ids, or a list of either. A row of ids gets no special tokens and no prompt.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, a list of strings, or lists of token ids")]
pub(super) enum Sequences {
    Text(String),
    Many(Vec<Sequence>),
    Ids(Vec<i32>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Sequence {
    Text(String),
    Ids(Vec<i32>),
}

impl Sequences {
    pub fn into_vec(self) -> Vec<Sequence> {
        match self {
            Self::Text(text) => vec![Sequence::Text(text)],
            Self::Ids(ids) => vec![Sequence::Ids(ids)],
            Self::Many(sequences) => sequences,
        }
    }
}

/// `"a"` and `["a"]` are one text, `["a", "b"]` is one pair, and `[["a"], ["b", "c"]]` is a batch of a text and a pair.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = r#"expected "a text", ["a", "pair"], or [["a"], ["batch", "of either"]]"#
)]
pub(super) enum Segments {
    Text(String),
    One(#[schemars(length(min = 1, max = 2))] Vec<String>),
    Batch(#[schemars(inner(length(min = 1, max = 2)))] Vec<Vec<String>>),
}

impl Segments {
    pub fn is_batch(&self) -> bool {
        matches!(self, Self::Batch(_))
    }

    /// The one or two texts of each of the request's `inputs`, once they are checked.
    pub fn checked(self, call: &Call<'_>) -> Result<Vec<Vec<String>>> {
        let inputs = match self {
            Self::Text(text) => vec![vec![text]],
            Self::One(segments) if segments.is_empty() => Vec::new(),
            Self::One(segments) => vec![segments],
            Self::Batch(inputs) => inputs,
        };
        call.check_inputs("inputs", inputs.len())?;
        for (index, segments) in inputs.iter().enumerate() {
            if segments.len() > 2 {
                return Err(Refusal::invalid(
                    format_args!(
                        "a list of {} strings is neither a text nor a pair",
                        segments.len()
                    ),
                    r#"give a batch as a list of lists, as in [["a"], ["b"], ["c"]]"#,
                ));
            }
            call.check_text(&segments.concat(), || format!("inputs[{index}]"))?;
        }
        Ok(inputs)
    }
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
pub(super) struct Truncation {
    /// Whether an input that is too long is cut, and not refused. The default is the server's setting.
    pub truncate: Option<bool>,
    /// The end from which tokens are cut. The default is the model's own, which is nearly always `right`.
    truncation_direction: Option<Direction>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum Direction {
    #[serde(rename = "left")]
    Left,
    #[serde(rename = "right")]
    Right,
    #[serde(rename = "Left")]
    CapitalLeft,
    #[serde(rename = "Right")]
    CapitalRight,
}

/// Makes rows of at most one length, which are cut as a request asks.
pub(super) struct Packer<'a> {
    call: &'a Call<'a>,
    preprocessor: Preprocessor,
    length: usize,
    truncate: Option<bool>,
}

impl<'a> Packer<'a> {
    pub fn new(
        call: &'a Call<'a>,
        preprocessor: &Preprocessor,
        length: usize,
        how: Truncation,
    ) -> Self {
        let preprocessor = match how.truncation_direction {
            Some(Direction::Left | Direction::CapitalLeft) => truncating_left(preprocessor, true),
            Some(Direction::Right | Direction::CapitalRight) => {
                truncating_left(preprocessor, false)
            }
            None => preprocessor.clone(),
        };
        Self { call, preprocessor, length, truncate: how.truncate }
    }

    /// The row of a text or a pair, with the preprocessor's prompt before it. `place` names it in a refusal.
    pub fn row(
        &self,
        segments: &[impl AsRef<str>],
        place: impl FnOnce() -> String,
    ) -> Result<PackedRow> {
        let texts = segments.iter().enumerate().map(|(index, text)| match index {
            0 => prompted(&self.preprocessor, text.as_ref()),
            _ => text.as_ref().into(),
        });
        let tokens = self.preprocessor.tokenize(&Vec::from_iter(texts))?;
        self.row_of_ids(&Vec::from_iter(tokens.iter().map(|text| text.ids())), place)
    }

    /// [`Self::row`] for segments that are already tokenized.
    pub fn row_of_ids(
        &self,
        segments: &[&[i32]],
        place: impl FnOnce() -> String,
    ) -> Result<PackedRow> {
        self.call.pack(&self.preprocessor, segments, self.length, self.truncate, place)
    }

    /// As many of `ids` as `length` allows, with no special tokens added.
    pub fn cut<'i>(
        &self,
        ids: &'i [i32],
        length: usize,
        place: impl FnOnce() -> String,
    ) -> Result<&'i [i32]> {
        if ids.len() <= length {
            return Ok(ids);
        }
        self.call.truncate(self.truncate, place, ids.len(), length)?;
        Ok(if config_of(&self.preprocessor).truncates_left {
            &ids[ids.len() - length..]
        } else {
            &ids[..length]
        })
    }
}
