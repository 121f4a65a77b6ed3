//! Cutting a dense layer's product into tasks, for the caches and the threads. It changes no result.

use std::ops::Range;

use super::Call;
use crate::cache::{band_rows, weight_budget};
use crate::kernels::narrow::RowFormat;

/// The most columns that a task narrows together. Their sums stay in the L1 cache.
const MAX_SPAN: usize = 512;

/// A band of fewer rows spends too long waiting for the weights.
const MIN_BAND_ROWS: usize = 24;

/// The share of the threads' time that tasks should fill.
const GOOD_BALANCE: f32 = 0.88;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub tile_rows: usize,
    /// The columns in a whole panel.
    pub width: usize,
    pub columns: usize,
    /// The bytes that a tile reads of each left-hand row.
    pub row_bytes: usize,
}

/// A band of rows stays in the L2 cache while span after span of panels passes over it. Splitting
/// by span too lets one short sequence keep every thread busy.
pub(super) struct Schedule {
    rows: usize,
    band: usize,
    /// The panels of the output's width.
    panels: usize,
    /// The panels in a task.
    span: usize,
    /// How many of the next task's panels have room in the cache beside them.
    ahead: usize,
    threads: usize,
    /// Whether a task's weights stay in the cache, and there are tasks enough for the threads.
    pub is_efficient: bool,
}

/// A band of rows, times the panels for some neighbouring columns of the output.
pub(super) struct Task {
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    /// The panels that the thread is likely to take next. There may be none.
    pub next: Range<usize>,
}

impl Schedule {
    /// The tasks of `call`, unless one would have to narrow too many columns to `format`.
    pub fn new(shape: Shape, call: &Call<'_>, format: Option<&RowFormat>) -> Option<Self> {
        let span = format.map_or(Some(1), |format| span_for(shape, format))?;
        let (rows, threads, width) = (call.rows, call.threads, call.epilogue.width(shape.columns));
        let panel_bytes = shape.row_bytes * shape.width * (shape.columns / width);
        let (panels, room) = (width.div_ceil(shape.width), weight_budget() / panel_bytes);

        let balance = |bands: usize| balance(bands * panels.div_ceil(span), threads);
        let fewest = rows.div_ceil(band_rows(shape.row_bytes, span * panel_bytes)).max(1);
        let mut bands = fewest;
        for more in fewest + 1..=rows / MIN_BAND_ROWS {
            if balance(bands) < GOOD_BALANCE && balance(more) > balance(bands) {
                bands = more;
            }
        }
        Some(Self {
            rows,
            band: rows.div_ceil(bands).max(1).next_multiple_of(shape.tile_rows),
            panels,
            span,
            ahead: room.saturating_sub(span).clamp(1, span),
            threads,
            is_efficient: span == 1 || span <= room && balance(bands) >= GOOD_BALANCE,
        })
    }

    pub fn task_count(&self) -> usize {
        self.rows.div_ceil(self.band) * self.panels.div_ceil(self.span)
    }

    pub fn task(&self, index: usize) -> Task {
        let (spans, count) = (self.panels.div_ceil(self.span), self.task_count());
        let first_row = index / spans * self.band;
        let [first, next] = [index, index + 1].map(|task| task % spans * self.span);
        let has_next = index + 1 < count && count > self.threads;
        Task {
            rows: first_row..self.rows.min(first_row + self.band),
            panels: first..self.panels.min(first + self.span),
            next: next..if has_next { self.panels.min(next + self.ahead) } else { next },
        }
    }
}

/// The share of the threads' time that so many equal tasks fill.
fn balance(tasks: usize, threads: usize) -> f32 {
    tasks as f32 / tasks.next_multiple_of(threads) as f32
}

pub(crate) fn is_balanced(tasks: usize, threads: usize) -> bool {
    balance(tasks, threads) >= GOOD_BALANCE
}

/// The panels that a task needs in order to narrow its columns to `format`, unless they are too many.
fn span_for(shape: Shape, format: &RowFormat) -> Option<usize> {
    let (columns, panels) = (format.span(), format.span().div_ceil(shape.width));
    let is_aligned = columns >= format.width || (panels * shape.width).is_multiple_of(columns);
    (is_aligned && columns <= MAX_SPAN).then_some(panels)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::buffer::Scratch;
    use crate::kernels::dense::Epilogue;

    #[test]
    fn tasks_cover_the_output_once_and_are_split_only_for_idle_threads() {
        let shape = Shape { tile_rows: 6, width: 64, columns: 750, row_bytes: 64 };
        let scratch = &Scratch::new(1);
        for (rows, threads, count) in [(0, 2, 0), (128, 1, 12), (128, 8, 24), (9, 64, 12)] {
            let call =
                Call { left: &[], rows, epilogue: Epilogue::NONE, thirds: None, threads, scratch };
            let schedule = Schedule::new(shape, &call, None).unwrap();
            assert_eq!(schedule.task_count(), count);
            let mut visits = vec![[0; 12]; rows];
            for Task { rows, panels, .. } in (0..count).map(|index| schedule.task(index)) {
                rows.for_each(|row| panels.clone().for_each(|panel| visits[row][panel] += 1));
            }
            assert!(visits.iter().all(|row| *row == [1; 12]));
        }
    }
}
