//! Kernels that take each row, or each sequence, by itself.

use diptych_ops::{Activation, KnownPooling, MIN_LENGTH, Pooling};
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::functions::activate;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Fewer values than this are done sooner than another thread can be handed them.
pub(super) const MIN_TASK_VALUES: usize = 16 * 1024;

/// Calls `work` with the index and the values of each row, in parallel.
pub(crate) fn for_each(values: &mut [f32], width: usize, work: impl Fn(usize, &mut [f32]) + Sync) {
    let rows = values.par_chunks_exact_mut(width).with_min_len(MIN_TASK_VALUES.div_ceil(width));
    rows.enumerate().for_each(|(index, row)| work(index, row));
}

pub(crate) fn add(sum: &mut [f32], row: &[f32]) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
}

/// Reduces the rows of one sequence, of which the first `skipped` are not given, to `output`.
pub(crate) fn pool(sequence: &[f32], skipped: usize, pooling: Pooling, output: &mut [f32]) {
    let mut rows = sequence.chunks_exact(output.len());
    let length = rows.len() as f32;
    output.copy_from_slice(rows.next().expect("a sequence has at least one token"));
    match KnownPooling::of(pooling) {
        KnownPooling::First => {}
        KnownPooling::Mean | KnownPooling::MeanSqrtLength => {
            rows.for_each(|row| add(output, row));
            divide(output, if pooling == Pooling::Mean { length } else { length.sqrt() });
        }
        KnownPooling::WeightedMean => {
            let first_weight = (skipped + 1) as f32;
            output.iter_mut().for_each(|sum| *sum *= first_weight);
            for (weight, row) in (skipped + 2..).zip(rows) {
                output.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight as f32 * value);
            }
            divide(output, length * (first_weight + (length - 1.0) / 2.0));
        }
        KnownPooling::Last => output.copy_from_slice(&sequence[sequence.len() - output.len()..]),
        KnownPooling::Max => {
            for row in rows {
                for (max, &value) in output.iter_mut().zip(row) {
                    // Not `f32::max`, which would hide a NaN.
                    *max = if value > *max || value.is_nan() { value } else { *max };
                }
            }
        }
    }
}

pub(crate) fn l2_normalize(row: &mut [f32]) {
    let squares: f64 = row.iter().map(|&value| f64::from(value).powi(2)).sum();
    divide(row, (squares.sqrt() as f32).max(MIN_LENGTH));
}

fn divide(row: &mut [f32], divisor: f32) {
    row.iter_mut().for_each(|value| *value /= divisor);
}

/// `output = activation(gates) × values`, for one row.
pub(crate) struct GatedMultiply<'a> {
    pub activation: Activation,
    pub gates: &'a [f32],
    pub values: &'a [f32],
    pub output: &'a mut [f32],
}

impl WithSimd for GatedMultiply<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let inputs = self.gates.chunks(S::F32_LANES).zip(self.values.chunks(S::F32_LANES));
        for (output, (gates, values)) in self.output.chunks_mut(S::F32_LANES).zip(inputs) {
            let gates = activate(self.activation, Vector::load(simd, gates));
            (gates * Vector::load(simd, values)).store(output);
        }
    }
}

/// A layer norm's weights.
pub(crate) struct LayerNorm {
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    pub epsilon: f32,
}

impl LayerNorm {
    /// Normalizes one row in place.
    pub fn apply(&self, set: InstructionSet, row: &mut [f32]) {
        set.run(NormalizeRow { norm: self, row });
    }
}

struct NormalizeRow<'a> {
    norm: &'a LayerNorm,
    row: &'a mut [f32],
}

impl WithSimd for NormalizeRow<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { norm, row } = self;
        let (lanes, moments) = (S::F32_LANES, Moments::of(simd, row, norm.epsilon));
        let weights = norm.scale.chunks(lanes).zip(norm.shift.chunks(lanes));
        for (values, (scale, shift)) in row.chunks_mut(lanes).zip(weights) {
            let standard = moments.standardize(Vector::load(simd, values));
            standard.mul_add(Vector::load(simd, scale), Vector::load(simd, shift)).store(values);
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
        let (whole, width) = (row.chunks_exact(S::F32_LANES), row.len() as f32);
        let rest = whole.remainder();

        let mut sum = Vector::splat(simd, 0.0);
        for values in whole.clone() {
            sum = sum + Vector::load(simd, values);
        }
        let mean = (sum + Vector::load(simd, rest)).sum() / width;

        // A second pass, because E[x²] − E[x]² cancels badly when the mean is large.
        let mut squares = Vector::splat(simd, 0.0);
        for values in whole {
            let deviation = Vector::load(simd, values) - mean;
            squares = deviation.mul_add(deviation, squares);
        }
        if !rest.is_empty() {
            let deviation = (Vector::load(simd, rest) - mean).first_lanes(rest.len(), 0.0);
            squares = deviation.mul_add(deviation, squares);
        }
        Self { mean, factor: (squares.sum() / width + epsilon).sqrt().recip() }
    }

    #[inline(always)]
    pub fn standardize<S: Simd>(self, values: Vector<S>) -> Vector<S> {
        (values - self.mean) * self.factor
    }
}
