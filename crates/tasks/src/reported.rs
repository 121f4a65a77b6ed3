//! A file with a prediction for each record, which any program may have written.

use std::collections::HashMap;

use diptych_data::{DataSource, ReadOptions, read_objects};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

const KEYS: [&str; 3] = ["label", "labels", "tags"];
const REMEDY: &str = "give one prediction for each record of the labelled file";

type Fields = Map<String, Value>;

/// The predictions, each with its line. There is at least one.
pub(crate) struct Reported {
    name: String,
    records: Vec<(usize, Fields)>,
}

/// A class, a tag or a number as text.
pub(crate) fn spelling(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Reported {
    /// Reads the file, unless its first record has no label, as one of answers does not.
    pub fn read(source: &DataSource, reading: &ReadOptions) -> Result<Option<Self>> {
        let open =
            |reading: &ReadOptions| read_objects(source.input().options(reading), &KEYS, "`label`");
        let first =
            open(&reading.clone().skip_invalid(false)).ok().and_then(|mut all| all.next()?.ok());
        if !first.is_some_and(|(_, fields)| KEYS.iter().any(|key| fields.contains_key(*key))) {
            return Ok(None);
        }
        let (name, records) =
            (source.input().name().to_owned(), open(reading)?.collect::<Result<_, _>>()?);
        Ok(Some(Self { name, records }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn first(&self) -> &Fields {
        &self.records[0].1
    }

    pub fn all(&self) -> impl Iterator<Item = &Fields> {
        self.records.iter().map(|(_, fields)| fields)
    }

    /// Whether each is a tag for each word.
    pub fn has_tags(&self) -> bool {
        ["tags", "label"].iter().any(|key| self.first().get(*key).is_some_and(Value::is_array))
    }

    /// The prediction, with its line, for each of the `records` of the file `gold`. Each has its index, any id, and its line.
    pub fn aligned(
        &self,
        gold: &str,
        records: &[(usize, Option<&str>, usize)],
    ) -> Result<Vec<(usize, &Fields)>> {
        let is_indexed = self.all().all(|fields| fields.get("index").is_some_and(Value::is_u64));
        if !is_indexed && self.records.len() != records.len() {
            let problem = format!(
                "it has {} predictions, and {gold} has {} records",
                self.records.len(),
                records.len()
            );
            return Err(Error::file(&self.name, problem, REMEDY));
        }
        let mut by_index = HashMap::new();
        for (place, (line, fields)) in self.records.iter().enumerate() {
            let index = if is_indexed {
                fields["index"].as_u64().unwrap_or_default() as usize
            } else {
                records[place].0
            };
            if by_index.insert(index, (*line, fields)).is_some() {
                return Err(Error::record(
                    &self.name,
                    *line,
                    format!("the index {index} occurs twice"),
                    REMEDY,
                ));
            }
        }
        let of_record = |&(index, id, line): &(usize, Option<&str>, usize)| {
            let missing = || {
                Error::record(
                    gold,
                    line,
                    format!("{} has no prediction for the record", self.name),
                    REMEDY,
                )
            };
            let (own_line, fields) = by_index.remove(&index).ok_or_else(missing)?;
            match fields.get("id").and_then(spelling).zip(id) {
                Some((own, id)) if own != id => {
                    let problem =
                        format!("the id is {own:?}, and that on line {line} of {gold} is {id:?}");
                    Err(Error::record(
                        &self.name,
                        own_line,
                        problem,
                        "keep the predictions in the order of their records",
                    ))
                }
                _ => Ok((own_line, fields)),
            }
        };
        let aligned = records.iter().map(of_record).collect::<Result<_>>()?;
        if !by_index.is_empty() {
            log::warn!("{}: {} predictions are for no record of {gold}", self.name, by_index.len());
        }
        Ok(aligned)
    }
}
