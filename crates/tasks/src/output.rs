//! `predictions.jsonl` and `metrics.json`, which appear whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};

use diptych_artifact::results::{self, RECORDS};
use diptych_artifact::{AtomicFile, Error as FileError};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::metrics::Scores;

pub(crate) struct PredictionFile {
    path: PathBuf,
    file: AtomicFile,
}

impl PredictionFile {
    /// Starts the predictions for the file called `input`, making `dir` if need be.
    pub fn create(dir: &Path, input: &str) -> Result<Self> {
        if results::holds(dir, input.as_ref()) {
            return Err(Error::OutputIsInput { path: input.into() });
        }
        let path = dir.join(RECORDS);
        Ok(Self { file: AtomicFile::create(&path)?, path })
    }

    /// Writes a record's index and id, then `fields`.
    pub fn push(&mut self, index: usize, id: Option<&str>, fields: Value) -> Result<()> {
        let mut line = json!({"index": index});
        let members = id.map(|id| ("id".to_owned(), id.into())).into_iter();
        if let (Value::Object(line), Value::Object(fields)) = (&mut line, fields) {
            line.extend(members.chain(fields));
        }
        Ok(writeln!(self.file, "{line}").map_err(FileError::io("write", &self.path))?)
    }

    /// Publishes the files. With no `scores`, those of the predictions that these replace are removed.
    pub fn finish(mut self, scores: Option<&Scores>) -> Result<()> {
        self.file.flush().map_err(FileError::io("write", &self.path))?;
        results::replace_metrics(&self.path, scores.map(|scores| format!("{:#}", json!(scores))))?;
        Ok(self.file.commit()?)
    }
}

/// The JSON number with the fewest digits that give `value` back.
pub(crate) fn number(value: f32) -> Value {
    diptych_artifact::config_value(&value).unwrap_or_default()
}
