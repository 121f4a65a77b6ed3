//! Writes the tokens of texts as JSON lines.

use std::ops::Range;

use diptych_data::TextRecords;
use diptych_preprocessor::Preprocessor;
use serde::Serialize;

use crate::chunks::{CHUNK_RECORDS, for_each_chunk};
use crate::error::Result;
use crate::file::OutputFile;

#[derive(Serialize)]
struct Line<'a> {
    ids: &'a [i32],
    tokens: Vec<Option<String>>,
    offsets: Vec<[usize; 2]>,
    word_ids: &'a [usize],
}

impl OutputFile {
    /// Writes a JSON line for each text, as `diptych tokenize` does: its `ids`, `tokens`, `offsets` in code points
    /// and `word_ids`. A pair gives two lines. `on_progress` gets the number of records written so far.
    pub fn write_tokens(
        &mut self,
        preprocessor: &Preprocessor,
        records: TextRecords,
        mut on_progress: impl FnMut(usize),
    ) -> Result<()> {
        for_each_chunk(records, CHUNK_RECORDS, |chunk, first| {
            let texts =
                chunk.iter().flat_map(|record| [&record.text].into_iter().chain(&record.text_b));
            let texts = Vec::from_iter(texts);
            let tokenized = preprocessor.tokenize(&texts)?;
            self.write_json_lines(texts.iter().zip(&tokenized).map(|(text, row)| Line {
                ids: row.ids(),
                tokens: row.ids().iter().map(|&id| preprocessor.id_to_token(id)).collect(),
                offsets: in_code_points(text, row.offsets()),
                word_ids: row.word_ids(),
            }))?;
            on_progress(first + chunk.len());
            Ok(())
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
