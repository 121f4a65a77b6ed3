//! A job's history: `log.jsonl`, from which the TensorBoard file and the chart follow.

mod chart;
pub(crate) mod entry;
mod tensorboard;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use diptych_artifact::AtomicFile;

use crate::Error;
use crate::files::{self, is_file, remove_file};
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
    /// Opens the logs in `dir`, forgetting what a killed job wrote after `last_step`, or with none, all of it.
    pub fn open(dir: &Path, last_step: Option<u64>) -> Result<Self, Error> {
        let mut entries = read_entries(dir)?;
        entries.retain(|entry| Some(entry.step) <= last_step);
        let lines = GrowingFile::create(dir.join(LOG), entries.iter().flat_map(Entry::line))?;
        let events = open_events(&dir.join(TENSORBOARD), &entries)?;
        Ok(Self { entries, lines, events, chart: dir.join(CHART) })
    }

    /// The step of the last line of the log in `dir`, or 0.
    pub fn last_step(dir: &Path) -> Result<u64, Error> {
        Ok(read_entries(dir)?.last().map_or(0, |entry| entry.step))
    }

    /// Removes the history in `dir`.
    pub fn remove(dir: &Path) -> Result<(), Error> {
        let mut files = event_files(&dir.join(TENSORBOARD))?;
        // A running TensorBoard may never get past the file that it is reading if that disappears.
        if let Some((_, last)) = files.pop() {
            AtomicFile::save(last, &[])?;
        }
        let others = [LOG, CHART].map(|name| dir.join(name));
        files
            .into_iter()
            .map(|(_, file)| file)
            .chain(others)
            .try_for_each(|file| remove_file(&file))
    }

    pub fn push(&mut self, entry: Entry) -> Result<(), Error> {
        self.lines.append(&entry.line())?;
        self.events.append(&tensorboard::event(&entry))?;
        self.entries.push(entry);
        Ok(())
    }

    /// Makes the log outlast a power cut, as the checkpoint that follows will.
    pub fn sync(&self) -> Result<(), Error> {
        let sync = |log: &GrowingFile| log.file.sync_data().map_err(Error::io("write", &log.path));
        sync(&self.lines).and_then(|()| sync(&self.events))
    }

    /// The curves as SVG, with a mark at the `best` step.
    pub fn chart(&self, best: Option<u64>) -> String {
        chart::draw(&self.entries, best)
    }

    pub fn draw_chart(&self, best: Option<u64>) -> Result<(), Error> {
        Ok(AtomicFile::save(&self.chart, self.chart(best).as_bytes())?)
    }
}

fn read_entries(dir: &Path) -> Result<Vec<Entry>, Error> {
    let path = dir.join(LOG);
    let text = match fs::read(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(Error::io("read", &path))?,
    };
    // A kill or a full disk can tear the last line.
    let lines = text.split(|&byte| byte == b'\n');
    Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

/// The event files that jobs wrote in `dir`, earliest first, each with the number in its name.
fn event_files(dir: &Path) -> Result<Vec<(u64, PathBuf)>, Error> {
    let numbered = |path: PathBuf| Some((tensorboard::file_number(&path)?, path));
    let files = files::entries(dir)?.into_iter().filter(|path| is_file(path));
    let mut files = Vec::from_iter(files.filter_map(numbered));
    files.sort_unstable();
    Ok(files)
}

/// Opens the events in `dir`, to go on after `entries`. TensorBoard keeps its place in a file, so
/// one is never written anew: it is added to, or else followed by one with a later name.
fn open_events(dir: &Path, entries: &[Entry]) -> Result<GrowingFile, Error> {
    let last = event_files(dir)?.pop();
    if let Some((_, path)) = &last
        && fs::read(path).is_ok_and(|bytes| tensorboard::is_whole(&bytes))
    {
        let mut events = GrowingFile::open(path.clone())?;
        events.append(&tensorboard::restart(entries.last().map_or(0, |entry| entry.step + 1)))?;
        return Ok(events);
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let number = last.map_or(now, |(number, _)| now.max(number.saturating_add(1)));
    let start = [tensorboard::header(), tensorboard::restart(0)].into_iter();
    let events = start.chain(entries.iter().map(tensorboard::event)).flatten();
    GrowingFile::create(dir.join(tensorboard::file_name(number)), events)
}

struct GrowingFile {
    path: PathBuf,
    file: File,
}

impl GrowingFile {
    fn create(path: PathBuf, content: impl Iterator<Item = u8>) -> Result<Self, Error> {
        AtomicFile::save(&path, &Vec::from_iter(content))?;
        Self::open(path)
    }

    fn open(path: PathBuf) -> Result<Self, Error> {
        let file = File::options().append(true).open(&path).map_err(Error::io("open", &path))?;
        Ok(Self { path, file })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write_all(bytes).map_err(Error::io("write", &self.path))
    }
}
