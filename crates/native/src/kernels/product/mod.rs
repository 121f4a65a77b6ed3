//! The product of two matrices that change from call to call, with a loop over its sums.
//!
//! The right operand is packed into panels that all threads share, and then they take tasks.

mod blocking;
mod packing;
mod task;

use self::blocking::{Blocking, MIN_TASK_WORK};
pub(crate) use self::packing::Lines;
use self::packing::{Pack, Word};
use self::task::Task;
use super::elementwise::BoundLoop;
use super::pairs::PairSet;
use super::rows::MIN_TASK_VALUES;
use super::{Method, tasks};
use crate::buffer::Scratch;
use crate::simd::InstructionSet;

/// Setting a product up costs about as much as this many multiply-adds.
const OVERHEAD: usize = 1 << 14;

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
        let Self { set, matrices, rows, columns, depth, .. } = *self;
        if rows * columns == 0 {
            return;
        }
        let word = match PairSet::of(set) {
            _ if !self.is_bf16 => Word::F32,
            Some(pairs) => Word::Pair(pairs),
            None => Word::Rounded,
        };
        let blocking = Blocking::new(Method::in_f32(set), word, columns, depth);
        let per_task = MIN_TASK_WORK.div_ceil(rows * columns * depth + OVERHEAD);
        tasks::for_each((0..matrices).step_by(per_task), |first| {
            (first..matrices.min(first + per_task))
                .for_each(|matrix| self.multiply(&blocking, matrix));
        });
    }

    fn multiply(&self, blocking: &Blocking, matrix: usize) {
        let Self { rows, scratch, epilogue, .. } = *self;
        let [left, right] = self.operands.map(|(lines, distance)| Lines {
            values: lines.values.skip(matrix * distance),
            ..lines
        });
        let mut packed = scratch.shared().take(blocking.layout().len());
        pack_panels(blocking, right, &mut packed);

        let (threads, panels) = (rayon::current_num_threads(), blocking.layout().panel_count());
        let (band_rows, group) = blocking.task_size(rows, threads);
        let (bands, packed) = (rows.div_ceil(band_rows), &*packed);
        tasks::for_each(0..bands * panels.div_ceil(group), |task| {
            let (row, panel) = (task % bands * band_rows, task / bands * group);
            let (rows, panels) = (row..rows.min(row + band_rows), panel..panels.min(panel + group));
            // SAFETY: no two tasks have both the same rows and the same panels.
            unsafe { Task { blocking, matrix, left, packed, rows, panels, epilogue }.run(scratch) };
        });
    }
}

/// Fills `packed` with each block's panels in turn.
fn pack_panels(blocking: &Blocking, right: Lines<'_>, mut packed: &mut [f32]) {
    let mut parts = Vec::new();
    for words in blocking.blocks() {
        for index in 0..blocking.layout().panel_count() {
            let panel = blocking.panel(&words, index);
            parts.push(Pack {
                part: right.part(panel.columns, blocking.depth_of(&words)),
                word: blocking.word,
                by_line: false,
                packed: packed.split_off_mut(..panel.values.len()).expect("room for every panel"),
                stride: panel.width,
            });
        }
    }
    let per_task = MIN_TASK_VALUES.div_ceil(parts[0].packed.len().max(1));
    tasks::for_each(parts.chunks_mut(per_task), |parts| {
        parts.iter_mut().for_each(|part| part.run(blocking.method.set));
    });
}
