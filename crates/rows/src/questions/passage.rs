//! A tokenized context.

use std::ops::Range;

use diptych_preprocessor::TokenizedText;

use crate::error::WindowError;

/// A context and its tokens, which all of its questions share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passage<'t> {
    text: &'t str,
    /// A title's tokens come first. Its bytes are numbered on from the end of `text`, so that a
    /// range tells which of the two it is in.
    title: &'t str,
    title_tokens: usize,
    ids: Vec<i32>,
    offsets: Vec<Range<usize>>,
}

impl<'t> Passage<'t> {
    /// Takes each token's id and its bytes in `text`, in the order of the text.
    pub fn new(
        text: &'t str,
        tokens: impl IntoIterator<Item = (i32, Range<usize>)>,
    ) -> Result<Self, WindowError> {
        let (ids, offsets): (Vec<_>, Vec<_>) = tokens.into_iter().unzip();
        match offsets.iter().position(|bytes| text.get(bytes.clone()).is_none()) {
            Some(token) => {
                Err(WindowError::InvalidOffsets { token, bytes: offsets[token].clone() })
            }
            None => Ok(Self { text, title: "", title_tokens: 0, ids, offsets }),
        }
    }

    /// Takes the `tokens` that a preprocessor made of `text`.
    pub fn of(text: &'t str, tokens: &TokenizedText) -> Result<Self, WindowError> {
        Self::new(text, tokens.ids().iter().copied().zip(tokens.offsets().iter().cloned()))
    }

    /// This context after a `title`.
    pub fn titled(self, title: Self) -> Self {
        let shift = self.text.len();
        let shifted = title.offsets.iter().map(|bytes| bytes.start + shift..bytes.end + shift);
        Self {
            text: self.text,
            title: title.text,
            title_tokens: title.ids.len(),
            ids: [title.ids, self.ids].concat(),
            offsets: shifted.chain(self.offsets).collect(),
        }
    }

    /// The title, or nothing.
    pub(crate) fn title(&self) -> &'t str {
        self.title
    }

    /// The context or the title, whichever holds `bytes`, and the number of its first byte.
    pub fn part_with(&self, bytes: &Range<usize>) -> (&'t str, usize) {
        if self.is_in_title(bytes) { (self.title, self.text.len()) } else { (self.text, 0) }
    }

    /// Whether `bytes` are in the title.
    pub fn is_in_title(&self, bytes: &Range<usize>) -> bool {
        bytes.start >= self.text.len()
    }

    /// The context.
    pub fn text(&self) -> &'t str {
        self.text
    }

    /// Each token's id.
    pub fn ids(&self) -> &[i32] {
        &self.ids
    }

    /// The bytes that `tokens` cover, without white space at either end, unless nothing is left.
    pub fn bytes_of(&self, tokens: Range<usize>) -> Option<Range<usize>> {
        if tokens.start < self.title_tokens && self.title_tokens < tokens.end {
            return None;
        }
        let offsets = self.offsets.get(tokens)?;
        self.trim(offsets.first()?.start..offsets.last()?.end)
    }

    /// The tokens from the first to the last that overlap `bytes`, white space at its ends aside.
    pub fn tokens_of(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        let bytes = self.trim(bytes)?;
        let (title, context) = self.offsets.split_at(self.title_tokens);
        let (offsets, before) =
            if self.is_in_title(&bytes) { (title, 0) } else { (context, title.len()) };
        let first = offsets.partition_point(|token| token.end <= bytes.start);
        let end = offsets.partition_point(|token| token.start < bytes.end);
        (first < end).then_some(before + first..before + end)
    }

    /// Each token's start and end in the context, in code points, or -1 for a token of the title or of white space.
    pub fn code_points(&self) -> Vec<[i32; 2]> {
        let starts = Vec::from_iter(self.text.char_indices().map(|(at, _)| at));
        let code_point = |byte| starts.partition_point(|&start| start < byte) as i32;
        let place = |token| match self.bytes_of(token..token + 1) {
            Some(bytes) if !self.is_in_title(&bytes) => [bytes.start, bytes.end].map(code_point),
            _ => [-1, -1],
        };
        (0..self.ids.len()).map(place).collect()
    }

    fn trim(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        let (part, shift) = self.part_with(&bytes);
        let from_start = part.get(bytes.start - shift..bytes.end.checked_sub(shift)?)?.trim_start();
        let start = bytes.end - from_start.len();
        (!from_start.is_empty()).then(|| start..start + from_start.trim_end().len())
    }
}
