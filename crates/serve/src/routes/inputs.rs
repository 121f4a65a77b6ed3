//! The shapes in which bodies give their texts, and how they ask for truncation.

use diptych_preprocessor::{
    PackedRow, Preprocessor, config_of, pack_row, prompted, truncating_left,
};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::one_or_many::OneOrMany;
use crate::call::Call;
use crate::refusal::{Refusal, Result};

/// A text, a row of token ids, or a list of either. A row of ids gets no special tokens and no prompt.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Sequences(OneOrMany<Item>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, a token id or a list of token ids")]
enum Item {
    Sequence(Sequence),
    Id(i32),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Sequence {
    Text(String),
    Ids(Vec<i32>),
}

impl Sequences {
    /// `field` is the one that held them.
    pub fn into_vec(self, field: &str) -> Result<Vec<Sequence>> {
        let (mut sequences, mut ids) = (Vec::new(), Vec::new());
        for (index, item) in self.0.into_vec().into_iter().enumerate() {
            match item {
                Item::Sequence(sequence) if ids.is_empty() => sequences.push(sequence),
                Item::Id(id) if sequences.is_empty() => ids.push(id),
                _ => {
                    let problem = format_args!(
                        "`{field}` mixes numbers with texts or lists, from `{field}[{index}]` on"
                    );
                    return Err(Refusal::invalid(problem, "put every text in quotes"));
                }
            }
        }
        Ok(if ids.is_empty() { sequences } else { vec![Sequence::Ids(ids)] })
    }
}

/// `"a"` and `["a"]` are one text, `["a", "b"]` is one pair, and `[["a"], ["b", "c"]]` is a batch of a text and a pair.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Segments(OneOrMany<OneOrMany<String>>);

impl Segments {
    pub fn is_batch(&self) -> bool {
        matches!(&self.0, OneOrMany::Many(items) if items.iter().any(|it| matches!(it, OneOrMany::Many(_))))
    }

    /// The one or two texts of each of the request's `inputs`, once they are checked.
    pub fn checked(self, call: &Call<'_>) -> Result<Vec<Vec<String>>> {
        let is_batch = self.is_batch();
        let items = self.0.into_vec().into_iter().map(OneOrMany::into_vec);
        let inputs = if is_batch { items.collect() } else { vec![Vec::from_iter(items.flatten())] };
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
            call.check_text(&segments.concat(), || {
                if is_batch { format!("inputs[{index}]") } else { "inputs".into() }
            })?;
        }
        Ok(inputs)
    }
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
pub(crate) struct Truncation {
    /// Whether an input that is too long is cut, and not refused. The default is the server's setting.
    #[serde(default, deserialize_with = "truncate")]
    pub truncate: Option<bool>,
    /// The end from which tokens are cut. The default is the model's own, which is nearly always `right`.
    pub truncation_direction: Option<Direction>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(crate) enum Direction {
    #[serde(rename = "left")]
    Left,
    #[serde(rename = "right")]
    Right,
    #[serde(rename = "Left")]
    CapitalLeft,
    #[serde(rename = "Right")]
    CapitalRight,
}

/// serde does not name a field of a flattened struct in its errors.
fn truncate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    Option::deserialize(deserializer)
        .map_err(|_| D::Error::custom("`truncate` must be true or false"))
}

impl Truncation {
    /// Whether tokens are to be cut from the left, if the request says.
    pub fn is_left(self) -> Option<bool> {
        self.truncation_direction.map(|it| matches!(it, Direction::Left | Direction::CapitalLeft))
    }
}

/// Makes rows of at most one length, which are cut as a request asks.
pub(crate) struct Packer<'a> {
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
        let is_left = how.is_left().unwrap_or(config_of(preprocessor).truncates_left);
        let preprocessor = truncating_left(preprocessor, is_left);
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
        let (row, dropped) = pack_row(&self.preprocessor, segments, self.length)?;
        if dropped > 0 {
            self.call.truncate(self.truncate, place, self.length + dropped, self.length)?;
        }
        Ok(row)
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
        Ok(self.kept(ids, length))
    }

    /// The `count` of `ids` that a cut keeps.
    pub fn kept<'i>(&self, ids: &'i [i32], count: usize) -> &'i [i32] {
        if config_of(&self.preprocessor).truncates_left {
            &ids[ids.len() - count..]
        } else {
            &ids[..count]
        }
    }
}
