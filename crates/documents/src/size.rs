//! How much of a passage a text takes up.

use std::ops::Add;

use diptych_segmentation::is_unspaced;

/// A passage has at most this many bytes for each word that it may have. Carriage returns before line feeds
/// are not counted, so that a document is cut alike whichever line ends it has.
pub const MAX_BYTES_PER_WORD: usize = 32;

/// The length of a text, in words and in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    /// A run of characters between spaces is two, and a character of an unspaced script is one.
    half_words: usize,
    bytes: usize,
}

impl Size {
    /// The most that a passage of `words` may hold.
    pub(crate) fn limit(words: usize) -> Self {
        Self { half_words: 2 * words, bytes: MAX_BYTES_PER_WORD * words }
    }

    pub(crate) fn of(text: &str) -> Self {
        // Most texts are ASCII, whose words can be counted with no branch.
        if text.is_ascii() && !text.contains('\r') {
            let is_space = |byte: u8| matches!(byte, b' ' | b'\t'..=b'\r');
            let (bytes, later) = (text.as_bytes(), text.as_bytes().get(1..).unwrap_or_default());
            let ends =
                bytes.iter().zip(later).filter(|&(&byte, &next)| !is_space(byte) & is_space(next));
            let words =
                ends.count() + usize::from(bytes.last().is_some_and(|&last| !is_space(last)));
            return Self { half_words: 2 * words, bytes: bytes.len() };
        }
        Self::prefix(text, Self { half_words: usize::MAX, bytes: usize::MAX }).1
    }

    /// The end of the longest start of `text` that fits in `limit`, and its size.
    pub(crate) fn prefix(text: &str, limit: Self) -> (usize, Self) {
        let (mut size, mut is_in_word, mut previous) = (Self::default(), false, '\0');
        for (at, character) in text.char_indices() {
            let (half_words, is_word) = match character {
                '!'..='~' => (if is_in_word { 0 } else { 2 }, true),
                ' ' => (0, false),
                _ if is_unspaced(character) => (1, false),
                _ if character.is_whitespace() || is_wide_punctuation(character) => (0, false),
                _ => (if is_in_word { 0 } else { 2 }, true),
            };
            let bytes =
                if (previous, character) == ('\r', '\n') { 0 } else { character.len_utf8() };
            let next = size + Self { half_words, bytes };
            if !next.fits(limit) {
                return (at, size);
            }
            (size, is_in_word, previous) = (next, is_word, character);
        }
        (text.len(), size)
    }

    pub(crate) fn fits(self, limit: Self) -> bool {
        self.half_words <= limit.half_words && self.bytes <= limit.bytes
    }

    pub(crate) fn words(self) -> usize {
        self.half_words / 2
    }

    pub(crate) fn halved(self) -> Self {
        Self { half_words: self.half_words / 2, bytes: self.bytes / 2 }
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self {
            half_words: self.half_words.saturating_sub(other.half_words),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }

    /// The size of each of the fewest equal parts that fit in `limit`. Bytes, which depend on how a text is
    /// wrapped, count only if they need more parts than its words do.
    pub(crate) fn share(self, limit: Self) -> Self {
        let by_words = self.half_words.div_ceil(limit.half_words).max(1);
        match self.bytes.div_ceil(limit.bytes) {
            by_bytes if by_bytes > by_words => {
                Self { bytes: self.bytes.div_ceil(by_bytes), ..limit }
            }
            _ => Self { half_words: self.half_words.div_ceil(by_words).max(2), ..limit },
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { half_words: self.half_words + other.half_words, bytes: self.bytes + other.bytes }
    }
}

/// Whether this is Chinese or Japanese punctuation, which has no spaces around it.
pub(crate) fn is_wide_punctuation(character: char) -> bool {
    matches!(character, '\u{3001}'..='\u{303F}' | '・' | '\u{FF01}'..='\u{FF65}')
        && !character.is_alphanumeric()
}
