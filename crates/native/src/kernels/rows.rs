//! Kernels that take each row, or each sequence, by itself.

use diptych_ops::{Activation, KnownPooling, MIN_LENGTH, Pooling};
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::functions::activate;
use super::narrow::RowFormat;
use super::tile::MAX_ROWS;
use crate::buffer::{Buffer, BufferPool};
use crate::vector::Vector;

/// Fewer values than this are done sooner than another thread can be handed them.
pub(super) const MIN_TASK_VALUES: usize = 16 * 1024;

/// Calls `work` with the index and the values of each row, in parallel.
pub(crate) fn for_each(values: &mut [f32], width: usize, work: impl Fn(usize, &mut [f32]) + Sync) {
    let rows = values.par_chunks_exact_mut(width).with_min_len(MIN_TASK_VALUES.div_ceil(width));
    rows.enumerate().for_each(|(index, row)| work(index, row));
}

/// Calls `work` with a few rows at a time and the index of their first value, in parallel.
///
/// With a `format`, it also narrows the rows while they are in the L1 cache, and returns their words.
pub(crate) fn update<'a>(
    values: &mut [f32],
    width: usize,
    format: Option<(&RowFormat, &'a BufferPool)>,
    work: impl Fn(usize, &mut [f32]) + Sync,
) -> Option<Buffer<'a>> {
    let (rows, len) = (values.len() / width, MAX_ROWS * width);
    let tasks = values.par_chunks_mut(len).with_min_len(MIN_TASK_VALUES.div_ceil(len)).enumerate();
    let Some((format, buffers)) = format else {
        tasks.for_each(|(index, values)| work(index * len, values));
        return None;
    };
    let (mut words, stride) = (format.buffer(rows, buffers), format.stride());
    tasks.zip(words.par_chunks_mut(MAX_ROWS * stride)).for_each(|((index, values), words)| {
        work(index * len, values);
        format.narrow(values, words, stride);
    });
    Some(words)
}

/// The words of `values` in `format`.
pub(crate) fn narrow<'a>(
    values: &[f32],
    format: &RowFormat,
    buffers: &'a BufferPool,
) -> Buffer<'a> {
    let rows = MIN_TASK_VALUES.div_ceil(format.width);
    let (mut words, stride) =
        (format.buffer(values.len() / format.width, buffers), format.stride());
    let tasks = values.par_chunks(rows * format.width).zip(words.par_chunks_mut(rows * stride));
    tasks.for_each(|(values, words)| format.narrow(values, words, stride));
    words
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
