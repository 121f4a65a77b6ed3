//! Computing a dense layer's tasks, tile by tile.

use std::ops::Range;
use std::ptr::{null, null_mut};

use diptych_ops::Activation;
use rayon::prelude::*;

use super::finish::{Finish, Last, Rows};
use super::schedule::{Schedule, Shape, Task};
use super::{Call, Epilogue, Output};
use crate::buffer::LINE;
use crate::kernels::submatrix::Submatrix;
use crate::prefetch::Upcoming;
use crate::simd::InstructionSet;

/// Weights that are cut into panels of columns.
pub(crate) trait Panels: Sync {
    fn shape(&self) -> Shape;

    /// The memory of these panels.
    fn words(&self, panels: Range<usize>) -> &[f32];

    /// It must be inlined. A copy of `work` would wait until the last tile's results have reached the cache.
    fn multiply(&self, work: Work<'_>);

    /// Whether it has [`Self::multiply_into`].
    const ADDS_TERMS: bool = false;

    /// Writes the tile with its bias and residual to `place`, and not to its sums.
    ///
    /// # Safety
    ///
    /// The place must have room for a whole tile, which nothing else may use meanwhile.
    unsafe fn multiply_into(&self, _: &Work<'_>, _: Place<'_>) {
        unreachable!("these panels add no terms")
    }
}

/// Where a tile's result goes.
pub(crate) struct Place<'a> {
    pub corner: *mut f32,
    /// The distance between two rows, here and in the residual.
    pub stride: usize,
    pub residual: Option<&'a [f32]>,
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

impl<P: Panels> Sweep<'_, P> {
    pub fn run(&self) {
        let (whole, Call { rows, epilogue, thirds, .. }) = (self.panels.shape(), self.call);
        let shape = Shape { columns: thirds.map_or(whole.columns, |it| 3 * it.width), ..whole };
        let width = epilogue.width(shape.columns);
        assert_eq!(width, self.output.format.map_or(self.output.rows.width(), |it| it.width));
        assert!(rows <= self.output.rows.rows());
        assert!(epilogue.residual.is_none_or(|residual| residual.len() == rows * width));
        assert!(self.output.format.is_none() || !matches!(self.start, Start::Output));
        let schedule = Schedule::new(shape, &self.call, self.output.format);
        let schedule = schedule.expect("the layer can narrow its output");
        (0..schedule.task_count()).into_par_iter().with_max_len(1).for_each(|index| {
            // SAFETY: no two tasks have both the same rows and the same columns of the output.
            unsafe { self.fill(shape, schedule.task(index)) };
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
        // Thirds skip the panels of the other heads. A task then has one panel.
        let source = |panel: usize| self.source(panel * shape.width) / shape.width;
        let skipped = source(panels.start) - panels.start;
        let mut next = source(next.start)..source(next.start) + next.len();
        if self.call.thirds.is_some() && next.is_empty() {
            // The queries of the following heads come next.
            let first = source(width / 3 / shape.width - 1) + 1;
            next = first..first + 1;
        }
        let half_stride = panels.len() * shape.width;
        let stride = halves.len() * half_stride;
        let mut sums = scratch.local().take(shape.tile_rows * stride);
        let sums = &mut sums[..];

        // The next task's panels come from far away, so each tile fetches a share of them.
        let tiles = rows.len().div_ceil(shape.tile_rows) * panels.len();
        let mut upcoming = [0, halves.len() - 1].map(|half| {
            let panels = halves[half] + next.start..halves[half] + next.end;
            let words = if next.is_empty() { &[] } else { self.panels.words(panels) };
            words.chunks(words.len().div_ceil(tiles).max(1).next_multiple_of(LINE))
        });
        // A whole tile that needs no more than its terms goes from the registers to the output.
        let is_direct = P::ADDS_TERMS
            && (epilogue.activation, epilogue.gate) == (Activation::Identity, None)
            && (self.output.format.is_none() && columns.len() == shape.width);
        for first in rows.clone().step_by(shape.tile_rows) {
            let (rows, corner) =
                (first..rows.end.min(first + shape.tile_rows), first * width + columns.start);
            let is_direct = is_direct && rows.len() == shape.tile_rows;
            for (half, first_panel) in halves.iter().enumerate() {
                for (index, panel) in panels.clone().enumerate() {
                    let work = Work {
                        left,
                        rows: rows.clone(),
                        panel: skipped + first_panel + panel,
                        sums: &mut sums[half * half_stride + index * shape.width..],
                        stride,
                        upcoming: &Upcoming {
                            weights: upcoming[half].next().unwrap_or_default(),
                            corners: self.corners(corner),
                            columns: columns.len(),
                            stride: width,
                        },
                    };
                    if is_direct {
                        let residual = epilogue.residual.map(|values| &values[corner..]);
                        let corner = self.output.rows.address(corner);
                        // SAFETY: the tile is whole, and the caller has its rows and columns to itself.
                        unsafe {
                            self.panels
                                .multiply_into(&work, Place { corner, stride: width, residual })
                        };
                    } else {
                        self.panels.multiply(work);
                    }
                }
            }
            if is_direct {
                continue;
            }
            let skipped = skipped * shape.width;
            let sums = Sums { values: &mut *sums, stride, rows, columns: columns.clone(), skipped };
            // SAFETY: the caller has these rows and columns to itself.
            unsafe { self.finish(sums, width) };
        }
    }

    /// The place of a column of the product among all the layer's outputs.
    fn source(&self, column: usize) -> usize {
        self.call.thirds.map_or(column, |thirds| thirds.source(column, self.panels.shape().columns))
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
    unsafe fn finish(
        &self,
        Sums { values, stride, rows, columns, skipped }: Sums<'_>,
        width: usize,
    ) {
        let Epilogue { residual, activation, gate } = self.call.epilogue;
        let corner = rows.start * width + columns.start;
        let sums = Rows { start: values.as_mut_ptr(), stride };
        let output = Rows { start: self.output.rows.address(corner), stride: width };
        let target = if self.output.format.is_some() { sums } else { output };
        let start_from = |column| match self.start {
            Start::Nothing => None,
            Start::Bias(bias) => Some(Rows::of(&bias[skipped + column..][..columns.len()], 0)),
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
            // SAFETY: the caller makes the same promise, and a task is whole spans.
            unsafe { format.store(Submatrix { values, stride, rows, columns }, self.output.rows) };
        }
    }
}

/// The sums for a rectangle of the output. With a gate, each row has the gates' and then the values'.
struct Sums<'a> {
    values: &'a mut [f32],
    stride: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    /// How much further on those columns are among the layer's outputs.
    skipped: usize,
}
