//! Tagged words as rows to learn from.

use diptych_data::TaggedText;
use diptych_preprocessor::{PackedRow, RowLayout, TokenizedText};

use super::words::words;

/// As many rows of up to `length` as the `tokens` of `record` need, each with a tag or -1 for each of its tokens. Also
/// the number of words that have no token. A row must have room for a token.
pub fn tagged_rows(
    layout: RowLayout,
    length: usize,
    record: &TaggedText,
    tokens: &TokenizedText,
    word_tags: &[usize],
) -> (Vec<(PackedRow, Vec<i32>)>, usize) {
    let (mut tags, mut untagged) = (vec![-1; tokens.len()], 0);
    for (word, &tag) in words(&record.text, tokens, record.words.as_deref()).iter().zip(word_tags) {
        word.first_token.map_or_else(|| untagged += 1, |token| tags[token] = tag as i32);
    }
    let room = length - layout.special_token_count(1);
    let windows = tokens.ids().chunks(room).zip(tags.chunks(room));
    let rows = windows.filter(|(_, tags)| tags.iter().any(|&tag| tag >= 0)).map(|(ids, tags)| {
        let row = layout.lay_out(&[ids]);
        let mut padded = vec![-1; row.word_ids.len()];
        padded[row.segment_starts[0]..][..tags.len()].copy_from_slice(tags);
        (row, padded)
    });
    (rows.collect(), untagged)
}
