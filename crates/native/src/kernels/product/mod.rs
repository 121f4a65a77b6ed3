//! The product of two matrices that change from call to call, with a loop over its sums.
//!
//! The right operand is packed into panels that all threads share. A task then takes a band of rows
//! and some panels, one block of depth at a time. The blocks depend only on the depth, so a sum is
//! the same to the bit however the tasks are cut.

mod packing;

use std::ops::Range;

pub(crate) use self::packing::Lines;
use self::packing::{Pack, Word};
use super::Method;
use super::elementwise::{self, BoundLoop, Number, TILE_VALUES};
use super::floats::Floats;
use super::pairs::PairSet;
use super::panels::PanelLayout;
use super::rows::MIN_TASK_VALUES;
use super::scatter::Add;
use super::tasks;
use super::tile::{MAX_ROWS, Tile};
use crate::buffer::{LINE, Scratch};
use crate::simd::InstructionSet;

/// The most words of depth in a block. A band's share of one and two panels' then fit the L2 cache.
const BLOCK_WORDS: usize = 512;
/// The most rows in a band. Each band reads all its panels again, from the L3 cache.
const BAND_ROWS: usize = 96;
/// The most columns in a task that has several blocks, whose running sums stay in the L2 cache.
const RUNNING_COLUMNS: usize = 768;
/// Fewer multiply-adds than this are done sooner than another thread can be handed them.
const MIN_TASK_WORK: usize = 1 << 19;

/// `matrices` products of `[rows, depth]` and `[depth, columns]`.
pub(crate) struct Product<'a> {
    pub set: InstructionSet,
    /// Whether the operands are rounded to bf16. The sums are f32 either way.
    pub is_bf16: bool,
    pub matrices: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// Each operand's first matrix, and the distance to the next.
    pub operands: [(Lines<'a>, usize); 2],
    pub scratch: &'a Scratch,
    /// What is done with the sums. It has the product's shape.
    pub epilogue: &'a BoundLoop<'a>,
}

impl Product<'_> {
    pub fn run(&self) {
        let work = self.rows * self.columns * self.depth.max(1);
        if work == 0 {
            return;
        }
        let word = match PairSet::of(self.set) {
            _ if !self.is_bf16 => Word::F32,
            Some(pairs) => Word::Pair(pairs),
            None => Word::Rounded,
        };
        let words = word.count(self.depth);
        let block_words =
            words.div_ceil(words.div_ceil(BLOCK_WORDS).max(1)).next_multiple_of(LINE).max(LINE);
        // Setting a small product up costs about as much as this many multiply-adds.
        let per_task = MIN_TASK_WORK.div_ceil(work.max(1 << 14));
        tasks::for_each((0..self.matrices).step_by(per_task), |first| {
            for matrix in first..self.matrices.min(first + per_task) {
                let [left, right] = self.operands.map(|(lines, distance)| Lines {
                    values: lines.values.skip(matrix * distance),
                    ..lines
                });
                OneProduct { all: self, matrix, left, right, word, words, block_words }.run();
            }
        });
    }
}

struct OneProduct<'a> {
    all: &'a Product<'a>,
    matrix: usize,
    left: Lines<'a>,
    right: Lines<'a>,
    word: Word,
    /// The depth, in words.
    words: usize,
    block_words: usize,
}

