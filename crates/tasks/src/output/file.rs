//! `predictions.jsonl`, `metrics.json` and `report.html`, which appear whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};

use diptych_artifact::results::{self, RECORDS, Scored};
use diptych_artifact::{AtomicFile, Error as FileError};

use crate::error::{Error, Result};

pub(super) struct PredictionFile {
    path: PathBuf,
    file: AtomicFile,
}

impl PredictionFile {
    /// Refuses a `dir` in which the predictions would replace the file called `input`.
    pub fn check(dir: &Path, input: &str) -> Result<()> {
        match results::holds(dir, input.as_ref()) {
            true => Err(Error::OutputIsInput { path: input.into() }),
            false => Ok(()),
        }
    }

    /// Starts the predictions, making `dir` if need be.
    pub fn create(dir: &Path) -> Result<Self> {
        let path = dir.join(RECORDS);
        Ok(Self { file: AtomicFile::create(&path)?, path })
    }

    pub fn write(&mut self, lines: &[u8]) -> Result<()> {
        Ok(self.file.write_all(lines).map_err(FileError::io("write", &self.path))?)
    }

    /// Publishes the files. Unless they were `scored`, the scores of the predictions that these replace are removed.
    pub fn finish(mut self, scored: Option<Scored>) -> Result<()> {
        self.file.flush().map_err(FileError::io("write", &self.path))?;
        results::replace_scores(&self.path, scored)?;
        Ok(self.file.commit()?)
    }
}
