use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::hub::Hub;
use diptych::preprocessor::Preprocessor;
use serde::Serialize;

use crate::options::{MODEL_HELP, limit_tokenizer_threads};
use crate::output::Output;
use crate::records::{CHUNK_RECORDS, TextArgs};

#[derive(Args)]
pub struct Tokenize {
    #[arg(long, value_name = "HANDLE", help = MODEL_HELP)]
    model: PathBuf,
    #[command(flatten)]
    texts: TextArgs,
    /// Threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

#[derive(Serialize)]
struct Line<'a> {
    ids: &'a [i32],
    tokens: Vec<Option<String>>,
    offsets: Vec<[usize; 2]>,
    word_ids: &'a [usize],
}

impl Tokenize {
    pub fn run(self, hub: &Hub) -> Result<()> {
        limit_tokenizer_threads(self.threads)?;
        let mut records = self.texts.open()?;
        let preprocessor = Preprocessor::load_with(&self.model, hub)?;
        let mut output = Output::Stdout;
        records.for_each_chunk(CHUNK_RECORDS, output.is_terminal(), |chunk| {
            let texts: Vec<_> = chunk
                .iter()
                .flat_map(|record| [&record.text].into_iter().chain(&record.text_b))
                .collect();
            let tokenized = preprocessor.tokenize(&texts)?;
            output.json_lines(texts.iter().zip(&tokenized).map(|(text, row)| Line {
                ids: row.ids(),
                tokens: row.ids().iter().map(|&id| preprocessor.id_to_token(id)).collect(),
                offsets: in_code_points(text, row.offsets()),
                word_ids: row.word_ids(),
            }))
        })
    }
}

/// Starts never move backwards, nor do ends, so one count through the text serves for each.
fn in_code_points(text: &str, byte_ranges: &[Range<usize>]) -> Vec<[usize; 2]> {
    let counter = || {
        let (mut bytes, mut code_points) = (0, 0);
        move |offset: usize| {
            code_points += text[bytes..offset].chars().count();
            bytes = offset;
            code_points
        }
    };
    let (mut start, mut end) = (counter(), counter());
    byte_ranges.iter().map(|range| [start(range.start), end(range.end)]).collect()
}
