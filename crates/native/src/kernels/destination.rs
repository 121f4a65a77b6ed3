//! What happens to a tile's sums while they are in the L1 cache: bias, residual and activation.

use std::ops::Range;

use diptych_ops::{Activation, Gate};
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::functions::{activate, rough_gelu};
use super::shared_output::SharedOutput;
use crate::buffer::LINE;
use crate::prefetch::prefetch;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// What follows a dense layer's product and its bias.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a> {
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
    /// If there is one, the output is half as wide as the product: the activation of this half, times
    /// the other. Each half must be whole panels.
    pub gate: Option<Gate>,
}

impl Epilogue<'_> {
    /// Leaves the sums as they are.
    pub const NONE: Self = Self { residual: None, activation: Activation::Identity, gate: None };

    /// The output's width, for a product of this width.
    pub fn width(&self, columns: usize) -> usize {
        if self.gate.is_some() { columns / 2 } else { columns }
    }
}

/// Where a product goes, and what is done to it on the way.
pub(super) struct Destination<'a> {
    pub set: InstructionSet,
    /// The dequantization scales, if the operands were bytes.
    pub scales: Option<Scales<'a>>,
    /// If there is no bias, the product is added to what the output already holds.
    pub bias: Option<&'a [f32]>,
    pub epilogue: Epilogue<'a>,
    pub output: SharedOutput<'a>,
}

/// What turns a product of bytes back into one of floats.
#[derive(Clone, Copy, Default)]
pub(super) struct Scales<'a> {
    /// Each row's step and zero point.
    pub rows: &'a [[f32; 2]],
    /// Each column's sum of its quantized weights.
    pub totals: &'a [f32],
    /// What one unit of each column's weights is worth.
    pub steps: &'a [f32],
}

/// A finished tile.
pub(super) struct Sums<'a> {
    pub values: &'a [f32],
    /// The distance between two rows of `values`.
    pub stride: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Destination<'_> {
    /// Starts to fetch the lines that a tile will end on, which are seldom in a near cache.
    #[inline]
    pub fn prepare(&self, rows: Range<usize>, columns: &Range<usize>) {
        let (width, first) = (self.output.width(), columns.start - self.half_start(columns));
        for row in rows {
            for at in (row * width + first..row * width + first + columns.len()).step_by(LINE) {
                prefetch(self.output.address(at));
                if let Some(residual) = self.epilogue.residual {
                    prefetch(residual.as_ptr().wrapping_add(at));
                }
            }
        }
    }

    /// The product's column that the output's first one takes from, in the half that has `columns`.
    #[inline(always)]
    fn half_start(&self, columns: &Range<usize>) -> usize {
        if columns.start < self.output.width() { 0 } else { self.output.width() }
    }

    /// # Safety
    ///
    /// Nothing else may use the tile's part of the output meanwhile.
    pub unsafe fn store(&self, sums: Sums<'_>) {
        self.set.run(Store { destination: self, sums });
    }
}

/// Only [`Destination::store`] makes one, whose caller has the tile's part of the output to itself.
struct Store<'a> {
    destination: &'a Destination<'a>,
    sums: Sums<'a>,
}

impl WithSimd for Store<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if self.destination.scales.is_some() {
            self.finish::<S, true>(simd)
        } else {
            self.finish::<S, false>(simd)
        }
    }
}

