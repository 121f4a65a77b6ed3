//! The arguments of a command that packs texts and writes arrays with a row for each.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use diptych::preprocessor::{Preprocessor, Truncator};

use crate::failure::Usage;
use crate::options::MODEL_HELP;
use crate::output::{Format, Table, refuse_to_replace, shard_name};

#[derive(Args)]
pub struct TableJob {
    #[arg(long, value_name = "HANDLE", help = MODEL_HELP)]
    pub model: PathBuf,
    /// Tokens in a row; longer records are cut, with a warning [default: the model's, usually 128]
    #[arg(long, value_name = "N", alias = "max-seq-length")]
    pub seq_length: Option<usize>,
    /// How the texts of a pair share a row that is too short [default: the model's]
    #[arg(long, value_name = "RULE")]
    pub truncator: Option<TruncatorArg>,
    /// A .jsonl or .tfrecord file, either with .gz, or .npz, .safetensors, or .npy for one array [default: JSON lines on standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Deal the rows in turn among N files, named as in train-00000-of-00008.tfrecord
    #[arg(long, value_name = "N", requires = "out", value_parser = value_parser!(u16).range(1..=1000))]
    shards: Option<u16>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TruncatorArg {
    /// Cut the longer text first
    #[value(alias = "round_robin")]
    RoundRobin,
    /// Cut the second text first
    Waterfall,
}

/// Where a table will go.
pub struct Destination {
    pub format: Format,
    paths: Vec<PathBuf>,
}

impl TableJob {
    /// The output, if its format can hold `arrays` arrays and no file of it would replace one of `inputs`.
    pub fn destination<'a>(
        &self,
        arrays: usize,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Destination> {
        let format = Format::of(self.out.as_deref(), arrays)?;
        let paths = match (&self.out, self.shards.map(usize::from)) {
            (Some(out), Some(_)) if out == Path::new("-") => {
                return Err(Usage(
                    "standard output has no shards\nhelp: name a file with --out".into(),
                )
                .into());
            }
            (Some(out), Some(count)) => {
                Vec::from_iter((0..count).map(|index| shard_name(out, index, count)))
            }
            (out, _) => Vec::from_iter(out.clone()),
        };
        let inputs = Vec::from_iter(inputs);
        for path in &paths {
            refuse_to_replace(Some(path), inputs.iter().copied().chain([&*self.model]))?;
        }
        Ok(Destination { format, paths })
    }

    /// `preprocessor`, with the length and the truncator that were asked for.
    pub fn configure(&self, mut preprocessor: Preprocessor) -> Result<Preprocessor> {
        if let Some(seq_length) = self.seq_length {
            preprocessor = preprocessor.with_seq_length(seq_length)?;
        }
        Ok(match self.truncator {
            Some(TruncatorArg::RoundRobin) => preprocessor.with_truncator(Truncator::RoundRobin),
            Some(TruncatorArg::Waterfall) => preprocessor.with_truncator(Truncator::Waterfall),
            None => preprocessor,
        })
    }
}

impl Destination {
    pub fn create(&self) -> Result<Table> {
        Table::create(&self.paths, self.format)
    }
}
