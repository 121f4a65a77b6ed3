//! From one output's weights to bytes.

use pulp::{Simd, WithSimd};

use super::rows::{OCTET, QUAD, invertible, round_to_bytes};
use crate::vector::{ROUNDER, Vector};

/// Quantizes `weights`, which are whole octets, and gives what a unit is worth. A NaN passes to that.
pub(super) struct QuantizeChannel<'a> {
    pub weights: &'a [f32],
    pub bytes: &'a mut [u8],
    /// Whether four products will share a 16-bit sum.
    pub has_short_sums: bool,
}

impl WithSimd for QuantizeChannel<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let Self { weights, bytes, has_short_sums } = self;
        let step = match has_short_sums {
            // Rounding may add a half to each of the four.
            true => widest_short_sum(weights) / 126.0,
            false => Vector::greatest_magnitude(simd, weights) / 127.0,
        };
        let step = invertible(step);
        round_to_bytes(simd, weights, (step.recip(), ROUNDER), bytes);
        step
    }
}

/// The greatest sum of the positive weights, or of the negative ones, that share a 16-bit sum.
///
/// Without dot-product instructions, those are two neighbours in each quad of an octet. If they add
/// up to 128 at most, no sum can saturate, since 255 × 128 < 2¹⁵. That costs a fraction of a bit,
/// where halving every weight would cost a whole one and allow only two products.
#[inline(always)]
fn widest_short_sum(weights: &[f32]) -> f32 {
    let mut widest = 0;
    for octet in weights.as_chunks::<OCTET>().0 {
        for pair in [0, 2] {
            let [a, b, c, d] = [0, 1, QUAD, QUAD + 1].map(|at| octet[pair + at]);
            let size = (a.abs() + b.abs()) + (c.abs() + d.abs());
            // Magnitudes have the order of their bits, in which a NaN is the greatest.
            widest = widest.max(((size + ((a + b) + (c + d)).abs()) / 2.0).abs().to_bits());
        }
    }
    f32::from_bits(widest)
}
