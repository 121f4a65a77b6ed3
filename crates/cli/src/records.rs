//! Texts from the arguments or a file, a chunk at a time.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use diptych::data::{Input, TextFormat, TextRecords};
use diptych::pipeline::{Batches, Pipeline};
use diptych_pipeline::{CHUNK_BYTES, Text};

use crate::failure::Usage;
use crate::notices::Progress;
use crate::reading::ReadArgs;

pub const CHUNK_RECORDS: usize = 1024;

#[derive(Args)]
pub struct SourceArgs {
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present = "input")]
    #[arg(conflicts_with_all = ["input", "encoding", "skip_invalid"])]
    texts: Vec<String>,
    /// Take the texts two at a time, as pairs
    #[arg(long, conflicts_with = "input")]
    pairs: bool,
    /// A text per line, or JSON, CSV, TSV or Parquet with `text` (and `text_b` for a pair); `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    #[command(flatten)]
    pub reading: ReadArgs,
}

#[derive(Args)]
pub struct TextArgs {
    #[command(flatten)]
    source: SourceArgs,
    /// How to read the input [default: by its name, or its first lines]
    #[arg(long, value_name = "FORMAT", requires = "input", conflicts_with = "texts")]
    input_format: Option<InputFormat>,
}

#[derive(Clone, Copy, ValueEnum)]
enum InputFormat {
    Lines,
    Json,
    Table,
}

pub enum Source {
    Arguments(Vec<Text>),
    File(Input),
}

/// How soon a source's results are due, and whether it may take long.
#[derive(Clone, Copy)]
pub struct Pace {
    is_file: bool,
    is_typed: bool,
}

pub struct Records {
    records: Box<dyn Iterator<Item = Result<Text, diptych::data::Error>> + Send>,
    /// The name of the file, unless the texts are arguments.
    file: Option<String>,
    pace: Pace,
}

impl SourceArgs {
    pub fn input(&self) -> Option<&Path> {
        self.input.as_deref()
    }

    pub fn open(self) -> Result<Source> {
        let Self { texts, pairs, input, reading } = self;
        if let Some(path) = input {
            return Ok(Source::File(reading.input(path)));
        } else if pairs && !texts.len().is_multiple_of(2) {
            return Err(Usage(format!(
                "--pairs got {} texts\nhelp: give two for each pair",
                texts.len()
            ))
            .into());
        }
        let record = |(texts, number): (&[String], _)| {
            Text::new(texts[0].clone(), texts.get(1).cloned(), number)
        };
        Ok(Source::Arguments(
            texts.chunks(if pairs { 2 } else { 1 }).zip(1..).map(record).collect(),
        ))
    }
}

impl TextArgs {
    pub fn input(&self) -> Option<&Path> {
        self.source.input()
    }

    pub fn open(self) -> Result<Records> {
        let format = self.input_format.map(|format| match format {
            InputFormat::Lines => TextFormat::Lines,
            InputFormat::Json => TextFormat::Json,
            InputFormat::Table => TextFormat::Table,
        });
        let source = self.source.open()?;
        let pace = source.pace();
        Ok(match source {
            Source::Arguments(texts) => {
                Records { records: Box::new(texts.into_iter().map(Ok)), file: None, pace }
            }
            Source::File(input) => {
                let file = Some(input.name().to_owned());
                let records =
                    TextRecords::open_as(input, format)?.map(|record| record.map(Text::from));
                Records { records: Box::new(records), file, pace }
            }
        })
    }
}

impl Source {
    pub fn pace(&self) -> Pace {
        match self {
            Self::Arguments(_) => Pace { is_file: false, is_typed: false },
            Self::File(input) => Pace { is_file: true, is_typed: input.is_typed() },
        }
    }
}

impl Pace {
    /// The records to take at a time: `most`, or one if somebody is typing them.
    pub fn chunk(self, most: usize) -> usize {
        if self.is_typed { 1 } else { most }
    }

    /// Progress through a file, unless results go `to_terminal`.
    pub fn progress(self, unit: &'static str, to_terminal: bool) -> Progress {
        if self.is_file && !self.is_typed && !to_terminal {
            Progress::new(unit, None)
        } else {
            Progress::hidden()
        }
    }
}

impl Records {
    pub fn pace(&self) -> Pace {
        self.pace
    }

    pub fn into_batches(self, pipeline: &Pipeline) -> Result<Batches> {
        Ok(pipeline.unlabelled(self.file, self.records)?)
    }

    /// Calls `work` on chunks of at most `max_records`. An empty input gives one empty chunk. Progress is shown unless
    /// results go `to_terminal`.
    pub fn for_each_chunk(
        &mut self,
        max_records: usize,
        to_terminal: bool,
        mut work: impl FnMut(&[Text]) -> Result<()>,
    ) -> Result<()> {
        let (max_records, mut progress) =
            (self.pace.chunk(max_records), self.pace.progress("records", to_terminal));
        let (mut chunk, mut bytes, mut done) = (Vec::new(), 0, 0);
        for record in &mut self.records {
            let record = record?;
            bytes += record.size();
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
        if done == 0 || !chunk.is_empty() { work(&chunk) } else { Ok(()) }
    }
}
