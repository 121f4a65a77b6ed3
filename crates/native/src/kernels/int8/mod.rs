//! Dense layers in 8 bits: weights scaled by output channel, and inputs by row.
//!
//! A row's scale depends on nothing else, so a result is still the same in any batch. The integer
//! sums are exact, and so the same on every instruction set.

mod quantize;
mod tile;

use std::ops::Range;

use rayon::prelude::*;

use self::quantize::{QuantizeRow, RowScale, quantize_channel};
pub(crate) use self::tile::ByteSet;
use self::tile::{GROUP, QUAD, Tile};
use super::destination::{Destination, Epilogue, Scales, Sums, for_each_band_and_panel};
use super::rows::MIN_TASK_VALUES;
use super::shared_output::SharedOutput;
use crate::buffer::{Aligned, BufferPool};
use crate::cache::band_rows;
use crate::simd::InstructionSet;

const LINE_BYTES: usize = 64;

/// A dense layer's weights as bytes, in panels of `[depth / QUAD, width, QUAD]`.
pub(crate) struct QuantizedDense {
    set: InstructionSet,
    bytes: ByteSet,
    inputs: usize,
    panels: Aligned,
    /// Each output's sum of its quantized weights.
    totals: Vec<f32>,
    /// What one unit of each output's weights is worth.
    steps: Vec<f32>,
    bias: Vec<f32>,
}

impl QuantizedDense {
    /// Whether a layer of this shape is quantized. A narrow one, such as a head's logits, costs
    /// little in f32, and a sum over a deeper one could overflow.
    pub fn suits(inputs: usize, outputs: usize) -> bool {
        (64..=1 << 17).contains(&inputs) && outputs >= 64
    }

    /// Quantizes `weight`, which is `[outputs, inputs]`.
    pub fn new(set: InstructionSet, bytes: ByteSet, weight: &[f32], bias: Vec<f32>) -> Self {
        let (inputs, outputs) = (weight.len() / bias.len(), bias.len());
        let (depth, width) = (inputs.next_multiple_of(GROUP), bytes.tile_width());
        let mut panels = Aligned::zeros(depth / QUAD * outputs.next_multiple_of(width));
        let quads: &mut [[i8; QUAD]] = bytemuck::cast_slice_mut(&mut panels);
        let (mut channel, mut totals, mut steps) = (vec![0; depth], Vec::new(), Vec::new());
        for (output, weights) in weight.chunks_exact(inputs).enumerate() {
            steps.push(quantize_channel(weights, &mut channel));
            totals.push(channel.iter().map(|&value| i32::from(value)).sum::<i32>() as f32);
            let column = &mut quads[output / width * width * depth / QUAD + output % width..];
            for (slot, quad) in column.iter_mut().step_by(width).zip(channel.as_chunks().0) {
                *slot = *quad;
            }
        }
        Self { set, bytes, inputs, panels, totals, steps, bias }
    }

    /// Whether [`Self::apply`] can take a gate: each half is whole panels.
    pub fn can_gate(&self) -> bool {
        self.bias.len().is_multiple_of(2 * self.bytes.tile_width())
    }

    /// Overwrites `output` with a row for each row of `x`.
    pub fn apply(&self, x: &[f32], epilogue: Epilogue, buffers: &BufferPool, output: &mut [f32]) {
        let (set, rows, outputs) =
            (self.set, x.len() / self.inputs, epilogue.width(self.bias.len()));
        assert_eq!(output.len(), rows * outputs);
        assert!(epilogue.gate.is_none() || self.can_gate());
        // An odd number of cache lines puts a tile's rows in different cache sets.
        let stride = (self.inputs.div_ceil(LINE_BYTES) | 1) * LINE_BYTES;
        // Tiles are whole. Leftover bytes meet zero weights, or give rows that are not stored.
        let padded_rows = rows.next_multiple_of(self.bytes.tile_rows());
        let mut buffer = buffers.take(padded_rows * stride / size_of::<f32>() + 2 * rows);
        let (left, scales) = buffer.split_at_mut(padded_rows * stride / size_of::<f32>());
        let left: &mut [u8] = bytemuck::cast_slice_mut(left);
        let scales: &mut [RowScale] = bytemuck::cast_slice_mut(scales);
        (x.par_chunks_exact(self.inputs), left.par_chunks_exact_mut(stride), &mut *scales)
            .into_par_iter()
            .with_min_len(MIN_TASK_VALUES.div_ceil(self.inputs))
            .for_each(|(row, bytes, scale)| *scale = set.run(QuantizeRow { row, bytes }));

        let output = SharedOutput::new(output, outputs);
        let scales = Some(Scales { rows: scales, totals: &self.totals, steps: &self.steps });
        let destination = Destination { set, scales, bias: Some(&self.bias), epilogue, output };
        let product = Product { dense: self, left, stride, destination };
        let bands = (rows, band_rows(stride, self.panel_len()), self.bytes.tile_rows());
        for_each_band_and_panel(bands, self.panel_count(), epilogue.gate, |rows, panel, next| {
            // SAFETY: no two tasks have both the same rows and the same columns of the output.
            unsafe { product.fill(rows, panel, next) };
        });
    }

