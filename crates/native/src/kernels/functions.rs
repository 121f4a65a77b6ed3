//! The exponential and the activations. Each keeps a NaN.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use diptych_ops::{Activation, KnownActivation};
use pulp::Simd;

use crate::vector::Vector;

/// Below this an exponential, under 2e-22, is taken as 0. It would be lost beside the 1 that it is
/// always summed with, and could lead to subnormal numbers, which are slow on some processors.
const NEGLIGIBLE_EXPONENT: f32 = -50.0;

#[inline(always)]
pub(super) fn activate<S: Simd>(activation: Activation, x: Vector<S>) -> Vector<S> {
    match KnownActivation::of(activation) {
        KnownActivation::Identity => x,
        KnownActivation::GeluErf => x * normal_distribution(x),
        KnownActivation::GeluTanh => {
            // (1 + tanh u) / 2 is the sigmoid of 2u.
            let u = x * (x * x * 0.044715 + 1.0) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
            times_sigmoid(x, u, 2.0)
        }
        KnownActivation::Relu => x.if_below(0.0, x.constant(0.0), x),
        KnownActivation::Tanh => tanh(x),
        KnownActivation::Silu => times_sigmoid(x, x, 1.0),
    }
}

/// `x` times the sigmoid of `slope × u`, with no exponential that could overflow.
#[inline(always)]
fn times_sigmoid<S: Simd>(x: Vector<S>, u: Vector<S>, slope: f32) -> Vector<S> {
    let tail = exp_of_negative(u.abs() * -slope);
    x * u.if_below(0.0, tail, x.constant(1.0)) / (tail + 1.0)
}

/// GELU to within 2e-4, in a third of the instructions. Rounding to a byte will lose more than that.
#[inline(always)]
pub(super) fn rough_gelu<S: Simd>(x: Vector<S>) -> Vector<S> {
    const REACH: f32 = 4.0;
    // A minimax fit of `(Φ(x) − ½) / x` in `x²`, which makes Φ 0 and 1 at the two ends.
    const SERIES: [f32; 7] = [
        0.397_870_27,
        -0.064_554_44,
        0.008_763_706,
        -8.121_909e-4,
        4.776_425_3e-5,
        -1.588_846e-6,
        2.258_857_8e-8,
    ];
    let near = x.max(x.constant(-REACH)).min(x.constant(REACH));
    let share = near.mul_add(polynomial(near * near, SERIES), x.constant(0.5));
    x.if_below(-REACH, x.constant(0.0), x * share)
}

/// `eˣ` for `x ≤ 0`, as `2ⁿ eʳ` with `|r| ≤ ln(2) / 2`.
#[inline(always)]
pub(super) fn exp_of_negative<S: Simd>(x: Vector<S>) -> Vector<S> {
    // Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    // ln 2 in two parts, of which the first times any n is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    const TAYLOR: [f32; 8] = [1., 1., 1. / 2., 1. / 6., 1. / 24., 1. / 120., 1. / 720., 1. / 5040.];

    let rounded = x.mul_add(x.constant(LOG2_E), x.constant(ROUNDER));
    let n = rounded - ROUNDER;
    let r = n.mul_add(x.constant(-LN_2_LOW), n.mul_add(x.constant(-LN_2_HIGH), x));
    let power = polynomial(r, TAYLOR) * rounded.low_bits_as_exponent();
    x.if_below(NEGLIGIBLE_EXPONENT, x.constant(0.0), power)
}

/// `(1 + erf(x/√2)) / 2` by formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
#[inline(always)]
fn normal_distribution<S: Simd>(x: Vector<S>) -> Vector<S> {
    const SERIES: [f32; 5] = [0.319_381_53, -0.356_563_78, 1.781_477_9, -1.821_255_9, 1.330_274_5];
    const PEAK_DENSITY: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;
    let one = x.constant(1.0);
    let t = one / x.abs().mul_add(x.constant(0.231_641_9), one);
    let tail = exp_of_negative(x * x * -0.5) * (polynomial(t, SERIES) * (t * PEAK_DENSITY));
    x.if_below(0.0, tail, one - tail)
}

#[inline(always)]
fn tanh<S: Simd>(x: Vector<S>) -> Vector<S> {
    const TAYLOR: [f32; 5] = [1., -1. / 3., 2. / 15., -17. / 315., 62. / 2835.];
    let tail = exp_of_negative(x.abs() * -2.0);
    let magnitude = (x.constant(1.0) - tail) / (tail + 1.0);
    // Near 0 that subtraction would cancel most digits.
    x.abs().if_below(
        0.25,
        x * polynomial(x * x, TAYLOR),
        x.if_below(0.0, magnitude * -1.0, magnitude),
    )
}

/// `Σ coefficients[i] xⁱ`.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Vector<S>, coefficients: [f32; N]) -> Vector<S> {
    let mut sum = x.constant(coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, x.constant(coefficients[index]));
    }
    sum
}
