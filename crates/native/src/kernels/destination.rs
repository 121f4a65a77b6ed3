//! What happens to a tile's sums while they are in the L1 cache: bias, residual and activation.

use std::ops::Range;

use diptych_ops::Activation;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::functions::activate;
use super::shared_output::SharedOutput;
use crate::buffer::LINE;
use crate::simd::{InstructionSet, prefetch};
use crate::vector::Vector;

/// Where a product goes, and what is done to it on the way.
pub(super) struct Destination<'a> {
    pub set: InstructionSet,
    /// Without one, the product is added to what the output holds.
    pub bias: Option<&'a [f32]>,
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
    pub output: SharedOutput<'a>,
}

/// Undoes what was done to a product's operands, from two numbers for each row and each column.
pub(super) trait Rescale {
    /// Whether there is anything to undo.
    fn is_needed(&self) -> bool {
        true
    }

    /// The columns' numbers.
    fn columns(&self) -> [&[f32]; 2];

    fn apply<S: Simd>(&self, sum: Vector<S>, row: usize, columns: [Vector<S>; 2]) -> Vector<S>;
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
        let width = self.output.width();
        for row in rows {
            for at in (row * width + columns.start..row * width + columns.end).step_by(LINE) {
                prefetch(self.output.address(at));
                if let Some(residual) = self.residual {
                    prefetch(residual.as_ptr().wrapping_add(at));
                }
            }
        }
    }

    /// # Safety
    ///
    /// Nothing else may use the tile's part of the output meanwhile.
    pub unsafe fn store(&self, sums: Sums<'_>, rescale: &impl Rescale) {
        self.set.run(Store { destination: self, sums, rescale });
    }
}

/// Only [`Destination::store`] makes one, whose caller has the tile's part of the output to itself.
struct Store<'a, R> {
    destination: &'a Destination<'a>,
    sums: Sums<'a>,
    rescale: &'a R,
}

impl<R: Rescale> WithSimd for Store<'_, R> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Range { start, end } = self.sums.columns;
        let whole = start..end - (end - start) % S::F32_LANES;
        // The common activations get loops of their own, with no choice left inside.
        match self.destination.activation {
            Activation::Identity => self.vectors::<S, true>(simd, &whole, Activation::Identity),
            Activation::GeluErf => self.vectors::<S, true>(simd, &whole, Activation::GeluErf),
            other => self.vectors::<S, true>(simd, &whole, other),
        }
        self.vectors::<S, false>(simd, &(whole.end..end), self.destination.activation);
    }
}

impl<R: Rescale> Store<'_, R> {
    /// Finishes `columns`, which are whole vectors or part of one.
    #[inline(always)]
    fn vectors<S: Simd, const WHOLE: bool>(
        &self,
        simd: S,
        columns: &Range<usize>,
        activation: Activation,
    ) {
        let Destination { bias, residual, ref output, .. } = *self.destination;
        let Sums { values, stride, ref rows, .. } = self.sums;
        let (is_rescaled, [offsets, scales]) = (self.rescale.is_needed(), self.rescale.columns());
        let (lanes, width) = (S::F32_LANES, output.width());
        let corner = (rows.len() - 1) * stride + self.sums.columns.len().next_multiple_of(lanes);
        assert!(corner <= values.len() && rows.end <= output.rows() && columns.end <= width);
        assert!(residual.is_none_or(|residual| rows.end * width <= residual.len()));

        let mut first = columns.start;
        while first < columns.end {
            let count = if WHOLE { lanes } else { columns.end - first };
            let start = Vector::load(simd, bias.map_or(&[], |bias| &bias[first..]));
            let factors = [
                Vector::load(simd, offsets.get(first..).unwrap_or_default()),
                Vector::load(simd, scales.get(first..).unwrap_or_default()),
            ];
            for (index, row) in rows.clone().enumerate() {
                let at = row * width + first;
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
                if is_rescaled {
                    value = self.rescale.apply(value, row, factors);
                }
                value = value + if bias.is_some() { start } else { Vector::load(simd, target) };
                if let Some(residual) = residual {
                    value = value + Vector::load(simd, residual);
                }
                activate(activation, value).store(target);
            }
            first += count;
        }
    }
}

/// Calls `work` in parallel with each band of rows and each panel's index, once for every pair.
///
/// A band has about `most_rows` at most, and stays in the L2 cache while panel after panel passes
/// over it. Splitting by panel too lets one short sequence keep every thread busy.
pub(super) fn for_each_band_and_panel(
    (rows, most_rows, tile_rows): (usize, usize, usize),
    panels: usize,
    work: impl Fn(Range<usize>, usize) + Sync,
) {
    if rows == 0 {
        return;
    }
    let band_rows = rows.div_ceil(rows.div_ceil(most_rows)).next_multiple_of(tile_rows);
    (0..rows.div_ceil(band_rows) * panels).into_par_iter().with_max_len(1).for_each(|task| {
        let first = task / panels * band_rows;
        work(first..rows.min(first + band_rows), task % panels);
    });
}
