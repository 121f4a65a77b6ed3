//! The flags that give texts, as arguments or in a file.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use diptych::data::{Columns, Input, TextFormat, TextRecords};

use super::columns::TextColumnArgs;
use super::reading::{FORMATS, ReadArgs};
use super::{one_of, set};
use crate::failure::Usage;
use crate::notices::Progress;

const TEXT_EXTENSIONS: [&str; 9] =
    ["txt", "md", "rst", "json", "jsonl", "csv", "tsv", "parquet", "pdf"];

#[derive(Args)]
pub struct SourceArgs {
    /// The texts, unless they come from --input
    #[arg(value_name = "TEXT", required_unless_present = "input")]
    #[arg(conflicts_with_all = ["input", "encoding", "skip_invalid"])]
    texts: Vec<String>,
    /// Take the texts two at a time, as sentence pairs
    #[arg(long, conflicts_with = "input")]
    pub pairs: bool,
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
    #[command(flatten)]
    columns: TextColumnArgs,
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
        warn_of_file_names(
            &self.texts,
            r#"use --input FILE for a text on each line or in each record, or "$(cat FILE)" for a whole file"#,
        );
        let records = self.texts.chunks(if self.pairs { 2 } else { 1 });
        Ok(TextRecords::from_texts(records.map(|texts| (texts[0].clone(), texts.get(1).cloned()))))
    }

    /// Shows [progress through](progress_through) the file, if there is one.
    pub fn progress(&self, unit: &'static str, out: Option<&Path>) -> impl FnMut(usize) + use<> {
        progress_through(self.file().as_ref(), unit, out)
    }

    /// [`Self::progress`] for a command that prints nothing until the end.
    pub fn progress_alone(&self, unit: &'static str) -> impl FnMut(usize) + use<> {
        progress_unless_typed(self.file().as_ref(), unit)
    }
}

/// Shows progress through `file`, unless somebody is typing it or the results in `out` scroll by on the terminal.
pub fn progress_through(
    file: Option<&Input>,
    unit: &'static str,
    out: Option<&Path>,
) -> impl FnMut(usize) + use<> {
    let to_terminal = out.is_none_or(|out| out == "-") && std::io::stdout().is_terminal();
    progress_unless_typed(file.filter(|_| !to_terminal), unit)
}

fn progress_unless_typed(file: Option<&Input>, unit: &'static str) -> impl FnMut(usize) + use<> {
    let is_shown = file.is_some_and(|file| !file.is_interactive());
    let mut progress = is_shown.then(|| Progress::new(unit, None));
    move |done| progress.iter_mut().for_each(|progress| progress.set(done))
}

/// Warns of `texts` that look like the names of files, since each is taken as it is spelled.
pub fn warn_of_file_names(texts: &[String], remedy: &str) {
    let is_name = |text: &&String| {
        let path = Path::new(text);
        let has_text_extension = path.extension().is_some_and(|extension| {
            TEXT_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        });
        // A mistyped name, or a pattern that the shell did not expand, names no file.
        *text == "-"
            || path.is_file()
            || (path.is_dir() && text.contains('/'))
            || (has_text_extension && !text.contains(char::is_whitespace))
    };
    let mut names = texts.iter().filter(is_name);
    let Some(first) = names.next() else { return };
    let what = match names.count() {
        0 => format!("{first} looks like a file, but its name is taken as the text"),
        others => format!(
            "{first} and {others} more look like files, but their names are taken as the texts"
        ),
    };
    log::warn!("{what}; {remedy}");
}

impl TextArgs {
    /// The texts. Unless each result `is_awaited`, a pipe is read as a file is.
    pub fn open(&self, is_awaited: bool) -> Result<TextRecords> {
        match self.source.file() {
            Some(file) => {
                let file = if is_awaited { file } else { file.unhurried() };
                let columns = set(self.columns.columns(), self.input_format, Columns::format);
                Ok(TextRecords::open_with(file, &columns)?)
            }
            None => self.source.arguments(),
        }
    }
}
