//! The exponential and the activations. Each keeps a NaN.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use diptych_ops::{Activation, KnownActivation};
use pulp::Simd;

use crate::vector::Vector;

/// Below this an exponential, under 2e-22, is taken as 0. It would be lost beside the 1 that it is
/// always summed with, and could lead to subnormal numbers, which are slow on some processors.
const NEGLIGIBLE_EXPONENT: f32 = -50.0;

/// Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
const ROUNDER: f32 = crate::vector::ROUNDER + 127.0;

/// The standard normal density at 0.
const PEAK_DENSITY: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;
const GELU_CUBE: f32 = 0.044715;

#[inline(always)]
pub(super) fn activate<S: Simd>(activation: Activation, x: Vector<S>) -> Vector<S> {
    match KnownActivation::of(activation) {
        KnownActivation::Identity => x,
        KnownActivation::GeluErf => gelu(x),
        // (1 + tanh u) / 2 is the sigmoid of 2u.
        KnownActivation::GeluTanh => times_sigmoid(x, gelu_cubic(x), 2.0),
        KnownActivation::Relu => x.if_below(0.0, x.constant(0.0), x),
        KnownActivation::Tanh => tanh(x),
        KnownActivation::Silu => times_sigmoid(x, x, 1.0),
    }
}

/// `upstream` times the derivative of [`activate`] at `x`.
#[inline(always)]
pub(super) fn activation_gradient<S: Simd>(
    activation: Activation,
    x: Vector<S>,
    upstream: Vector<S>,
) -> Vector<S> {
    let one = x.constant(1.0);
    let slope = match KnownActivation::of(activation) {
        KnownActivation::Identity => one,
        // The compiler shares this exponential with the distribution's.
        KnownActivation::GeluErf => {
            exp_of_negative(x * x * -0.5).mul_add(x * PEAK_DENSITY, normal_distribution(x))
        }
        KnownActivation::GeluTanh => {
            let growth = (x * x * (3.0 * GELU_CUBE) + 1.0) * (4.0 * PEAK_DENSITY);
            slope_of_times_sigmoid(x * growth, gelu_cubic(x) * 2.0)
        }
        // As in PyTorch, nothing passes at or below 0. A product would turn an infinity into a NaN.
        KnownActivation::Relu => return (x * -1.0).if_below(0.0, upstream, x.constant(0.0)),
        KnownActivation::Tanh => one - tanh(x) * tanh(x),
        KnownActivation::Silu => slope_of_times_sigmoid(x, x),
    };
    upstream * slope
}

/// What the tanh approximation of GELU takes the tanh of.
#[inline(always)]
fn gelu_cubic<S: Simd>(x: Vector<S>) -> Vector<S> {
    x * (x * x * GELU_CUBE + 1.0) * (2.0 * PEAK_DENSITY)
}

/// The derivative of `x σ(u)`, given `x` times that of `u`.
#[inline(always)]
fn slope_of_times_sigmoid<S: Simd>(growth: Vector<S>, u: Vector<S>) -> Vector<S> {
    let (one, tail) = (u.constant(1.0), exp_of_negative(u.abs() * -1.0));
    let greater = one / (tail + 1.0);
    (growth * tail).mul_add(greater, u.if_below(0.0, tail, one)) * greater
}

/// `x` times the sigmoid of `slope × u`, with no exponential that could overflow.
#[inline(always)]
fn times_sigmoid<S: Simd>(x: Vector<S>, u: Vector<S>, slope: f32) -> Vector<S> {
    let tail = exp_of_negative(u.abs() * -slope);
    x * u.if_below(0.0, tail, x.constant(1.0)) / (tail + 1.0)
}

/// `x Φ(x)` as `max(x, 0) − |x| Φ(−|x|)`, with an error below `1.5e-7 |x|`.
#[inline(always)]
fn gelu<S: Simd>(x: Vector<S>) -> Vector<S> {
    // A fit of `log₂ Φ(−x)` from 0 to 6, which minimizes the greatest error of the result.
    const SERIES: [f32; 8] = [
        -1.0,
        -1.151_111_7,
        -0.459_136_25,
        -0.052_752_938,
        0.007_477_55,
        -4.794_673e-4,
        -3.618_354e-5,
        6.467_305_4e-6,
    ];
    let size = x.abs().min(x.constant(6.0));
    (size * -1.0).mul_add(exp2_within_range(polynomial(size, SERIES)), x.at_least(0.0))
}

