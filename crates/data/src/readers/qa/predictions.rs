//! Files of results by question id.

use std::collections::HashMap;

use super::dataset::find_repeats;
use crate::error::{Error, Place, Problem, Result};
use crate::input::Input;
use crate::records::field::FieldValue;
use crate::records::json::JsonFile;
use crate::records::record::Record;

/// The predicted answer for each question id, as in `predictions.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PredictedTexts(HashMap<String, Option<String>>);

impl PredictedTexts {
    /// Reads an object from id to answer, or records (a list, or JSON Lines) with `id` and
    /// `prediction_text`. A null answer means "no answer".
    pub fn read(input: impl Into<Input>) -> Result<Self> {
        let names = &["prediction_text", "prediction", "answer"];
        let text = |value: &FieldValue<'_>| (!value.is_null()).then(|| value.text()).transpose();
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
    convert: impl Fn(&FieldValue<'_>) -> Result<T>,
) -> Result<HashMap<String, T>> {
    let (file, skipped) = (input.name().to_owned(), input.skipped());
    let (mut json, mut entries) = (JsonFile::open(input.into_lines()?)?, Vec::new());
    let mut add = |entry: Result<(String, T)>| {
        skipped.skip_if_allowed(entry.map_err(Error::in_record)).map(|entry| entries.extend(entry))
    };
    let mut read = |value: FieldValue<'_>| {
        let is_record = |value: &FieldValue<'_>| {
            Record::object(value)
                .map_or(true, |record| record.has("id") && record.first_of(names).is_some())
        };
        if !is_record(&value) {
            return value
                .entries()?
                .try_for_each(|(id, value)| add(convert(&value).map(|value| (id, value))));
        }
        value.one_or_many()?.try_for_each(|item| {
            add(Record::object(&item).and_then(|record| {
                let value = record.require(&[record.first_of(names).unwrap_or(names[0])])?;
                Ok((record.require(&["id"])?.text()?, convert(&value)?))
            }))
        })
    };
    while skipped.skip_if_allowed(json.read(&mut read))? != Some(false) {}
    // Nothing tells which of two predictions is meant, so neither is skipped.
    let repeats = find_repeats(entries.iter().map(|(id, _)| id.as_str()));
    if let Some(&first) = repeats.first() {
        let problem =
            Problem::RepeatedId { id: entries.swap_remove(first).0, repeats: repeats.len() };
        return Err(Place::file(&file).error(problem));
    }
    skipped.conclude(entries.len())?;
    Ok(entries.into_iter().collect())
}
