//! Layer normalization for inference, and the moments of a row, which training shares.

use pulp::{Simd, WithSimd};

use super::tile::MAX_ROWS;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Sums are kept in this many vectors, so that an addition need not wait for the last.
const CHAINS: usize = 4;

/// A layer norm's weights.
pub(crate) struct LayerNorm {
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    pub epsilon: f32,
}

impl LayerNorm {
    /// Normalizes whole rows in place.
    pub fn apply(&self, set: InstructionSet, rows: &mut [f32]) {
        set.run(Normalize { norm: self, rows });
    }
}

struct Normalize<'a> {
    norm: &'a LayerNorm,
    rows: &'a mut [f32],
}

impl WithSimd for Normalize<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { norm, rows } = self;
        let (lanes, width) = (S::F32_LANES, norm.scale.len());
        let whole = width - width % lanes;
        // Several rows are measured together, so that their long latencies overlap.
        for rows in rows.chunks_mut(MAX_ROWS * width) {
            let mut moments = [Moments::default(); MAX_ROWS];
            for (moments, row) in moments.iter_mut().zip(rows.chunks(width)) {
                *moments = Moments::of(simd, row, norm.epsilon);
            }
            for (moments, row) in moments.iter().zip(rows.chunks_mut(width)) {
                let weights = norm.scale.chunks_exact(lanes).zip(norm.shift.chunks_exact(lanes));
                for (values, (scale, shift)) in row.chunks_exact_mut(lanes).zip(weights) {
                    moments.normalize(simd, values, scale, shift);
                }
                if whole < width {
                    let (scale, shift) = (&norm.scale[whole..], &norm.shift[whole..]);
                    moments.normalize(simd, &mut row[whole..], scale, shift);
                }
            }
        }
    }
}

/// What a layer norm measures of one row.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    mean: f32,
    /// The reciprocal of the standard deviation.
    pub factor: f32,
}

impl Moments {
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, row: &[f32], epsilon: f32) -> Self {
        let (lanes, width) = (S::F32_LANES, row.len() as f32);
        let whole = row.chunks_exact(CHAINS * lanes);
        let rest = whole.remainder().chunks(lanes);

        let mut sums = [Vector::splat(simd, 0.0); CHAINS];
        for values in whole.clone() {
            for (sum, values) in sums.iter_mut().zip(values.chunks_exact(lanes)) {
                *sum = *sum + Vector::load(simd, values);
            }
        }
        for values in rest.clone() {
            sums[0] = sums[0] + Vector::load(simd, values);
        }
        let mean = total(sums) / width;

        // A second pass, because E[x²] − E[x]² cancels badly when the mean is large.
        let mut squares = [Vector::splat(simd, 0.0); CHAINS];
        for values in whole {
            for (sum, values) in squares.iter_mut().zip(values.chunks_exact(lanes)) {
                let deviation = Vector::load(simd, values) - mean;
                *sum = deviation.mul_add(deviation, *sum);
            }
        }
        for values in rest {
            let deviation = (Vector::load(simd, values) - mean).first_lanes(values.len(), 0.0);
            squares[0] = deviation.mul_add(deviation, squares[0]);
        }
        Self { mean, factor: (total(squares) / width + epsilon).sqrt().recip() }
    }

    #[inline(always)]
    pub fn standardize<S: Simd>(self, values: Vector<S>) -> Vector<S> {
        (values - self.mean) * self.factor
    }

    /// Normalizes at most one vector of `values` in place.
    #[inline(always)]
    fn normalize<S: Simd>(self, simd: S, values: &mut [f32], scale: &[f32], shift: &[f32]) {
        let standard = self.standardize(Vector::load(simd, values));
        standard.mul_add(Vector::load(simd, scale), Vector::load(simd, shift)).store(values);
    }
}

#[inline(always)]
fn total<S: Simd>([a, b, c, d]: [Vector<S>; CHAINS]) -> f32 {
    ((a + b) + (c + d)).sum()
}
