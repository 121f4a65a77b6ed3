//! Tokenizes a long stretch that has no safe cut, such as Chinese under BPE or Unigram, in bounded memory.
//!
//! Parts that overlap are tokenized alone. A cut changes the tokens near it, so two parts are joined
//! only if they have the same tokens all through the middle of their overlap.

use std::ops::Range;

use tokenizers::Result;

/// A stretch of up to this size is tokenized whole.
pub(super) const PART_BYTES: usize = 64 << 10;
const OVERLAPS_IN_A_PART: usize = 16;
/// Parts that disagree are tried again at this many times their size, until one is the whole stretch.
pub(super) const GROWTH: usize = 8;

#[derive(PartialEq)]
pub(super) struct Token {
    pub id: i32,
    pub bytes: Range<usize>,
    pub starts_word: bool,
}

/// Hands `emit` the tokens of `text`, which `tokenize` gives for any range of it. If that is false, two
/// parts disagreed, and what was emitted is void.
pub(super) fn join_parts(
    text: &str,
    part_bytes: usize,
    tokenize: impl Fn(Range<usize>) -> Result<Vec<Token>>,
    mut emit: impl FnMut(&[Token]),
) -> Result<bool> {
    let overlap = part_bytes / OVERLAPS_IN_A_PART;
    let mut end = text.ceil_char_boundary(part_bytes);
    let mut tokens = tokenize(0..end)?;
    while end < text.len() {
        let start = text.floor_char_boundary(end - overlap);
        let middle = start + overlap / 4..end - overlap / 4;
        end = text.ceil_char_boundary(start + part_bytes);
        let mut next = tokenize(start..end)?;
        let [earlier, later] = [&tokens, &next].map(|tokens| {
            let first_from = |at| tokens.partition_point(|token| token.bytes.start < at);
            first_from(middle.start)..first_from(middle.end)
        });
        if earlier.is_empty() || tokens.get(earlier.clone()) != next.get(later.clone()) {
            return Ok(false);
        }
        emit(&tokens[..earlier.start]);
        tokens = next.split_off(later.start);
    }
    emit(&tokens);
    Ok(true)
}
