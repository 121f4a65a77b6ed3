//! From a word's pieces to tokens with offsets into the caller's text.

use super::super::overlaps::Token;
use super::super::special::SpecialTokens;
use super::aligned::Aligned;

/// One of the tokens that a model cuts a word into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Piece {
    pub id: i32,
    /// The byte of the word at which the next piece starts.
    pub end: usize,
}

/// A normalized stretch of text, and the list that its tokens are added to.
pub(super) struct Output<'a> {
    pub stretch: &'a Aligned<'a>,
    pub as_text: Option<&'a SpecialTokens>,
    pub tokens: &'a mut Vec<Token>,
}

impl Output<'_> {
    /// Adds a word's `pieces`. `in_stretch` gives the place of each byte of the word.
    ///
    /// Gives `None` if a piece may spell out a special token that is to be kept as text.
    #[inline]
    pub fn push_word(
        &mut self,
        pieces: &[Piece],
        in_stretch: impl Fn(usize) -> usize,
    ) -> Option<()> {
        let mut start = 0;
        for &Piece { id, end } in pieces {
            // The unknown token mostly stands for other text. In a name of byte-level BPE, a character is one byte.
            if let Some(name) = self.as_text.and_then(|special| special.name(id))
                && [name.len(), name.chars().count()].contains(&(end - start))
            {
                return None;
            }
            let bytes = self.stretch.source(in_stretch(start), in_stretch(end - 1));
            self.tokens.push(Token { id, bytes, starts_word: start == 0 });
            start = end;
        }
        Some(())
    }
}
