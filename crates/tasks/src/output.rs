//! `predictions.jsonl` and `metrics.json`, which appear whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};

use diptych_artifact::{AtomicFile, Error as FileError};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::metrics::Scores;

const PREDICTIONS: &str = "predictions.jsonl";
const METRICS: &str = "metrics.json";

pub(crate) struct PredictionFile {
    dir: PathBuf,
    file: AtomicFile,
}

impl PredictionFile {
    /// Starts the predictions for the file called `input`, making `dir` if need be.
    pub fn create(dir: &Path, input: &str) -> Result<Self> {
        let real = |path: PathBuf| path.canonicalize().ok();
        if real(input.into()).is_some_and(|input| {
            [PREDICTIONS, METRICS].iter().any(|name| real(dir.join(name)).as_ref() == Some(&input))
        }) {
            return Err(Error::OutputIsInput { path: input.into() });
        }
        Ok(Self { dir: dir.to_owned(), file: AtomicFile::create(dir.join(PREDICTIONS))? })
    }

    /// Writes a record's index and id, then `fields`.
    pub fn push(&mut self, index: usize, id: Option<&str>, fields: Value) -> Result<()> {
        let mut line = json!({"index": index});
        let members = id.map(|id| ("id".to_owned(), id.into())).into_iter();
        if let (Value::Object(line), Value::Object(fields)) = (&mut line, fields) {
            line.extend(members.chain(fields));
        }
        Ok(writeln!(self.file, "{line}")
            .map_err(FileError::io("write", &self.dir.join(PREDICTIONS)))?)
    }

    /// Publishes the files. With no `scores`, those of the predictions that these replace are removed.
    pub fn finish(mut self, scores: Option<&Scores>) -> Result<()> {
        let (predictions, metrics) = (self.dir.join(PREDICTIONS), self.dir.join(METRICS));
        self.file.flush().map_err(FileError::io("write", &predictions))?;
        match scores {
            Some(scores) => {
                AtomicFile::save(&metrics, format!("{:#}\n", json!(scores)).as_bytes())?
            }
            None if metrics.is_file() && predictions.is_file() => {
                std::fs::remove_file(&metrics).map_err(FileError::io("remove", &metrics))?;
                log::info!("removed {}, which scored earlier predictions", metrics.display());
            }
            None => {}
        }
        Ok(self.file.commit()?)
    }
}

/// The JSON number with the fewest digits that give `value` back.
pub(crate) fn number(value: f32) -> Value {
    diptych_artifact::config_value(&value).unwrap_or_default()
}
