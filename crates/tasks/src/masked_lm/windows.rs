//! A text with masks, as windows.

use std::ops::Range;

use diptych_preprocessor::{PackedRow, RowLayout};

/// A text's tokens, and a window with each mask in its middle. No row is laid out until it is asked for.
#[derive(Debug)]
pub struct MaskWindows {
    /// Each token's id.
    pub ids: Vec<i32>,
    /// The indices of the masks among them.
    pub masks: Vec<usize>,
    pub(super) layout: RowLayout,
    /// The most tokens of the text in a row.
    pub(super) room: usize,
}

impl MaskWindows {
    /// The number of its rows.
    pub fn window_count(&self) -> usize {
        self.windows().count()
    }

    /// The tokens in all of its rows.
    pub fn token_count(&self) -> usize {
        self.windows().map(|(held, _)| held.len() + self.layout.special_token_count(1)).sum()
    }

    /// Each window's row, with the positions in it of the masks that it is for.
    pub fn rows(&self) -> impl Iterator<Item = (PackedRow, Vec<usize>)> {
        self.windows().map(|(held, masks)| {
            let row = self.layout.lay_out(&[&self.ids[held.clone()]]);
            let places = masks.iter().map(|mask| row.segment_starts[0] + mask - held.start);
            let places = places.collect();
            (row, places)
        })
    }

    /// The whole text between its special tokens, with `id` in the place of the mask at this `index` among the masks.
    pub fn filled(&self, index: usize, id: i32) -> Vec<i32> {
        let mut row = self.layout.lay_out(&[&self.ids]);
        row.word_ids[row.segment_starts[0] + self.masks[index]] = id;
        row.word_ids
    }

    /// The tokens that each window holds, and its masks.
    fn windows(&self) -> impl Iterator<Item = (Range<usize>, &[usize])> {
        let (count, room) = (self.ids.len(), self.room);
        let start =
            move |mask: usize| mask.saturating_sub(room / 2).min(count.saturating_sub(room));
        let groups = self.masks.chunk_by(move |&a, &b| start(a) == start(b));
        groups.map(move |masks| (start(masks[0])..count.min(start(masks[0]) + room), masks))
    }
}