impl OneProduct<'_> {
    fn run(&self) {
        let Product { rows, scratch, .. } = *self.all;
        let layout = self.layout(self.words);
        let mut panels = scratch.shared().take(layout.len());
        self.pack_right(&mut panels);

        let (band_rows, group) = self.task_size(layout.panel_count());
        let groups = layout.panel_count().div_ceil(group);
        tasks::for_each(0..rows.div_ceil(band_rows) * groups, |task| {
            let (row, panel) = (task / groups * band_rows, task % groups * group);
            let own = panel..layout.panel_count().min(panel + group);
            // SAFETY: no two tasks have both the same rows and the same panels.
            unsafe { self.multiply(row..rows.min(row + band_rows), own, &panels) };
        });
    }

    fn method(&self) -> Method {
        Method::in_f32(self.all.set)
    }

    fn layout(&self, words: usize) -> PanelLayout {
        PanelLayout::new(self.method(), words, self.all.columns)
    }

    /// The blocks of depth. There is one even if there is no depth, so that the sums are zeros.
    fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.words.max(1)).step_by(self.block_words);
        starts.map(|start| start..self.words.min(start + self.block_words))
    }

    /// The rows of a task's band, and the number of its panels.
    fn task_size(&self, panels: usize) -> (usize, usize) {
        let Product { rows, columns, .. } = *self.all;
        let threads = rayon::current_num_threads();
        let wanted = (4 * threads).min(rows * columns * self.words / MIN_TASK_WORK).max(1);
        let mut bands = rows.div_ceil(BAND_ROWS);
        let mut groups = wanted.div_ceil(bands).min(panels);
        if self.words > self.block_words {
            groups = groups.max(columns.div_ceil(RUNNING_COLUMNS));
        }
        bands = bands.max(wanted / groups);
        if bands * groups > threads {
            // Otherwise some threads would idle through the last round of tasks.
            bands = (bands * groups).next_multiple_of(threads).div_ceil(groups);
        }
        (rows.div_ceil(bands).next_multiple_of(MAX_ROWS), panels.div_ceil(groups))
    }

    /// Fills `packed` with each block's panels in turn.
    fn pack_right(&self, mut packed: &mut [f32]) {
        let mut parts = Vec::new();
        for words in self.blocks() {
            for panel in self.layout(words.len()).panels() {
                parts.push(Pack {
                    source: self.right,
                    word: self.word,
                    depth: self.all.depth,
                    lines: panel.columns,
                    words: words.clone(),
                    by_line: false,
                    packed: packed
                        .split_off_mut(..panel.values.len())
                        .expect("room for every panel"),
                    stride: panel.width,
                });
            }
        }
        let per_task = MIN_TASK_VALUES.div_ceil(parts[0].packed.len().max(1));
        tasks::for_each(parts.chunks_mut(per_task), |parts| {
            parts.iter_mut().for_each(|part| part.run(self.all.set))
        });
    }

    /// Computes `rows` in the columns of the panels `own`, and hands them to the epilogue.
    ///
    /// # Safety
    ///
    /// No other call may take any of the same sums meanwhile.
    unsafe fn multiply(&self, rows: Range<usize>, own: Range<usize>, packed: &[f32]) {
        let Product { set, depth, scratch, epilogue, .. } = *self.all;
        let (method, word) = (self.method(), self.word);
        let full_width = method.tile_width();
        let in_place = match (self.left, word) {
            (Lines { values: Floats::F32(values), is_along_depth: true, stride }, Word::F32) => {
                Some((values, stride))
            }
            _ => None,
        };
        // An odd number of lines keeps a tile's rows in different sets of the cache.
        let packed_stride = (self.block_words / LINE | 1) * LINE;
        let left_len = if in_place.is_some() { 0 } else { rows.len() * packed_stride };
        let running_len =
            if self.words > self.block_words { own.len() * rows.len() * full_width } else { 0 };
        let mut memory = scratch.local().take(left_len + running_len);
        let (left_copy, running) = memory.split_at_mut(left_len);
        let mut frame = epilogue.frame();
        let finished_rows = TILE_VALUES / full_width / MAX_ROWS * MAX_ROWS;

        for words in self.blocks() {
            let (is_first, is_last) = (words.start == 0, words.end == self.words);
            let layout = self.layout(words.len());
            let block = &packed[words.start * layout.padded_columns()..];
            let (left, left_stride) = match in_place {
                Some((values, stride)) => (&values[rows.start * stride + words.start..], stride),
                None => {
                    let (source, lines, stride) = (self.left, rows.clone(), packed_stride);
                    let (words, packed) = (words.clone(), &mut *left_copy);
                    Pack { source, word, depth, lines, words, by_line: true, packed, stride }
                        .run(set);
                    (&*left_copy, packed_stride)
                }
            };
            for index in own.clone() {
                let panel = layout.panel(index);
                let (width, values) = (panel.width, &block[panel.values.clone()]);
                // The next panel comes from far away, so each tile fetches a share of it.
                let next = match (index + 1 < own.end, is_last) {
                    (true, _) => &block[panel.values.end..],
                    (false, false) => {
                        let next = self.layout(self.block_words.min(self.words - words.end));
                        &block[layout.len() + next.panel(own.start).values.start..]
                    }
                    (false, true) => &[],
                };
                let next = &next[..next.len().min(values.len())];
                let mut upcoming =
                    next.chunks(next.len().div_ceil(rows.len().div_ceil(MAX_ROWS)).max(1));

                for first in (0..rows.len()).step_by(finished_rows) {
                    let count = finished_rows.min(rows.len() - first);
                    let tile = elementwise::Tile {
                        matrix: self.matrix,
                        rows: rows.start + first..rows.start + first + count,
                        columns: panel.columns.clone(),
                    };
                    if is_last {
                        epilogue.prefetch(&tile);
                    }
                    let at = (index - own.start) * rows.len() * full_width + first * width;
                    let so_far = running.get_mut(at..at + count * width).unwrap_or_default();
                    let sums = &mut frame.sums()[..count * width];
                    let output = if is_first && !is_last { &mut *so_far } else { &mut *sums };
                    for row in (0..count).step_by(MAX_ROWS) {
                        let tile = Tile {
                            rows: MAX_ROWS.min(count - row),
                            width,
                            left: &left[(first + row) * left_stride..],
                            left_stride,
                            panel: values,
                            output: &mut output[row * width..],
                            output_stride: width,
                            upcoming: upcoming.next().unwrap_or_default(),
                        };
                        match word {
                            Word::Pair(pairs) => tile.multiply_pairs(pairs),
                            Word::F32 | Word::Rounded => tile.multiply(method),
                        }
                    }
                    match (is_first, is_last) {
                        (true, _) => {}
                        (false, false) => {
                            set.run(Add { number: Number::Float, sum: so_far, term: sums })
                        }
                        (false, true) => {
                            set.run(Add { number: Number::Float, sum: sums, term: so_far })
                        }
                    }
                    if is_last {
                        let real = panel.columns.len();
                        for row in (1..count).filter(|_| real < width) {
                            sums.copy_within(row * width..row * width + real, row * real);
                        }
                        // SAFETY: the caller has these sums to itself.
                        unsafe { frame.run(&tile) };
                    }
                }
            }
        }
    }
}
