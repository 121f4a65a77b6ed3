//! One thread's share of a product: a band of rows times some panels, a block of depth at a time.

use std::ops::Range;

use super::blocking::Blocking;
use super::packing::{Lines, Pack, Word};
use crate::buffer::{LINE, Scratch};
use crate::kernels::elementwise::{self, BoundLoop, Frame, Number, TILE_VALUES};
use crate::kernels::panels::Panel;
use crate::kernels::scatter::Add;
use crate::kernels::tile::{MAX_ROWS, Tile};
use crate::prefetch::Upcoming;

pub(super) struct Task<'a> {
    pub blocking: &'a Blocking,
    /// Which of the epilogue's matrices this is.
    pub matrix: usize,
    pub left: Lines<'a>,
    /// The right operand: each block's panels in turn.
    pub packed: &'a [f32],
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    pub epilogue: &'a BoundLoop<'a>,
}

/// A block of the band, times one panel.
struct Sweep<'a> {
    words: Range<usize>,
    left: &'a [f32],
    left_stride: usize,
    panel: Panel,
    /// The sums of the earlier blocks, if there are several.
    running: &'a mut [f32],
    /// The panel that comes next, which is far away in the L3 cache.
    next_panel: &'a [f32],
}

impl Task<'_> {
    /// Computes the sums, and hands them to the epilogue.
    ///
    /// # Safety
    ///
    /// No other task may take any of the same sums meanwhile.
    pub unsafe fn run(&self, scratch: &Scratch) {
        let Self { blocking, rows, panels, .. } = self;
        let Blocking { method, word, block_words, .. } = **blocking;
        let in_place = self.left.as_words(word, blocking.depth);
        // An odd number of lines keeps a tile's rows in different sets of the cache.
        let packed_stride = ((block_words / LINE) | 1) * LINE;
        let left_len = if in_place.is_some() { 0 } else { rows.len() * packed_stride };
        let running_len =
            if blocking.words > block_words { rows.len() * method.tile_width() } else { 0 };
        let mut memory = scratch.local().take(left_len + panels.len() * running_len);
        let (left_copy, running) = memory.split_at_mut(left_len);
        let mut frame = self.epilogue.frame();

        for words in blocking.blocks() {
            let (left, left_stride) = match in_place {
                Some((values, stride)) => (&values[rows.start * stride + words.start..], stride),
                None => {
                    let part = self.left.part(rows.clone(), blocking.depth_of(&words));
                    Pack { part, word, by_line: true, packed: left_copy, stride: packed_stride }
                        .run(method.set);
                    (&*left_copy, packed_stride)
                }
            };
            let next_block =
                blocking.block_at(if words.end < blocking.words { words.end } else { 0 });
            for index in panels.clone() {
                // After the last block, this thread's next task will probably have the same panels.
                let next_panel = match index + 1 < panels.end {
                    true => blocking.panel(&words, index + 1).values,
                    false => blocking.panel(&next_block, panels.start).values,
                };
                let sweep = Sweep {
                    words: words.clone(),
                    left,
                    left_stride,
                    panel: blocking.panel(&words, index),
                    running: &mut running[(index - panels.start) * running_len..][..running_len],
                    next_panel: &self.packed[next_panel],
                };
                // SAFETY: the caller has these sums to itself.
                unsafe { self.sweep(sweep, &mut frame) };
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    unsafe fn sweep(&self, sweep: Sweep<'_>, frame: &mut Frame<'_>) {
        let Sweep { words, left, left_stride, panel, running, next_panel } = sweep;
        let (Blocking { method, word, .. }, rows) = (*self.blocking, self.rows.len());
        let (is_first, is_last) = (words.start == 0, words.end == self.blocking.words);
        let (width, real_width, tiles) =
            (panel.width, panel.columns.len(), rows.div_ceil(MAX_ROWS));
        let mut upcoming = next_panel.chunks(next_panel.len().div_ceil(tiles).max(1));

        // The epilogue takes as many tiles at once as fill its registers.
        let together = TILE_VALUES / method.tile_width() / MAX_ROWS * MAX_ROWS;
        for first in (0..rows).step_by(together) {
            let count = together.min(rows - first);
            let finished = elementwise::Tile {
                matrix: self.matrix,
                rows: self.rows.start + first..self.rows.start + first + count,
                columns: panel.columns.clone(),
            };
            let so_far =
                running.get_mut(first * width..(first + count) * width).unwrap_or_default();
            let sums = &mut frame.sums()[..count * width];
            let output = if is_first && !is_last { &mut *so_far } else { &mut *sums };
            for row in (0..count).step_by(MAX_ROWS) {
                if is_last {
                    let start = finished.rows.start + row;
                    let rows = start..finished.rows.end.min(start + MAX_ROWS);
                    self.epilogue.prefetch(&elementwise::Tile { rows, ..finished.clone() });
                }
                let mut tile = Tile {
                    rows: MAX_ROWS.min(count - row),
                    width,
                    left: &left[(first + row) * left_stride..],
                    left_stride,
                    panel: &self.packed[panel.values.clone()],
                    output: &mut output[row * width..],
                    output_stride: width,
                    upcoming: &Upcoming::weights(upcoming.next().unwrap_or_default()),
                };
                match word {
                    Word::Pair(pairs) => tile.multiply_with(pairs),
                    Word::F32 | Word::Rounded => tile.multiply(method),
                }
            }
            if !is_first {
                let (sum, term) = if is_last { (&mut *sums, so_far) } else { (so_far, &mut *sums) };
                method.set.run(Add { number: Number::Float, sum, term });
            }
            if is_last {
                for row in (1..count).take_while(|_| real_width < width) {
                    sums.copy_within(row * width..row * width + real_width, row * real_width);
                }
                // SAFETY: the caller has these sums to itself.
                unsafe { frame.run(&finished) };
            }
        }
    }
}
