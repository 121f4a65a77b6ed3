use std::ops::Range;

use crate::error::{Error, Result};

/// A context and its tokens, which all of its questions share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passage<'t> {
    text: &'t str,
    ids: Vec<i32>,
    offsets: Vec<Range<usize>>,
}

impl<'t> Passage<'t> {
    /// Takes each token's id and its bytes in `text`, in the order of the text.
    pub fn new(
        text: &'t str,
        tokens: impl IntoIterator<Item = (i32, Range<usize>)>,
    ) -> Result<Self> {
        let (ids, offsets): (Vec<_>, Vec<_>) = tokens.into_iter().unzip();
        match offsets.iter().position(|bytes| text.get(bytes.clone()).is_none()) {
            Some(token) => Err(Error::InvalidOffsets { token, bytes: offsets[token].clone() }),
            None => Ok(Self { text, ids, offsets }),
        }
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
        let offsets = self.offsets.get(tokens)?;
        self.trim(offsets.first()?.start..offsets.last()?.end)
    }

    /// The tokens from the first to the last that overlap `bytes`, white space at its ends aside.
    pub fn tokens_of(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        let bytes = self.trim(bytes)?;
        let first = self.offsets.partition_point(|token| token.end <= bytes.start);
        let end = self.offsets.partition_point(|token| token.start < bytes.end);
        (first < end).then_some(first..end)
    }

    fn trim(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        let from_start = self.text.get(bytes.clone())?.trim_start();
        let start = bytes.end - from_start.len();
        (!from_start.is_empty()).then(|| start..start + from_start.trim_end().len())
    }
}
