//! From floats to bytes.

use pulp::{Simd, WithSimd};

use super::tile::{GROUP, QUAD};
use crate::vector::Vector;

/// Adding this rounds to a whole number, and leaves it in the lowest bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// A row's step and zero point: a byte `b` stands for `step × (b − zero)`.
pub(super) type RowScale = [f32; 2];

/// Quantizes one output's weights, and gives what a unit is worth.
///
/// Without VNNI, four products share a 16-bit sum: those of two neighbours in each quad of a group.
/// The step is chosen so that their positive weights add up to 128 at most, and so do their
/// negative ones. No sum can then saturate, since 255 × 128 < 2¹⁵. That costs a fraction of a bit,
/// where halving every weight would cost a whole one and allow only two products.
pub(super) fn quantize_channel(weights: &[f32], quantized: &mut [i8]) -> f32 {
    // Rounding may add a half to each of the four.
    const LIMIT: f32 = 126.0;
    let (groups, rest) = weights.as_chunks::<GROUP>();
    let mut last = [0.0; GROUP];
    last[..rest.len()].copy_from_slice(rest);
    let (mut widest, mut poison) = (f32::MIN_POSITIVE * LIMIT, 0.0);
    for group in groups.iter().chain([&last]) {
        for pair in [0, 2] {
            let [a, b, c, d] = [0, 1, QUAD, QUAD + 1].map(|at| group[pair + at]);
            let size = (a.abs() + b.abs()) + (c.abs() + d.abs());
            // The greater of the positive sum and the negative one.
            let reach = (size + ((a + b) + (c + d)).abs()) / 2.0;
            widest = if reach > widest { reach } else { widest };
            poison += size * 0.0;
        }
    }
    let factor = LIMIT / widest;
    for (byte, weight) in quantized.iter_mut().zip(weights) {
        *byte = (weight * factor + ROUNDER).to_bits() as i8;
    }
    widest / LIMIT + poison
}

/// Spreads a row over the bytes from 0 to 255, with 0.0 exactly on one of them.
pub(super) struct QuantizeRow<'a> {
    pub row: &'a [f32],
    pub bytes: &'a mut [u8],
}

impl WithSimd for QuantizeRow<'_> {
    type Output = RowScale;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> RowScale {
        let zeros = Vector::splat(simd, 0.0);
        // A maximum may drop a NaN. A sum keeps it, and passes it to the outputs through the step.
        let (mut above, mut below, mut poison) = (zeros, zeros, zeros);
        for values in self.row.chunks(S::F32_LANES) {
            let values = Vector::load(simd, values);
            (above, below) = (above.max(values), below.max(zeros - values));
            poison = values.mul_add(zeros, poison);
        }
        let (above, below) = (above.greatest(), below.greatest());
        // One step is spare, for rounding the zero point up.
        let step = (above / 254.0 + below / 254.0).max(f32::MIN_POSITIVE);
        let (factor, zero) = (step.recip(), (below / step).ceil());
        for (byte, value) in self.bytes.iter_mut().zip(self.row) {
            *byte = (value * factor + (ROUNDER + zero)).to_bits() as u8;
        }
        [step + poison.sum(), zero]
    }
}
