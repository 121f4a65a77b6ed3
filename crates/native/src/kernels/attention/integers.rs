//! Attention's operands as integers: bytes for queries and keys, and 16-bit words for weights and values.
//!
//! Their sums leave 14 bits to a weight, and 12 to a value.

use pulp::Simd;

use super::product::Finish;
use super::softmax::GREATEST_WEIGHT;
use super::zip::zip_rows;
use crate::kernels::int8::invertible;
use crate::vector::{ROUNDER, Vector};

/// The most keys whose products of weights and values share a 32-bit sum.
pub(super) const BLOCK_KEYS: usize = 64;

/// The integer that stands for the greatest value in a block, with which no sum overflows.
const GREATEST_VALUE: f32 = i32::MAX as f32 / (GREATEST_WEIGHT * BLOCK_KEYS as f32) - 8.0;

/// Fills `words` with pairs of the rows of `values`, each `depth` long, and gives what a unit is worth.
#[inline(always)]
pub(super) fn quantize_values<S: Simd>(
    simd: S,
    values: &[f32],
    depth: usize,
    words: &mut [f32],
) -> f32 {
    let step = invertible(Vector::greatest_magnitude(simd, values) / GREATEST_VALUE);
    let (factor, rounder) = (Vector::splat(simd, step.recip()), Vector::splat(simd, ROUNDER));
    zip_rows(
        simd,
        values,
        depth,
        words,
        #[inline(always)]
        |a, b| a.mul_add(factor, rounder).zip_low_halves(b.mul_add(factor, rounder)),
    );
    step
}

/// Quantizes `queries`, which are `[depth, width]`, each by its own greatest magnitude.
///
/// `words` gets `quads` rows of signed bytes, a row with each query's step, and one with the sum of its values.
#[inline(always)]
pub(super) fn quantize_queries<S: Simd>(
    simd: S,
    queries: &[f32],
    (quads, width): (usize, usize),
    words: &mut [f32],
) {
    let (zero, rounder) = (Vector::splat(simd, 0.0), Vector::splat(simd, ROUNDER));
    for first in (0..width).step_by(S::F32_LANES) {
        let mut greatest = zero;
        for row in queries.chunks(width) {
            greatest = greatest.max_magnitude(Vector::load(simd, &row[first..][..S::F32_LANES]));
        }
        let step = (greatest * (1.0 / 127.0)).at_least(f32::MIN_POSITIVE);
        let (factor, mut total) = (step.constant(1.0) / step, zero);
        for quad in 0..quads {
            let mut bytes = [rounder; 4];
            for (index, byte) in bytes.iter_mut().enumerate() {
                let at = (4 * quad + index) * width + first;
                if let Some(values) = queries.get(at..at + S::F32_LANES) {
                    *byte = Vector::load(simd, values).mul_add(factor, rounder);
                }
            }
            let [a, b, c, d] = bytes;
            total = total + (((a - rounder) + (b - rounder)) + ((c - rounder) + (d - rounder)));
            let low = a.keep_bits(0xff).or_bits(b.shift_left(8));
            let high = c.keep_bits(0xff).or_bits(d.shift_left(8));
            low.zip_low_halves(high).store(&mut words[quad * width + first..][..S::F32_LANES]);
        }
        step.store(&mut words[quads * width + first..]);
        total.store(&mut words[(quads + 1) * width + first..]);
    }
}

/// From the sums of keys' and queries' bytes to scores.
#[derive(Clone, Copy)]
pub(super) struct Dequantize<'a> {
    /// Each key's step and offset, which start `key_stride` apart.
    pub key_scales: &'a [f32],
    pub key_stride: usize,
    pub query_steps: &'a [f32],
    pub query_totals: &'a [f32],
}

impl Finish for Dequantize<'_> {
    fn covers(self, rows: usize, columns: usize) -> bool {
        self.key_scales.len() >= (rows - 1) * self.key_stride + 2
            && self.query_steps.len().min(self.query_totals.len()) >= columns
    }

    #[inline(always)]
    unsafe fn apply<S: Simd>(
        self,
        simd: S,
        sums: Vector<S>,
        (key, query): (usize, usize),
        _: *const f32,
    ) -> Vector<S> {
        // SAFETY: the caller vouches that the key and the queries are covered.
        unsafe {
            let scale = self.key_scales.as_ptr().add(key * self.key_stride);
            let totals = Vector::read(simd, self.query_totals.as_ptr().add(query));
            let units = totals.mul_add(Vector::splat(simd, *scale.add(1)), sums.of_integers());
            units * *scale * Vector::read(simd, self.query_steps.as_ptr().add(query))
        }
    }
}

/// Adds the sums of weights times values, each unit worth its query's step, to the corrected output.
#[derive(Clone, Copy)]
pub(super) struct AddUnits<'a> {
    pub steps: &'a [f32],
    pub corrections: &'a [f32],
}

impl Finish for AddUnits<'_> {
    fn covers(self, _: usize, columns: usize) -> bool {
        self.steps.len().min(self.corrections.len()) >= columns
    }

    #[inline(always)]
    unsafe fn apply<S: Simd>(
        self,
        simd: S,
        sums: Vector<S>,
        place @ (_, query): (usize, usize),
        old: *const f32,
    ) -> Vector<S> {
        // SAFETY: the caller vouches that the queries are covered, and for the old output.
        unsafe {
            let added = sums.of_integers() * Vector::read(simd, self.steps.as_ptr().add(query));
            Some(self.corrections).apply(simd, added, place, old)
        }
    }
}