    fn panel_len(&self) -> usize {
        self.inputs.next_multiple_of(GROUP) * self.bytes.tile_width()
    }

    fn panel_count(&self) -> usize {
        self.bias.len().div_ceil(self.bytes.tile_width())
    }

    fn panel(&self, index: usize) -> &[i8] {
        &bytemuck::cast_slice(&self.panels)[index * self.panel_len()..][..self.panel_len()]
    }
}

struct Product<'a> {
    dense: &'a QuantizedDense,
    left: &'a [u8],
    stride: usize,
    destination: Destination<'a>,
}

impl Product<'_> {
    /// Computes the output in `rows` and the columns of panel `index`.
    ///
    /// # Safety
    ///
    /// Nothing else may use that part of the output meanwhile.
    unsafe fn fill(&self, rows: Range<usize>, index: usize, next: usize) {
        let dense = self.dense;
        let (tile_rows, width) = (dense.bytes.tile_rows(), dense.bytes.tile_width());
        let columns = index * width..dense.bias.len().min((index + 1) * width);
        // The next task's panel comes from far away, so each tile fetches a share of it.
        let next = dense.panel(next);
        let mut upcoming = next.chunks(next.len().div_ceil(rows.len().div_ceil(tile_rows)));

        let mut sums = [0.0; tile::MAX_VALUES];
        for first in rows.clone().step_by(tile_rows) {
            let rows = first..rows.end.min(first + tile_rows);
            self.destination.prepare(rows.clone(), &columns);
            dense.bytes.multiply(Tile {
                left: &self.left[first * self.stride..],
                left_stride: self.stride,
                panel: dense.panel(index),
                output: &mut sums,
                upcoming: upcoming.next().unwrap_or_default(),
            });
            let sums = Sums { values: &sums, stride: width, rows, columns: columns.clone() };
            // SAFETY: the caller has these rows and columns to itself.
            unsafe { self.destination.store(sums) };
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn integer_sums_are_exact_even_for_the_largest_operands() {
        const DEPTH: usize = 200;
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for set in InstructionSet::available() {
            for (bytes, (weights, inputs)) in ByteSet::available(set).flat_map(|bytes| {
                [(-1.0..=1.0, 0..=255), (1.0..=1.0, 255..=255), (-1.0..=-0.99, 255..=255)]
                    .map(|ranges| (bytes, ranges))
            }) {
                let (rows, width) = (bytes.tile_rows(), bytes.tile_width());
                let weight =
                    Vec::from_iter((0..width * DEPTH).map(|_| rng.random_range(weights.clone())));
                let left: Vec<u8> =
                    (0..rows * DEPTH).map(|_| rng.random_range(inputs.clone())).collect();
                let dense = QuantizedDense::new(set, bytes, &weight, vec![0.0; width]);
                let mut output = [0.0; tile::MAX_VALUES];
                let (left_stride, panel) = (DEPTH, dense.panel(0));
                bytes.multiply(Tile {
                    left: &left,
                    left_stride,
                    panel,
                    output: &mut output,
                    upcoming: &[],
                });

                for (column, weights) in weight.chunks(DEPTH).enumerate() {
                    let mut channel = [0; DEPTH];
                    quantize_channel(weights, &mut channel);
                    for (row, left) in left.chunks(DEPTH).enumerate() {
                        let terms =
                            left.iter().zip(channel).map(|(&x, w)| i32::from(x) * i32::from(w));
                        assert_eq!(
                            output[row * width + column],
                            terms.sum::<i32>() as f32,
                            "{}",
                            set.name()
                        );
                    }
                }
            }
        }
    }
}
