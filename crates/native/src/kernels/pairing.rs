//! Products with fewer multiplications, for processors whose adders would otherwise stand idle.
//!
//! Winograd (1968) gets two terms of a dot product from one multiplication and two additions:
//!
//! ```text
//! x₀w₀ + x₁w₁ = (x₀ + w₁)(x₁ + w₀) − x₀x₁ − w₀w₁
//! ```
//!
//! The last two terms depend on one operand each, so they are summed once for each row of `x` or
//! `W`. Of every three terms two are paired like this and one is not, which makes two additions
//! for two multiply-adds. With two units of each kind, three terms then take the time of two.
//!
//! The additions would lose the smaller operand's digits, so both rows are first scaled to the
//! same size. The scale is a power of two, which is exact. The rounding error is then bounded by
//! a multiple of `‖x‖‖w‖`, as a direct product's is.
//!
//! In a row of mostly one sign, the `x₀x₁` would pile up to far more than the result and cost it
//! digits. So in every other pair both `x₁` and `w₁` are negated, which leaves `x₁w₁` as it was.

use pulp::{Simd, WithSimd};

use crate::vector::{MAX_LANES, Vector};

/// The terms in a group: a pair, and one that is multiplied directly.
pub(super) const GROUP: usize = 3;

/// What a balanced row leaves to be undone after the product.
#[derive(Clone, Copy, Default)]
pub(super) struct Correction {
    /// The sum of the products of its own pairs, to subtract.
    pub excess: f32,
    /// What it was divided by, to multiply by after that.
    pub size: f32,
}

/// Scales `row` to a root mean square near 1, and alternates the signs of its pairs.
pub(super) struct Balance<'a> {
    pub row: &'a [f32],
    pub balanced: &'a mut [f32],
}

/// The sign that each value is given.
const SIGNS: [f32; GROUP * MAX_LANES] = repeated([1.0, 1.0, 1.0, 1.0, -1.0, 1.0]);

/// What each value's product with the next, before those signs, adds to the excess.
const PAIR_SIGNS: [f32; GROUP * MAX_LANES] = repeated([1.0, 0.0, 0.0, -1.0, 0.0, 0.0]);

/// A pattern for two groups, over three vectors. Whole patterns fill those at any even lane count.
const fn repeated(pattern: [f32; 2 * GROUP]) -> [f32; GROUP * MAX_LANES] {
    let mut values = [0.0; GROUP * MAX_LANES];
    let mut at = 0;
    while at < values.len() {
        values[at] = pattern[at % pattern.len()];
        at += 1;
    }
    values
}

impl WithSimd for Balance<'_> {
    type Output = Correction;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Correction {
        let Self { row, balanced } = self;
        let (lanes, span) = (S::F32_LANES, GROUP * S::F32_LANES);

        let mut squares = [Vector::splat(simd, 0.0); GROUP];
        for chunk in row.chunks(span) {
            for (index, sum) in squares.iter_mut().enumerate() {
                let values = Vector::load(simd, chunk.get(index * lanes..).unwrap_or_default());
                *sum = values.mul_add(values, *sum);
            }
        }
        let size = size_of_row(row, (squares[0] + squares[1] + squares[2]).sum());
        let scale = if size == 0.0 { 1.0 } else { size.recip() };
        for (values, balanced) in row.chunks(span).zip(balanced.chunks_mut(span)) {
            for index in 0..GROUP {
                let at = index * lanes;
                if at < values.len() {
                    let factors = Vector::load(simd, &SIGNS[index * lanes..]) * scale;
                    (Vector::load(simd, &values[at..]) * factors).store(&mut balanced[at..]);
                }
            }
        }

        // Every value times the next, of which one product in each group is then kept.
        let grouped = &row[..row.len() / GROUP * GROUP];
        let mut products = [Vector::splat(simd, 0.0); GROUP];
        for start in (0..grouped.len()).step_by(span) {
            for (index, sum) in products.iter_mut().enumerate() {
                let at = start + index * lanes;
                let first = Vector::load(simd, grouped.get(at..).unwrap_or_default());
                let second = Vector::load(simd, grouped.get(at + 1..).unwrap_or_default());
                *sum = (first * scale).mul_add(second * scale, *sum);
            }
        }
        let mut excess = Vector::splat(simd, 0.0);
        for (index, sum) in products.into_iter().enumerate() {
            excess = sum.mul_add(Vector::load(simd, &PAIR_SIGNS[index * lanes..]), excess);
        }
        Correction { excess: excess.sum(), size }
    }
}

/// The power of two nearest the row's root mean square, or 0 for a row of zeros.
#[inline(always)]
fn size_of_row(row: &[f32], squares: f32) -> f32 {
    const EXPONENT_BITS: u32 = 0x7f80_0000;
    let squares = if squares.is_normal() {
        f64::from(squares)
    } else {
        row.iter().map(|&value| f64::from(value).powi(2)).sum()
    };
    if squares == 0.0 {
        return 0.0;
    }
    let rounded_up = (2.0 * squares / row.len() as f64).sqrt() as f32;
    let invertible = rounded_up.clamp(f32::MIN_POSITIVE, f32::MIN_POSITIVE.recip());
    f32::from_bits(invertible.to_bits() & EXPONENT_BITS)
}
