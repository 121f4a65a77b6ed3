//! Writes the tokens of texts as JSON lines.

use std::ops::Range;

use diptych_data::TextRecords;
use diptych_preprocessor::Preprocessor;
use diptych_stream::{BatchLimits, Batches, Shard, text_items};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::file::OutputFile;

/// Enough tokens in a batch to keep every core busy.
const TOKEN_BUDGET: usize = 8192;

#[derive(Serialize)]
struct Line<'a> {
    /// Which text of a pair this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    segment: Option<usize>,
    ids: &'a [i32],
    tokens: Vec<Option<String>>,
    offsets: Vec<[usize; 2]>,
    word_ids: &'a [usize],
}

impl OutputFile {
    /// Writes a JSON line for each text, as `diptych tokenize` does: its record's `index` and `id`, and its `ids`,
    /// `tokens`, `offsets` in code points and `word_ids`. A pair gives two lines, with `segment` 0 and 1.
    /// `on_progress` gets the number of records written so far.
    pub fn write_tokens(
        &mut self,
        preprocessor: &Preprocessor,
        records: TextRecords,
        mut on_progress: impl FnMut(usize),
    ) -> Result<()> {
        let (items, mut done) = (text_items::<Error>(records, Shard::default(), true)?, 0);
        for batch in Batches::new(items, BatchLimits::new(TOKEN_BUDGET)).steady() {
            let batch = batch?;
            let texts = Vec::from_iter(batch.iter().flat_map(|item| {
                let segment = |segment| item.text_b.as_ref().map(|_| segment);
                item.texts()
                    .segments()
                    .zip(0..)
                    .map(move |(text, n)| (item.name(), segment(n), text))
            }));
            let tokenized =
                preprocessor.tokenize(&Vec::from_iter(texts.iter().map(|&(.., text)| text)))?;
            self.write_json_lines(texts.iter().zip(&tokenized).map(
                |(&(name, segment, text), row)| {
                    name.with(Line {
                        segment,
                        ids: row.ids(),
                        tokens: row.ids().iter().map(|&id| preprocessor.id_to_token(id)).collect(),
                        offsets: in_code_points(text, row.offsets()),
                        word_ids: row.word_ids(),
                    })
                },
            ))?;
            done += batch.len();
            on_progress(done);
        }
        Ok(())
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
