//! The order of a dense layer's tiles, and their sharing among threads.

use std::ops::Range;
use std::ptr::{null, null_mut};

use rayon::prelude::*;

use super::finish::{Finish, Last, Rows};
use super::{Call, Epilogue, Output};
use crate::buffer::LINE;
use crate::cache::band_rows;
use crate::kernels::narrow::{Rectangle, RowFormat};
use crate::prefetch::Upcoming;
use crate::simd::InstructionSet;

/// The most columns that a task narrows together. Their sums stay in the L1 cache.
const MAX_SPAN: usize = 512;

/// A band of fewer rows spends too long waiting for the weights.
const MIN_BAND_ROWS: usize = 24;

/// Weights that are cut into panels of columns.
pub(crate) trait Panels: Sync {
    fn shape(&self) -> Shape;

    /// The memory of these panels.
    fn words(&self, panels: Range<usize>) -> &[f32];

    /// It must be inlined. A copy of `work` would wait until the last tile's results have reached the cache.
    fn multiply(&self, work: Work<'_>);
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub tile_rows: usize,
    /// The columns in a whole panel.
    pub width: usize,
    pub columns: usize,
    /// The bytes that a tile reads of each left-hand row.
    pub row_bytes: usize,
}

impl Shape {
    /// The panels that a task needs in order to narrow its columns to `format`, unless they are too many.
    pub(super) fn span_for(self, format: &RowFormat) -> Option<usize> {
        let (span, panels) = (format.span(), format.span().div_ceil(self.width));
        let is_aligned = span >= format.width || (panels * self.width).is_multiple_of(span);
        (is_aligned && span <= MAX_SPAN).then_some(panels)
    }
}

/// One tile: the product of some rows of `left` and a panel.
pub(crate) struct Work<'a> {
    pub left: &'a [f32],
    pub rows: Range<usize>,
    pub panel: usize,
    /// Room for a whole tile, whose rows start `stride` apart.
    pub sums: &'a mut [f32],
    pub stride: usize,
    pub upcoming: &'a Upcoming<'a>,
}

/// What the sums are added to.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    Nothing,
    Bias(&'a [f32]),
    /// The sums of earlier blocks of depth, which the output holds.
    Output,
}

/// One pass of panels over all the rows.
pub(crate) struct Sweep<'a, P> {
    pub set: InstructionSet,
    pub panels: &'a P,
    pub start: Start<'a>,
    /// Whether the operands are so coarse that a cheaper GELU will do.
    pub is_rough: bool,
    pub call: Call<'a>,
    pub output: Output<'a>,
}

/// A band of rows, times the panels for some neighbouring columns of the output.
struct Task {
    rows: Range<usize>,
    panels: Range<usize>,
    /// The panels that the thread is likely to take next.
    next: Range<usize>,
}