impl Store<'_> {
    #[inline(always)]
    fn finish<S: Simd, const BYTES: bool>(&self, simd: S) {
        let Range { start, end } = self.sums.columns;
        let whole = start..end - (end - start) % S::F32_LANES;
        let Epilogue { activation, gate, .. } = self.destination.epilogue;
        let is_first_half = self.destination.half_start(&whole) == 0;
        if gate.is_some_and(|gate| (gate == Gate::First) != is_first_half) {
            return self.vectors::<S, true, BYTES>(simd, &whole, None);
        }
        // The common activations get loops of their own, with no choice left inside.
        match activation {
            Activation::Identity => {
                self.vectors::<S, true, BYTES>(simd, &whole, Some(Activation::Identity))
            }
            Activation::GeluErf => {
                self.vectors::<S, true, BYTES>(simd, &whole, Some(Activation::GeluErf))
            }
            other => self.vectors::<S, true, BYTES>(simd, &whole, Some(other)),
        }
        self.vectors::<S, false, BYTES>(simd, &(whole.end..end), Some(activation));
    }

    /// Finishes `columns`, which are whole vectors or part of one.
    ///
    /// With no activation, they multiply the gates that the output already holds.
    #[inline(always)]
    fn vectors<S: Simd, const WHOLE: bool, const BYTES: bool>(
        &self,
        simd: S,
        columns: &Range<usize>,
        activation: Option<Activation>,
    ) {
        let Destination { bias, epilogue: Epilogue { residual, .. }, ref output, .. } =
            *self.destination;
        let Sums { values, stride, ref rows, .. } = self.sums;
        let scales = self.destination.scales.unwrap_or_default();
        let (lanes, width) = (S::F32_LANES, output.width());
        let corner = (rows.len() - 1) * stride + self.sums.columns.len().next_multiple_of(lanes);
        let half_start = self.destination.half_start(&self.sums.columns);
        assert!(corner <= values.len() && rows.end <= output.rows());
        assert!(columns.end - half_start <= width);
        assert!(residual.is_none_or(|residual| rows.end * width <= residual.len()));

        let mut first = columns.start;
        while first < columns.end {
            let count = if WHOLE { lanes } else { columns.end - first };
            let start = Vector::load(simd, bias.map_or(&[], |bias| &bias[first..]));
            let totals = Vector::load(simd, scales.totals.get(first..).unwrap_or_default());
            let steps = Vector::load(simd, scales.steps.get(first..).unwrap_or_default());
            for (index, row) in rows.clone().enumerate() {
                let at = row * width + first - half_start;
                // SAFETY: the assertions cover all three places, and the caller of `store` has
                // these rows and columns to itself.
                let (mut value, residual, target) = unsafe {
                    let sums =
                        values.as_ptr().add(index * stride + first - self.sums.columns.start);
                    (
                        Vector::read(simd, sums),
                        residual.map(|residual| residual.get_unchecked(at..at + count)),
                        std::slice::from_raw_parts_mut(output.address(at), count),
                    )
                };
                if BYTES {
                    let [step, zero] = scales.rows[row];
                    value = totals.mul_add(value.constant(-zero), value) * (steps * step);
                }
                value = value + if bias.is_some() { start } else { Vector::load(simd, target) };
                if let Some(residual) = residual {
                    value = value + Vector::load(simd, residual);
                }
                match activation {
                    Some(Activation::GeluErf) if BYTES => rough_gelu(value).store(target),
                    Some(activation) => activate(activation, value).store(target),
                    None => (Vector::load(simd, target) * value).store(target),
                }
            }
            first += count;
        }
    }
}

/// Calls `work` in parallel with each band of rows and each panel's index, once for every pair. It
/// also gets the index of the panel that the thread is likely to take next.
///
/// A band has about `most_rows` at most, and stays in the L2 cache while panel after panel passes
/// over it. Splitting by panel too lets one short sequence keep every thread busy. With a gate, the
/// two panels that end in the same columns are one task, and the gate's is first.
pub(super) fn for_each_band_and_panel(
    (rows, most_rows, tile_rows): (usize, usize, usize),
    panels: usize,
    gate: Option<Gate>,
    work: impl Fn(Range<usize>, usize, usize) + Sync,
) {
    if rows == 0 {
        return;
    }
    let band_rows = rows.div_ceil(rows.div_ceil(most_rows)).next_multiple_of(tile_rows);
    let panels = if gate.is_some() { panels / 2 } else { panels };
    (0..rows.div_ceil(band_rows) * panels).into_par_iter().with_max_len(1).for_each(|task| {
        let first = task / panels * band_rows;
        let (band, panel, next) =
            (first..rows.min(first + band_rows), task % panels, (task + 1) % panels);
        match gate.map(|gate| gate.split([0, panels])) {
            None => work(band, panel, next),
            Some([gates, values]) => {
                work(band.clone(), gates + panel, values + panel);
                work(band, values + panel, gates + next);
            }
        }
    });
}
