//! The flags that give texts, as arguments or in a file.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use diptych::data::{Input, TextFormat, TextRecords};

use super::one_of;
use super::reading::{FORMATS, ReadArgs};
use crate::failure::Usage;
use crate::notices::Progress;

#[derive(Args)]
pub struct SourceArgs {
    /// The texts, unless they come from --input
    #[arg(value_name = "TEXT", required_unless_present = "input")]
    #[arg(conflicts_with_all = ["input", "encoding", "skip_invalid"])]
    texts: Vec<String>,
    /// Take the texts two at a time, as sentence pairs
    #[arg(long, conflicts_with = "input")]
    pairs: bool,
    /// A file with a text on each line, or JSON, CSV, TSV or Parquet with the column `text` (and `text_b` for a pair); `-` is standard input
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    #[command(flatten)]
    pub reading: ReadArgs,
}

#[derive(Args)]
pub struct TextArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    /// The format of --input [default: detected from its name or its first lines]
    #[arg(long, value_name = "FORMAT", requires = "input", conflicts_with = "texts")]
    #[arg(value_parser = one_of(FORMATS.into_iter().filter(|&(name, _)| name != "conll")))]
    input_format: Option<TextFormat>,
}

impl SourceArgs {
    pub fn file(&self) -> Option<Input> {
        self.input.as_ref().map(|path| self.reading.input(path))
    }

    /// The texts that were given as arguments.
    pub fn arguments(&self) -> Result<TextRecords> {
        let count = self.texts.len();
        if self.pairs && !count.is_multiple_of(2) {
            bail!(Usage(format!("--pairs got {count} texts\nhelp: give two for each pair")));
        }
        let records = self.texts.chunks(if self.pairs { 2 } else { 1 });
        Ok(TextRecords::from_texts(records.map(|texts| (texts[0].clone(), texts.get(1).cloned()))))
    }

    /// Shows progress through a file, unless somebody is typing it or the results in `out` scroll by on the terminal.
    pub fn progress(&self, unit: &'static str, out: Option<&Path>) -> impl FnMut(usize) + use<> {
        let to_terminal = out.is_none_or(|out| out == "-") && std::io::stdout().is_terminal();
        let is_shown = !to_terminal && self.file().is_some_and(|file| !file.is_interactive());
        let mut progress = is_shown.then(|| Progress::new(unit, None));
        move |done| progress.iter_mut().for_each(|progress| progress.set(done))
    }
}

impl TextArgs {
    pub fn open(&self) -> Result<TextRecords> {
        match self.source.file() {
            Some(file) => Ok(TextRecords::open_as(file, self.input_format)?),
            None => self.source.arguments(),
        }
    }
}