/// GELU to within 2e-4, in about half of the instructions. Narrow operands lose more than that.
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
    let above = x.at_least(-REACH);
    let near = above.min(x.constant(REACH));
    above * near.mul_add(polynomial(near * near, SERIES), x.constant(0.5))
}

/// `factor × 2ˣ` for `x ≤ 0`, to within 1e-4 of itself or 1e-18 of the factor.
#[inline(always)]
pub(super) fn rough_exp2<S: Simd>(x: Vector<S>, factor: f32) -> Vector<S> {
    #[cfg(target_arch = "x86_64")]
    if Vector::<S>::IS_AVX512 {
        use std::arch::x86_64::{_mm512_reduce_ps, _mm512_scalef_ps};

        use bytemuck::cast;
        // A minimax fit from 0 to 1, which is exact at 0.
        let series = [factor, 0.695_116_8 * factor, 0.227_645 * factor, 0.077_067_04 * factor];
        const FLOOR: i32 = 9;
        let exponent = cast(x.at_least(-60.0).bits());
        // SAFETY: vectors of this width prove that the processor has AVX-512.
        return x.with_bits(cast(unsafe {
            let fraction = x.with_bits(cast(_mm512_reduce_ps::<FLOOR>(exponent)));
            _mm512_scalef_ps(cast(polynomial(fraction, series).bits()), exponent)
        }));
    }
    exp2_of_negative(x) * factor
}

/// `eˣ` for `x ≤ 0`.
#[inline(always)]
fn exp_of_negative<S: Simd>(x: Vector<S>) -> Vector<S> {
    x.if_below(NEGLIGIBLE_EXPONENT, x.constant(0.0), exp_within_range(x))
}

/// `2ˣ` for `x ≤ 0`, in two thirds of the instructions of `eˣ`.
#[inline(always)]
pub(super) fn exp2_of_negative<S: Simd>(x: Vector<S>) -> Vector<S> {
    x.if_below(NEGLIGIBLE_EXPONENT * LOG2_E, x.constant(0.0), exp2_within_range(x))
}

/// `2ˣ` to within 2e-7 of itself, where that is a normal f32.
#[inline(always)]
fn exp2_within_range<S: Simd>(x: Vector<S>) -> Vector<S> {
    // A minimax fit from −½ to ½, which is exact at 0.
    #[expect(clippy::approx_constant, reason = "a fitted coefficient, which is only near ln 2")]
    const SERIES: [f32; 6] =
        [1.0, 0.693_147, 0.240_222_42, 0.055_507_336, 9.671_513e-3, 1.326_472_7e-3];
    let rounded = x + ROUNDER;
    polynomial(x - (rounded - ROUNDER), SERIES) * rounded.low_bits_as_exponent()
}

/// `eˣ`, or 0 where that would be subnormal. From 2.4e38 on it is infinite.
#[inline(always)]
pub(super) fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    let large = (x * -1.0).if_below(-88.37, x.constant(f32::INFINITY), exp_within_range(x));
    x.if_below(-87.33, x.constant(0.0), large)
}

/// The error function, to within 3e-7.
#[inline(always)]
pub(super) fn erf<S: Simd>(x: Vector<S>) -> Vector<S> {
    normal_distribution(x * SQRT_2) * 2.0 - 1.0
}

/// `eˣ` as `2ⁿ eʳ` with `|r| ≤ ln(2) / 2`, where `2ⁿ` is a normal f32.
#[inline(always)]
fn exp_within_range<S: Simd>(x: Vector<S>) -> Vector<S> {
    // ln 2 in two parts, of which the first times any n is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    const TAYLOR: [f32; 8] = [1., 1., 1. / 2., 1. / 6., 1. / 24., 1. / 120., 1. / 720., 1. / 5040.];

    let rounded = x.mul_add(x.constant(LOG2_E), x.constant(ROUNDER));
    let n = rounded - ROUNDER;
    let r = n.mul_add(x.constant(-LN_2_LOW), n.mul_add(x.constant(-LN_2_HIGH), x));
    polynomial(r, TAYLOR) * rounded.low_bits_as_exponent()
}

/// `(1 + erf(x/√2)) / 2` by formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
#[inline(always)]
fn normal_distribution<S: Simd>(x: Vector<S>) -> Vector<S> {
    const SERIES: [f32; 5] = [0.319_381_53, -0.356_563_78, 1.781_477_9, -1.821_255_9, 1.330_274_5];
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
