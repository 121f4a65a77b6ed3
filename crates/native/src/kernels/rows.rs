//! Kernels that take each row, or each sequence, by itself.

use diptych_ops::{MIN_LENGTH, Pooling};
use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::simd::{InstructionSet, load, reduce, store};

/// Fewer values than this are done sooner than another thread can be handed them.
const MIN_TASK_VALUES: usize = 16 * 1024;

/// Calls `work` with the index and the values of each row, in parallel.
pub(crate) fn for_each(values: &mut [f32], width: usize, work: impl Fn(usize, &mut [f32]) + Sync) {
    let rows = values.par_chunks_exact_mut(width).with_min_len(MIN_TASK_VALUES.div_ceil(width));
    rows.enumerate().for_each(|(index, row)| work(index, row));
}

pub(crate) fn add(sum: &mut [f32], row: &[f32]) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
}

/// Reduces the rows of one sequence to `output`.
pub(crate) fn pool(sequence: &[f32], pooling: Pooling, output: &mut [f32]) {
    let mut rows = sequence.chunks_exact(output.len());
    let length = rows.len() as f32;
    output.copy_from_slice(rows.next().expect("a sequence has at least one token"));
    match pooling {
        Pooling::First => {}
        Pooling::Mean | Pooling::MeanSqrtLength => {
            rows.for_each(|row| add(output, row));
            divide(output, if pooling == Pooling::Mean { length } else { length.sqrt() });
        }
        Pooling::Max => {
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

/// A layer norm's weights.
pub(crate) struct LayerNorm {
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    pub epsilon: f32,
}

impl LayerNorm {
    /// Normalizes each row of `values` in place.
    pub fn apply(&self, set: InstructionSet, values: &mut [f32]) {
        for_each(values, self.scale.len(), |_, row| set.run(NormalizeRow { norm: self, row }));
    }
}

struct NormalizeRow<'a> {
    norm: &'a LayerNorm,
    row: &'a mut [f32],
}

impl SimdOp for NormalizeRow<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { norm, row } = self;
        let ops = isa.f32();
        let (lanes, width) = (ops.len(), row.len() as f32);

        let mut sum = ops.zero();
        for values in row.chunks(lanes) {
            sum = ops.add(sum, load(isa, values));
        }
        let mean = ops.splat(reduce(sum, |a, b| a + b) / width);

        // A second pass, because E[x²] − E[x]² cancels badly when the mean is large.
        let mut squares = ops.zero();
        for values in row.chunks(lanes) {
            let mut deviation = ops.sub(load(isa, values), mean);
            if values.len() < lanes {
                deviation = ops.select(deviation, ops.zero(), ops.first_n_mask(values.len()));
            }
            squares = ops.mul_add(deviation, deviation, squares);
        }
        let variance = reduce(squares, |a, b| a + b) / width;
        let factor = ops.splat((variance + norm.epsilon).sqrt().recip());

        let weights = norm.scale.chunks(lanes).zip(norm.shift.chunks(lanes));
        for (values, (scale, shift)) in row.chunks_mut(lanes).zip(weights) {
            let standard = ops.mul(ops.sub(load(isa, values), mean), factor);
            store(isa, ops.mul_add(standard, load(isa, scale), load(isa, shift)), values);
        }
    }
}
