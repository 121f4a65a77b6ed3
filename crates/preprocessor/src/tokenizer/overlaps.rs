//! Tokenizes a long stretch that has no safe cut, such as Chinese under BPE or Unigram, in bounded memory.
//!
//! Parts that overlap are tokenized alone. A cut changes the tokens near it, so two parts are joined
//! only if they have the same tokens all through the middle of their overlap.

use std::ops::Range;

use tokenizers::Result;

use super::offsets::TokenSink;

/// A stretch of up to this size is tokenized whole.
pub(super) const PART_BYTES: usize = 64 << 10;
const OVERLAPS_IN_A_PART: usize = 16;
/// Parts that disagree are tried again at this many times their size, until one is the whole stretch.
const GROWTH: usize = 8;

#[derive(Debug, PartialEq)]
pub(super) struct Token {
    pub id: i32,
    pub bytes: Range<usize>,
    pub starts_word: bool,
}

/// Tokenizes `chunk`, which starts at byte `start` of the sink's text, in parts of `part_bytes` if it can.
/// `tokens_of` gives the tokens of any text.
pub(super) fn tokenize(
    (start, chunk): (usize, &str),
    mut part_bytes: usize,
    tokens_of: impl Fn(&str) -> Result<Vec<Token>>,
    sink: &mut TokenSink,
) -> Result<()> {
    let before = sink.len();
    loop {
        let emit = |tokens: &[Token]| {
            for Token { id, bytes, starts_word } in tokens {
                sink.push(*id, start + bytes.start..start + bytes.end, *starts_word);
            }
        };
        if join_parts(chunk, part_bytes, &tokens_of, emit)? {
            return Ok(());
        }
        sink.truncate(before);
        part_bytes = part_bytes.saturating_mul(GROWTH);
    }
}

/// Hands `emit` the tokens of `text`. If that is false, two parts disagreed, and what was emitted is void.
fn join_parts(
    text: &str,
    part_bytes: usize,
    tokens_of: impl Fn(&str) -> Result<Vec<Token>>,
    mut emit: impl FnMut(&[Token]),
) -> Result<bool> {
    let overlap = part_bytes / OVERLAPS_IN_A_PART;
    let mut end = text.ceil_char_boundary(part_bytes);
    let mut tokens = tokens_of(&text[..end])?;
    while end < text.len() {
        let start = text.floor_char_boundary(end - overlap);
        let middle = start + overlap / 4..end - overlap / 4;
        end = text.ceil_char_boundary(start + part_bytes);
        let mut next = tokens_of(&text[start..end])?;
        for Token { bytes, .. } in &mut next {
            *bytes = start + bytes.start..start + bytes.end;
        }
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
