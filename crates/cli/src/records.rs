//! Texts from the arguments or a file, a chunk at a time.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use diptych::data::{TextFormat, TextRecords};

use crate::failure::Usage;
use crate::notices::Progress;
use crate::reading::ReadArgs;

/// A chunk ends at this much text: enough to keep an engine busy, little enough that results come steadily.
const CHUNK_BYTES: usize = 128 << 10;
pub const CHUNK_RECORDS: usize = 1024;

#[derive(Args)]
pub struct TextArgs {
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present = "input", conflicts_with = "input")]
    texts: Vec<String>,
    /// Take the texts two at a time, as pairs
    #[arg(long, conflicts_with = "input")]
    pairs: bool,
    /// A text per line, or JSON, CSV, TSV or Parquet with `text` (and `text_b` for a pair); `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// How to read the input [default: by its name, or its first lines]
    #[arg(long, value_name = "FORMAT", requires = "input", conflicts_with = "texts")]
    input_format: Option<InputFormat>,
    #[command(flatten)]
    reading: ReadArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum InputFormat {
    Lines,
    Json,
    Table,
}

/// One text, or a pair.
pub struct Record {
    pub text: String,
    pub text_b: Option<String>,
    /// Its line in the file, or its place among the arguments, from 1.
    pub number: usize,
    /// Its place among the records, from 0. Skipped ones count.
    pub index: usize,
}

pub struct Records {
    records: Box<dyn Iterator<Item = Result<Record>>>,
    /// The name of the file, unless the texts are arguments.
    file: Option<String>,
    is_typed: bool,
}

impl TextArgs {
    pub fn input(&self) -> Option<&Path> {
        self.input.as_deref()
    }

    pub fn open(self) -> Result<Records> {
        let Some(path) = self.input else { return from_arguments(self.texts, self.pairs) };
        let format = self.input_format.map(|format| match format {
            InputFormat::Lines => TextFormat::Lines,
            InputFormat::Json => TextFormat::Json,
            InputFormat::Table => TextFormat::Table,
        });
        let input = self.reading.input(path);
        let (file, is_typed) = (Some(input.name().to_owned()), input.is_typed());
        let records = TextRecords::open_as(input, format)?.map(|record| {
            let record = record?;
            Ok(Record {
                text: record.text,
                text_b: record.text_b,
                number: record.line,
                index: record.index,
            })
        });
        Ok(Records { records: Box::new(records), file, is_typed })
    }
}

fn from_arguments(texts: Vec<String>, pairs: bool) -> Result<Records> {
    if pairs && !texts.len().is_multiple_of(2) {
        return Err(Usage(format!(
            "--pairs got {} texts\nhelp: give two for each pair",
            texts.len()
        ))
        .into());
    }
    let record = |(texts, number): (&[String], usize)| {
        Ok(Record {
            text: texts[0].clone(),
            text_b: texts.get(1).cloned(),
            number,
            index: number - 1,
        })
    };
    let records: Vec<_> = texts.chunks(if pairs { 2 } else { 1 }).zip(1..).map(record).collect();
    Ok(Records { records: Box::new(records.into_iter()), file: None, is_typed: false })
}

impl Records {
    /// Where the record with this `number` is, for a message.
    pub fn place(&self, number: usize) -> String {
        match &self.file {
            Some(file) => format!("line {number} of {file}"),
            None => format!("record {number}"),
        }
    }

    /// Calls `work` on chunks of at most `max_records`, and gives the number of records. An empty input gives one
    /// empty chunk. Progress is shown unless results go `to_terminal`.
    pub fn for_each_chunk(
        &mut self,
        max_records: usize,
        to_terminal: bool,
        mut work: impl FnMut(&[Record]) -> Result<()>,
    ) -> Result<usize> {
        let max_records = if self.is_typed { 1 } else { max_records };
        let is_shown = self.file.is_some() && !self.is_typed && !to_terminal;
        let mut progress =
            if is_shown { Progress::new("records", None) } else { Progress::hidden() };
        let (mut chunk, mut bytes, mut done) = (Vec::new(), 0, 0);
        for record in &mut self.records {
            let record = record?;
            bytes += record.text.len() + record.text_b.as_ref().map_or(0, String::len);
            chunk.push(record);
            if chunk.len() >= max_records || bytes >= CHUNK_BYTES {
                work(&chunk)?;
                done += chunk.len();
                progress.set(done);
                chunk.clear();
                bytes = 0;
            }
        }
        if done == 0 && chunk.is_empty() {
            log::warn!("{} has no records", self.file.as_deref().unwrap_or("the input"));
        }
        if done == 0 || !chunk.is_empty() {
            work(&chunk)?;
        }
        Ok(done + chunk.len())
    }
}
