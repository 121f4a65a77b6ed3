//! From records to an encoder's inputs, keeping count of what the model will not see.

use anyhow::Result;
use clap::{Args, ValueEnum};
use diptych::preprocessor::{EncoderInputs, Preprocessor, Tokenized, Truncator};

use crate::records::{Record, Records};

#[derive(Args)]
pub struct PackingArgs {
    /// Tokens in a row; longer records are cut, with a warning [default: the model's, usually 128]
    #[arg(long, value_name = "N")]
    seq_length: Option<usize>,
    /// How the texts of a pair share a row that is too short [default: the model's]
    #[arg(long, value_name = "RULE")]
    truncator: Option<TruncatorArg>,
}

#[derive(Clone, Copy, ValueEnum)]
enum TruncatorArg {
    /// Cut the longer text first
    #[value(alias = "round_robin")]
    RoundRobin,
    /// Cut the second text first
    Waterfall,
}

pub struct Packer {
    preprocessor: Preprocessor,
    cut: Tally,
    unknown: Tally,
}

/// How many records have some fault, and the number of the first.
#[derive(Default)]
struct Tally {
    count: usize,
    first: Option<usize>,
}

impl Tally {
    fn add(&mut self, record: &Record) {
        self.count += 1;
        self.first.get_or_insert(record.number);
    }
}

impl Packer {
    pub fn new(mut preprocessor: Preprocessor, args: PackingArgs) -> Result<Self> {
        if let Some(seq_length) = args.seq_length {
            preprocessor = preprocessor.with_seq_length(seq_length)?;
        }
        preprocessor = match args.truncator {
            Some(TruncatorArg::RoundRobin) => preprocessor.with_truncator(Truncator::RoundRobin),
            Some(TruncatorArg::Waterfall) => preprocessor.with_truncator(Truncator::Waterfall),
            None => preprocessor,
        };
        Ok(Self { preprocessor, cut: Tally::default(), unknown: Tally::default() })
    }

    pub fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    /// Packs `records` in order. A file may mix pairs with single texts, and each run of one kind is a batch.
    pub fn pack(&mut self, records: &[Record]) -> Result<Vec<EncoderInputs>> {
        if records.is_empty() {
            return Ok(vec![self.pack_run(records)?]);
        }
        records
            .chunk_by(|a, b| a.text_b.is_some() == b.text_b.is_some())
            .map(|run| self.pack_run(run))
            .collect()
    }

    /// Warns of the records, out of `total`, that the model saw only in part.
    pub fn report(&self, records: &Records, total: usize) {
        if let Tally { count, first: Some(first) } = self.cut {
            let (length, limit) =
                (self.preprocessor.default_seq_length(), self.preprocessor.max_seq_length());
            let remedy = if length < limit {
                format!("--seq-length goes up to {limit}")
            } else {
                "that is the model's limit".into()
            };
            let first = records.place(first);
            log::warn!(
                "{count} of {total} records were cut to {length} tokens, starting with {first}; {remedy}"
            );
        }
        if let Tally { count, first: Some(first) } = self.unknown {
            log::warn!(
                "{count} of {total} records are over {}% unknown tokens, starting with {}; \
                 the model may not know their language",
                Preprocessor::UNKNOWN_SHARE_LIMIT * 100.0,
                records.place(first)
            );
        }
    }

    fn pack_run(&mut self, run: &[Record]) -> Result<EncoderInputs> {
        let firsts: Vec<_> = run.iter().map(|record| &record.text).collect();
        let seconds: Vec<_> = run.iter().filter_map(|record| record.text_b.as_ref()).collect();
        let mut segments = vec![self.preprocessor.tokenize(&firsts)?];
        if !seconds.is_empty() {
            segments.push(self.preprocessor.tokenize(&seconds)?);
        }
        let inputs = self
            .preprocessor
            .bert_pack_inputs(&segments, self.preprocessor.default_seq_length())?;
        for (row, record) in run.iter().enumerate() {
            if inputs.dropped_tokens()[row] > 0 {
                self.cut.add(record);
            }
            if self.is_mostly_unknown(&segments, row) {
                self.unknown.add(record);
            }
        }
        Ok(inputs)
    }

    fn is_mostly_unknown(&self, segments: &[Tokenized], row: usize) -> bool {
        let ids = segments.iter().flat_map(|segment| segment[row].ids());
        let unknown = ids.clone().filter(|&&id| Some(id) == self.preprocessor.unknown_id()).count();
        unknown as f64 > Preprocessor::UNKNOWN_SHARE_LIMIT * ids.count() as f64
    }
}
