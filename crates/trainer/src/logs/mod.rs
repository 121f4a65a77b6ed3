//! A job's history: `log.jsonl`, from which the TensorBoard file and the chart follow.

mod chart;
pub(crate) mod entry;
mod tensorboard;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use diptych_artifact::AtomicFile;

use crate::Error;
use entry::Entry;

pub(crate) const LOG: &str = "log.jsonl";
pub(crate) const TENSORBOARD: &str = "tensorboard";
pub(crate) const CHART: &str = "chart.svg";

pub(crate) struct Logs {
    entries: Vec<Entry>,
    lines: GrowingFile,
    events: GrowingFile,
    chart: PathBuf,
}

impl Logs {
    /// Opens the logs in `dir`, forgetting what a killed job wrote after `last_step`.
    pub fn open(dir: &Path, last_step: u64) -> Result<Self, Error> {
        let path = dir.join(LOG);
        let text = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(Error::io("read", &path))?,
        };
        // A kill or a full disk can tear the last line.
        let entries =
            text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        let entries = Vec::from_iter(entries.filter(|entry: &Entry| entry.step <= last_step));

        let lines = GrowingFile::create(path, entries.iter().flat_map(Entry::line))?;
        let events =
            tensorboard::header().into_iter().chain(entries.iter().flat_map(tensorboard::event));
        let events = GrowingFile::create(dir.join(TENSORBOARD).join(tensorboard::FILE), events)?;
        Ok(Self { entries, lines, events, chart: dir.join(CHART) })
    }

    pub fn push(&mut self, entry: Entry) -> Result<(), Error> {
        self.lines.append(&entry.line())?;
        self.events.append(&tensorboard::event(&entry))?;
        self.entries.push(entry);
        Ok(())
    }

    /// Makes the log outlast a power cut, as the checkpoint that follows will.
    pub fn sync(&self) -> Result<(), Error> {
        self.lines.file.sync_data().map_err(Error::io("write", &self.lines.path))
    }

    pub fn draw_chart(&self) -> Result<(), Error> {
        Ok(AtomicFile::save(&self.chart, chart::draw(&self.entries).as_bytes())?)
    }
}

struct GrowingFile {
    path: PathBuf,
    file: File,
}

impl GrowingFile {
    fn create(path: PathBuf, content: impl Iterator<Item = u8>) -> Result<Self, Error> {
        AtomicFile::save(&path, &Vec::from_iter(content))?;
        let file = File::options().append(true).open(&path).map_err(Error::io("open", &path))?;
        Ok(Self { path, file })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write_all(bytes).map_err(Error::io("write", &self.path))
    }
}
