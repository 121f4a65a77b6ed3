//! Makes every tokenizer's ranges and word boundaries mean the same in the caller's text.

use std::ops::Range;

use unicode_categories::UnicodeCategories;
use unicode_segmentation::UnicodeSegmentation;

use super::unicode::is_ideograph;
use crate::TokenizedText;

/// Collects the tokens of one text.
pub(super) struct TokenSink<'a> {
    text: &'a str,
    tokens: TokenizedText,
}

impl<'a> TokenSink<'a> {
    pub fn new(text: &'a str) -> Self {
        // Chinese has a token for every three bytes, and English fewer.
        let room = (text.len() / 3 + 8).min(1 << 16);
        let tokens = TokenizedText {
            ids: Vec::with_capacity(room),
            offsets: Vec::with_capacity(room),
            word_ids: Vec::with_capacity(room),
        };
        Self { text, tokens }
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.tokens.truncate(len);
    }

    /// Adds a token, which came from the bytes `range` and which the tokenizer says `starts_word`.
    #[inline]
    pub fn push(&mut self, id: i32, range: Range<usize>, starts_word: bool) {
        let previous = self.tokens.offsets.last().cloned().unwrap_or(0..0);
        let start = self.text.floor_char_boundary(range.start).max(previous.start);
        let end = self.text.ceil_char_boundary(range.end).max(start).max(previous.end);
        let range = self.without_spaces(start..end);

        // Byte-level tokenizers cut between a letter and its accent, but a reader sees one word.
        let is_attached = || {
            range.start == previous.end
                && self.text[range.clone()].starts_with(is_mark)
                && self.text[previous.clone()].ends_with(|c: char| !c.is_whitespace())
        };
        self.push_exact(id, range.clone(), starts_word && !is_attached());
    }

    /// Adds a token whose range and word need no mending: whole characters, not before the last token's.
    #[inline]
    pub fn push_exact(&mut self, id: i32, range: Range<usize>, starts_word: bool) {
        let word = self.tokens.word_ids.last().map_or(0, |word| word + usize::from(starts_word));
        self.tokens.ids.push(id);
        self.tokens.offsets.push(range);
        self.tokens.word_ids.push(word);
    }

    pub fn finish(mut self) -> TokenizedText {
        let mut next_start = self.text.len();
        for range in self.tokens.offsets.iter_mut().rev() {
            range.end = end_of_cluster(self.text, range, next_start);
            next_start = range.start;
        }
        self.tokens
    }

    /// Drops the whitespace before a word, which byte-level and SentencePiece tokens include. A token of nothing but
    /// whitespace drops only its plain spaces.
    #[inline]
    fn without_spaces(&self, range: Range<usize>) -> Range<usize> {
        let bytes = &self.text.as_bytes()[range.clone()];
        let space = usize::from(bytes.first() == Some(&b' '));
        // Outside ASCII, white space starts with one of these bytes.
        if bytes.get(space).is_some_and(|byte| !matches!(byte, 0..=b' ' | 0xc2 | 0xe1..=0xe3)) {
            return range.start + space..range.end;
        }
        let text = &self.text[range.clone()];
        let kept = match text.trim_start() {
            "" => text.trim_start_matches(' '),
            word => word,
        };
        range.end - kept.len()..range.end
    }
}

/// The table of marks is searched, not indexed, so the commonest characters are settled first.
#[inline]
fn is_mark(character: char) -> bool {
    !character.is_ascii() && !is_ideograph(character) && character.is_mark()
}

/// Where `range` ends once it takes in what normalizing removed from its last character, such as an accent or the
/// rest of a composed syllable. It stops short of the next token.
#[inline]
fn end_of_cluster(text: &str, range: &Range<usize>, next_start: usize) -> usize {
    if range.is_empty() || range.end >= next_start || text.as_bytes()[range.end].is_ascii() {
        return range.end;
    }
    let last_character = text.floor_char_boundary(range.end - 1);
    let cluster = text[last_character..next_start].graphemes(true).next().unwrap_or_default();
    range.end.max(last_character + cluster.trim_end().len())
}