impl<P: Panels> Sweep<'_, P> {
    /// A band of rows stays in the L2 cache while panel after panel passes over it. Splitting by
    /// panel too lets one short sequence keep every thread busy.
    pub fn run(&self) {
        let (shape, Call { rows, epilogue, .. }) = (self.panels.shape(), self.call);
        let width = epilogue.width(shape.columns);
        assert_eq!(width, self.output.format.map_or(self.output.rows.width(), |it| it.width));
        assert!(rows <= self.output.rows.rows());
        assert!(epilogue.residual.is_none_or(|residual| residual.len() == rows * width));
        assert!(self.output.format.is_none() || !matches!(self.start, Start::Output));
        if rows == 0 {
            return;
        }
        let span = self.output.format.and_then(|format| shape.span_for(format)).unwrap_or(1);
        let panels = width.div_ceil(shape.width);
        let spans = panels.div_ceil(span);
        let for_cache = rows.div_ceil(band_rows(shape.row_bytes, shape.row_bytes * shape.width));
        let for_threads = rayon::current_num_threads().div_ceil(spans).min(rows / MIN_BAND_ROWS);
        let band = rows.div_ceil(for_cache.max(for_threads)).next_multiple_of(shape.tile_rows);
        (0..rows.div_ceil(band) * spans).into_par_iter().with_max_len(1).for_each(|task| {
            let first = task / spans * band;
            let [panels, next] = [task, task + 1]
                .map(|task| task % spans * span)
                .map(|first| first..panels.min(first + span));
            // SAFETY: no two tasks have both the same rows and the same columns of the output.
            unsafe { self.fill(shape, Task { rows: first..rows.min(first + band), panels, next }) };
        });
    }

    /// # Safety
    ///
    /// Nothing else may use the task's part of the output meanwhile.
    unsafe fn fill(&self, shape: Shape, Task { rows, panels, next }: Task) {
        let Call { left, epilogue, scratch, .. } = self.call;
        let width = epilogue.width(shape.columns);
        let columns = panels.start * shape.width..width.min(panels.end * shape.width);
        // A gated layer has a half for the gates and then one for the values, each from its first panel.
        let firsts = epilogue.gate.map(|gate| gate.split([0, width / shape.width]));
        let halves = firsts.as_ref().map_or(&[0][..], |firsts| firsts);
        let half_stride = panels.len() * shape.width;
        let stride = halves.len() * half_stride;
        let mut sums = scratch.local().take(shape.tile_rows * stride);
        let sums = &mut sums[..];

        // The next task's panels come from far away, so each tile fetches a share of them.
        let tiles = rows.len().div_ceil(shape.tile_rows) * panels.len();
        let mut upcoming = [0, halves.len() - 1].map(|half| {
            let words = self.panels.words(halves[half] + next.start..halves[half] + next.end);
            words.chunks(words.len().div_ceil(tiles).next_multiple_of(LINE))
        });
        for first in rows.clone().step_by(shape.tile_rows) {
            let rows = first..rows.end.min(first + shape.tile_rows);
            for (half, first_panel) in halves.iter().enumerate() {
                for (index, panel) in panels.clone().enumerate() {
                    self.panels.multiply(Work {
                        left,
                        rows: rows.clone(),
                        panel: first_panel + panel,
                        sums: &mut sums[half * half_stride + index * shape.width..],
                        stride,
                        upcoming: &Upcoming {
                            weights: upcoming[half].next().unwrap_or_default(),
                            corners: self.corners(rows.start * width + columns.start),
                            columns: columns.len(),
                            stride: width,
                        },
                    });
                }
            }
            let sums = Sums { values: &mut *sums, stride, rows, columns: columns.clone() };
            // SAFETY: the caller has these rows and columns to itself.
            unsafe { self.finish(sums, width) };
        }
    }

    /// Where the value of this index lies in the f32 output and in the residual, or null.
    #[inline(always)]
    fn corners(&self, index: usize) -> [*const f32; 2] {
        let output = self.output.format.map_or(self.output.rows.address(index), |_| null_mut());
        let residual =
            self.call.epilogue.residual.map(|values| values.as_ptr().wrapping_add(index));
        [output, residual.unwrap_or(null())]
    }

    /// Applies the bias and the epilogue to `sums`, and stores the result in an output of this `width`.
    ///
    /// # Safety
    ///
    /// Nothing else may use the same rows and columns of the output meanwhile.
    unsafe fn finish(&self, Sums { values, stride, rows, columns }: Sums<'_>, width: usize) {
        let Epilogue { residual, activation, gate } = self.call.epilogue;
        let corner = rows.start * width + columns.start;
        let sums = Rows { start: values.as_mut_ptr(), stride };
        let output = Rows { start: self.output.rows.address(corner), stride: width };
        let target = if self.output.format.is_some() { sums } else { output };
        let start_from = |column| match self.start {
            Start::Nothing => None,
            Start::Bias(bias) => Some(Rows::of(&bias[column..][..columns.len()], 0)),
            Start::Output => Some(output),
        };
        let residual = residual.map(|residual| Rows::of(&residual[corner..], width));
        let finish = |sums, column, last, target| {
            let (rows, columns, terms) =
                (rows.len(), columns.len(), [start_from(column), residual]);
            // SAFETY: `run` checked the sizes of the output and the residual, `fill` took room for
            // the sums, and the caller has this part of the output to itself.
            unsafe { Finish { rows, columns, sums, terms, last, target }.run(self.set) }
        };
        let activate = Last::activation(activation, self.is_rough);
        match gate.map(|gate| gate.split([columns.start, width + columns.start])) {
            None => finish(sums, columns.start, activate, target),
            Some([gate_column, value_column]) => {
                let values = Rows { start: sums.start.wrapping_add(stride / 2), stride };
                finish(sums, gate_column, activate, sums);
                finish(values, value_column, Last::Times(sums), target);
            }
        }
        if let Some(format) = self.output.format {
            // SAFETY: the caller makes the same promise, and `span_for` gave whole spans.
            unsafe { format.store(Rectangle { values, stride, rows, columns }, self.output.rows) };
        }
    }
}

/// The sums for a rectangle of the output. With a gate, each row has the gates' and then the values'.
struct Sums<'a> {
    values: &'a mut [f32],
    stride: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}
