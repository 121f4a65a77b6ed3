//! A text to tag, as overlapping windows.

use std::ops::Range;

use diptych_preprocessor::{PackedRow, RowLayout, TokenizedText};

use super::alignment::{Word, words};
use super::spacing::Spaced;

/// A text's tokens and words, and the windows that cover them. No row is laid out until it is asked for.
#[derive(Debug)]
pub struct WordWindows {
    /// Each token's id.
    pub ids: Vec<i32>,
    /// Each token's bytes in the text.
    pub offsets: Vec<Range<usize>>,
    /// The words.
    pub words: Vec<Word>,
    layout: RowLayout,
    room: usize,
    overlap: usize,
}

impl WordWindows {
    /// Windows of up to `room` tokens, in which a token has an eighth of that as context on either side.
    pub(crate) fn new(
        spaced: &Spaced<'_>,
        tokens: &TokenizedText,
        given: Option<&[Range<usize>]>,
        layout: RowLayout,
        room: usize,
    ) -> Self {
        let words = words(&spaced.text, tokens, given).into_iter();
        let words = words.map(|word| Word { bytes: spaced.original(&word.bytes), ..word });
        Self {
            ids: tokens.ids().to_vec(),
            offsets: tokens.offsets().iter().map(|bytes| spaced.original(bytes)).collect(),
            words: words.filter(|word| given.is_some() || !word.bytes.is_empty()).collect(),
            layout,
            room,
            overlap: 2 * (room / 8),
        }
    }

    /// Makes each window repeat `overlap` tokens of the last. If none would advance, the error is a window's room.
    pub fn overlapping(self, overlap: usize) -> Result<Self, usize> {
        if overlap < self.room { Ok(Self { overlap, ..self }) } else { Err(self.room) }
    }

    /// The number of its rows.
    pub fn window_count(&self) -> usize {
        windows(self.ids.len(), self.room, self.overlap).count()
    }

    /// The tokens in all of its rows.
    pub fn token_count(&self) -> usize {
        let length = self.room.min(self.ids.len()) + self.layout.special_token_count(1);
        self.window_count() * length
    }

    /// Each window's row, and the positions in it of the tokens that it tags. Those are all tokens, in order, once each.
    pub fn rows(&self) -> impl Iterator<Item = (PackedRow, Range<usize>)> {
        windows(self.ids.len(), self.room, self.overlap).map(|[held, owned]| {
            let row = self.layout.lay_out(&[&self.ids[held.clone()]]);
            let first = row.segment_starts[0] + owned.start - held.start;
            (row, first..first + owned.len())
        })
    }

    /// The tokens of one of its words.
    pub fn tokens_of(&self, word: &Word) -> Range<usize> {
        let Some(first) = word.first_token else { return 0..0 };
        let later = self.offsets[first + 1..].partition_point(|bytes| bytes.start < word.bytes.end);
        first..first + 1 + later
    }
}

/// Windows of up to `room` of `count` tokens. Each comes with the tokens that it tags, which have at
/// least half of the `overlap` as context on either side.
fn windows(count: usize, room: usize, overlap: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
    let (before, after, mut done) = (overlap.div_ceil(2), overlap / 2, 0);
    std::iter::from_fn(move || {
        let start = usize::saturating_sub(done, before).min(count.saturating_sub(room));
        let end = count.min(start + room);
        let owned = done..if end == count { count } else { end - after };
        done = owned.end;
        (!owned.is_empty()).then_some([start..end, owned])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_tag_every_token_once() {
        for (count, room) in (0..70).flat_map(|count| [1, 3, 8, 30].map(|room| (count, room))) {
            for overlap in 0..room {
                let windows = Vec::from_iter(windows(count, room, overlap));
                assert!(windows.iter().flat_map(|[_, owned]| owned.clone()).eq(0..count));
                for [held, owned] in windows {
                    assert_eq!(held.len(), room.min(count));
                    assert!(held.start <= owned.start && owned.end <= held.end);
                }
            }
        }
    }
}
