//! Tokenized text: ragged, editable, and still tied to the caller's strings.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

/// One segment of a batch, of ragged shape `[batch, (words), (pieces)]`. It acts as a slice of its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tokenized {
    pub(crate) rows: Vec<TokenizedText>,
    pub(crate) fingerprint: Option<Arc<str>>,
}

impl Tokenized {
    /// Wraps ids that were made elsewhere. Each id is a word of its own, with an empty range.
    pub fn from_raw_ids(rows: impl IntoIterator<Item = impl Into<Vec<i32>>>) -> Self {
        let text = |ids: Vec<i32>| TokenizedText {
            offsets: vec![0..0; ids.len()],
            word_ids: (0..ids.len()).collect(),
            ids,
        };
        Self { rows: rows.into_iter().map(Into::into).map(text).collect(), fingerprint: None }
    }
}

impl Deref for Tokenized {
    type Target = [TokenizedText];

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl DerefMut for Tokenized {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.rows
    }
}

impl IntoIterator for Tokenized {
    type Item = TokenizedText;
    type IntoIter = std::vec::IntoIter<TokenizedText>;

    fn into_iter(self) -> Self::IntoIter {
        self.rows.into_iter()
    }
}

impl<'a> IntoIterator for &'a Tokenized {
    type Item = &'a TokenizedText;
    type IntoIter = std::slice::Iter<'a, TokenizedText>;

    fn into_iter(self) -> Self::IntoIter {
        self.rows.iter()
    }
}

/// The tokens of one text, without special tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TokenizedText {
    pub(crate) ids: Vec<i32>,
    pub(crate) offsets: Vec<Range<usize>>,
    pub(crate) word_ids: Vec<usize>,
}

impl TokenizedText {
    /// The number of tokens.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there are no tokens.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Each token's id.
    pub fn ids(&self) -> &[i32] {
        &self.ids
    }

    /// Each token's id, to change in place: to mask it, for instance.
    pub fn ids_mut(&mut self) -> &mut [i32] {
        &mut self.ids
    }

    /// Each token's range of bytes in the caller's text.
    ///
    /// Ranges lie on character boundaries and never move backwards. Tokens that split one character all have its
    /// range. A range leaves out the space before a word, so a token that is only spaces has an empty one.
    pub fn offsets(&self) -> &[Range<usize>] {
        &self.offsets
    }

    /// The index of each token's word in the text, from 0.
    pub fn word_ids(&self) -> &[usize] {
        &self.word_ids
    }

    /// The ids, word by word.
    pub fn words(&self) -> impl Iterator<Item = &[i32]> {
        self.word_tokens().map(|tokens| &self.ids[tokens])
    }

    /// Each word's range of bytes in the caller's text.
    pub fn word_offsets(&self) -> impl Iterator<Item = Range<usize>> {
        self.word_tokens()
            .map(|tokens| self.offsets[tokens.start].start..self.offsets[tokens.end - 1].end)
    }

    /// Keeps the first `max_tokens` tokens.
    pub fn truncate(&mut self, max_tokens: usize) {
        self.ids.truncate(max_tokens);
        self.offsets.truncate(max_tokens);
        self.word_ids.truncate(max_tokens);
    }

    /// Keeps as many whole words from the start as fit in `max_tokens` tokens.
    pub fn truncate_to_whole_words(&mut self, max_tokens: usize) {
        if let Some(first_cut) = self.word_ids.get(max_tokens) {
            self.truncate(self.word_ids.partition_point(|word| word < first_cut));
        }
    }

    /// Keeps the tokens for which `keep(position, id)` is true. They keep their ranges and word ids.
    pub fn retain(&mut self, mut keep: impl FnMut(usize, i32) -> bool) {
        let mut kept = 0;
        for position in 0..self.len() {
            if keep(position, self.ids[position]) {
                self.ids.swap(kept, position);
                self.offsets.swap(kept, position);
                self.word_ids.swap(kept, position);
                kept += 1;
            }
        }
        self.truncate(kept);
    }

    /// Adds `id` before the token at `position`, or at the end if there is none. It has an empty range and joins the
    /// word of the token after it, or is a word of its own at the end.
    pub fn insert(&mut self, position: usize, id: i32) {
        let position = position.min(self.len());
        let (offset, word) = match self.offsets.get(position) {
            Some(next) => (next.start, self.word_ids[position]),
            None => (
                self.offsets.last().map_or(0, |last| last.end),
                self.word_ids.last().map_or(0, |last| last + 1),
            ),
        };
        self.ids.insert(position, id);
        self.offsets.insert(position, offset..offset);
        self.word_ids.insert(position, word);
    }

    fn word_tokens(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.word_ids.chunk_by(|a, b| a == b).map(move |word| {
            end += word.len();
            end - word.len()..end
        })
    }
}
