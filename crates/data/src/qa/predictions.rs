//! Files of results by question id.

use std::collections::HashMap;

use crate::error::Result;
use crate::input::Input;
use crate::record::{Source, Value};

/// The predicted answer for each question id, as in `predictions.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PredictedTexts(HashMap<String, Option<String>>);

impl PredictedTexts {
    /// Reads an object from id to answer, or records (a list, or JSON Lines) with `id` and
    /// `prediction_text`. A null answer means "no answer".
    pub fn read(input: impl Into<Input>) -> Result<Self> {
        let names = &["prediction_text", "prediction", "answer"];
        let text = |value: &Value<'_>| (!value.is_null()).then(|| value.text()).transpose();
        read_by_id(input.into(), names, text).map(Self)
    }

    /// Sets a question's answer, or with `None` says that it has none.
    pub fn insert(&mut self, id: impl Into<String>, answer: Option<&str>) {
        self.0.insert(id.into(), answer.map(str::to_owned));
    }

    /// A question's prediction, if there is one; the inner `None` is "no answer".
    pub fn get(&self, id: &str) -> Option<Option<&str>> {
        self.0.get(id).map(Option::as_deref)
    }

    /// The ids that have a prediction, in no order.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

/// For each question id, the no-answer score less the best span's, as in `null_odds.json`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NullOdds(HashMap<String, f64>);

impl NullOdds {
    /// Reads an object from id to number, or records with `id` and `no_answer_probability`.
    pub fn read(input: impl Into<Input>) -> Result<Self> {
        let names = &["no_answer_probability", "null_odds"];
        read_by_id(input.into(), names, |value| value.number()).map(Self)
    }

    /// Sets a question's odds.
    pub fn insert(&mut self, id: impl Into<String>, odds: f64) {
        self.0.insert(id.into(), odds);
    }

    /// A question's odds.
    pub fn get(&self, id: &str) -> Option<f64> {
        self.0.get(id).copied()
    }
}

fn read_by_id<T>(
    input: Input,
    names: &[&'static str],
    convert: impl Fn(&Value<'_>) -> Result<T>,
) -> Result<HashMap<String, T>> {
    let file = input.name().to_owned();
    let text = input.read_to_string()?;
    let mut entries = Vec::new();
    for value in (Source { file: &file, text: &text, first_line: 1 }).json_values() {
        let value = value?;
        let in_list = value.is_list();
        for item in value.one_or_many()? {
            let record = item.record()?;
            let name = names.iter().find(|name| record.has(name));
            if !in_list && (name.is_none() || !record.has("id")) {
                for (id, value) in item.entries()? {
                    entries.push((id, convert(&value)?));
                }
                continue;
            }
            let value = record.require(&[name.unwrap_or(&names[0])])?;
            entries.push((record.require(&["id"])?.text()?, convert(&value)?));
        }
    }
    super::check_unique(&file, entries.iter().map(|(id, _)| id.as_str()))?;
    Ok(entries.into_iter().collect())
}
