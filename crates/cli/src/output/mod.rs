//! Where results go: standard output, or a file that appears whole or not at all.

mod column;
mod format;
mod guard;
mod gzip;
mod table;
mod tensor_file;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use diptych_artifact::AtomicFile;
use serde::Serialize;

use crate::failure::ClosedPipe;
use crate::terminal;
pub use column::{Column, Values};
pub use format::{Format, shard_name};
pub use guard::refuse_to_replace;
pub use table::Table;

pub enum Output {
    Stdout,
    File(AtomicFile, PathBuf),
}

impl Output {
    /// The file `path`, or standard output if there is none or it is `-`.
    pub fn create(path: Option<&Path>) -> Result<Self> {
        Ok(match path.filter(|&path| path != Path::new("-")) {
            Some(path) => Self::File(AtomicFile::create(path)?, path.to_owned()),
            None => Self::Stdout,
        })
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Stdout) && io::stdout().is_terminal()
    }

    /// Writes text for people, and ends the line.
    pub fn line(&mut self, text: &str) -> Result<()> {
        self.bytes(format!("{}\n", terminal::printable(text)).as_bytes())
    }

    pub fn json_lines(&mut self, values: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let mut buffer = Vec::new();
        for value in values {
            terminal::push_json_line(&mut buffer, &value)?;
        }
        self.bytes(&buffer)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_with(|writer| writer.write_all(bytes))
    }

    pub fn finish(self) -> Result<()> {
        match self {
            Self::Stdout => Ok(()),
            Self::File(file, _) => Ok(file.commit()?),
        }
    }

    pub fn write_with(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let (result, name) = match self {
            Self::Stdout => (
                write(&mut io::stdout()).and_then(|()| io::stdout().flush()),
                Path::new("standard output"),
            ),
            Self::File(file, path) => (write(file), path.as_path()),
        };
        result.map_err(|cause| write_error(name, cause))
    }
}

fn write_error(name: &Path, cause: io::Error) -> anyhow::Error {
    if cause.kind() == ErrorKind::BrokenPipe {
        return ClosedPipe.into();
    }
    anyhow!(
        "cannot write {}: {cause}\nhelp: check that there is room and permission to write there",
        name.display()
    )
}
