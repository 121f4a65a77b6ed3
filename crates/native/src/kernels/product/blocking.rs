//! How a product is cut into blocks of depth, panels and tasks.

use std::ops::Range;

use super::packing::Word;
use crate::buffer::LINE;
use crate::kernels::Method;
use crate::kernels::panels::{Panel, PanelLayout};
use crate::kernels::tile::MAX_ROWS;

/// The most words of depth in a block. A band's share of one and two panels' then fit the L2 cache.
const BLOCK_WORDS: usize = 512;
/// The most rows in a band. Each band reads all its panels again, from the L3 cache.
const BAND_ROWS: usize = 96;
/// Panels of more values than this do not stay in the L3 cache either, so their bands are twice as tall.
const CACHED_VALUES: usize = 1 << 20;
/// The most columns in a task that has several blocks, whose running sums stay in the L2 cache.
const RUNNING_COLUMNS: usize = 768;
/// Fewer multiply-adds than this are done sooner than another thread can be handed them.
pub(super) const MIN_TASK_WORK: usize = 1 << 19;

#[derive(Clone, Copy)]
pub(super) struct Blocking {
    pub method: Method,
    pub word: Word,
    columns: usize,
    pub depth: usize,
    /// The depth in words, and the most of them in a block.
    pub words: usize,
    pub block_words: usize,
}

impl Blocking {
    /// Blocks depend only on the depth, so a sum is the same to the bit however the tasks are cut.
    pub fn new(method: Method, word: Word, columns: usize, depth: usize) -> Self {
        let words = depth.div_ceil(word.steps());
        let block_words =
            words.max(1).div_ceil(words.max(1).div_ceil(BLOCK_WORDS)).next_multiple_of(LINE);
        Self { method, word, columns, depth, words, block_words }
    }

    /// The words of each block. There is one even if there is no depth, so that the sums are zeros.
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.words.max(1)).step_by(self.block_words).map(|start| self.block_at(start))
    }

    pub fn block_at(&self, start: usize) -> Range<usize> {
        start..self.words.min(start + self.block_words)
    }

    /// The steps of depth in these words.
    pub fn depth_of(&self, words: &Range<usize>) -> Range<usize> {
        words.start * self.word.steps()..self.depth.min(words.end * self.word.steps())
    }

    /// The layout of the whole right operand, of which each block takes its share in turn.
    pub fn layout(&self) -> PanelLayout {
        PanelLayout::new(self.method, self.words, self.columns)
    }

    /// A block's panel, with its place among all the packed values.
    pub fn panel(&self, words: &Range<usize>, index: usize) -> Panel {
        let layout = PanelLayout::new(self.method, words.len(), self.columns);
        let (panel, start) = (layout.panel(index), words.start * layout.padded_columns());
        Panel { values: start + panel.values.start..start + panel.values.end, ..panel }
    }

    /// The rows of a task's band, and the number of its panels.
    pub fn task_size(&self, rows: usize, threads: usize) -> (usize, usize) {
        let panels = self.layout().panel_count();
        let wanted = (4 * threads).min(rows * self.columns * self.words / MIN_TASK_WORK).max(1);
        let is_large = self.words * self.columns > CACHED_VALUES;
        let mut bands = rows.div_ceil(if is_large { 2 * BAND_ROWS } else { BAND_ROWS });
        let mut groups = wanted.div_ceil(bands).min(panels);
        if self.words > self.block_words {
            groups = groups.max(self.columns.div_ceil(RUNNING_COLUMNS));
        }
        bands = bands.max(wanted / groups);
        if bands * groups > threads {
            // Otherwise some threads would idle through the last round of tasks.
            bands = (bands * groups).next_multiple_of(threads).div_ceil(groups);
        }
        (rows.div_ceil(bands).next_multiple_of(MAX_ROWS), panels.div_ceil(groups))
    }
}
