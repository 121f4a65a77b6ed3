//! Scaled dot-product attention, a few queries at a time, so that scores stay in the L1 cache.

use std::ops::Range;

use diptych_ops::TokenBatch;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::Method;
use super::functions::exp_of_negative;
use super::panels::PanelLayout;
use super::shared_output::SharedOutput;
use super::tile::{self, Tile};
use crate::buffer::BufferPool;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Attention over `qkv`, which is `[T, 3 × width]`.
pub(crate) struct Attention<'a> {
    pub set: InstructionSet,
    pub qkv: &'a [f32],
    pub width: usize,
    pub heads: usize,
}

impl Attention<'_> {
    /// Overwrites `output`, which is `[T, width]`.
    pub fn apply(&self, batch: &TokenBatch, scratch: &BufferPool, output: &mut [f32]) {
        assert!(self.width.is_multiple_of(self.heads), "heads must divide the width");
        let output = SharedOutput::new(output, self.width);
        (0..batch.sequence_count() * self.heads).into_par_iter().with_max_len(1).for_each(|task| {
            let (tokens, head) = (batch.sequence(task / self.heads), task % self.heads);
            // SAFETY: sequences do not overlap, and no two tasks have the same sequence and head.
            unsafe { self.attend(tokens, head, scratch, &output) };
        });
    }

    /// Computes one head of one sequence.
    ///
    /// # Safety
    ///
    /// Nothing else may use that head's columns of those tokens' rows meanwhile.
    unsafe fn attend(
        &self,
        tokens: Range<usize>,
        head: usize,
        scratch: &BufferPool,
        output: &SharedOutput,
    ) {
        let Self { set, width, .. } = *self;
        let method = Method::direct(set);
        let tile_rows = method.tile_rows();
        let (head_width, stride) = (width / self.heads, 3 * width);
        let qkv = &self.qkv[tokens.start * stride + head * head_width..];
        let key_layout = PanelLayout::new(method, head_width, tokens.len());
        let value_layout = PanelLayout::new(method, tokens.len(), head_width);
        let (score_stride, context_stride) =
            (key_layout.padded_columns(), value_layout.padded_columns());

        let mut scratch = scratch.take(
            key_layout.len() + value_layout.len() + tile_rows * (score_stride + context_stride),
        );
        let (keys, rest) = scratch.split_at_mut(key_layout.len());
        let (values, rest) = rest.split_at_mut(value_layout.len());
        let (scores, context) = rest.split_at_mut(tile_rows * score_stride);
        key_layout.pack_transposed(&qkv[width..], stride, keys);
        value_layout.pack(&qkv[2 * width..], stride, values);

        let scale = (head_width as f32).sqrt().recip();
        let columns = head * head_width..(head + 1) * head_width;
        for first in (0..tokens.len()).step_by(tile_rows) {
            let rows = tile_rows.min(tokens.len() - first);
            multiply(method, rows, (&qkv[first * stride..], stride), key_layout, keys, scores);
            let mut totals = [0.0; tile::MAX_ROWS];
            for (scores, total) in scores.chunks_exact_mut(score_stride).zip(&mut totals[..rows]) {
                *total = set.run(Exponentiate { scores, keys: tokens.len(), scale });
            }
            multiply(method, rows, (scores, score_stride), value_layout, values, context);
            for (row, context) in context.chunks_exact(context_stride).take(rows).enumerate() {
                // SAFETY: the caller has these columns of this sequence's rows to itself.
                let output = unsafe { output.row(tokens.start + first + row, &columns) };
                let share = totals[row].recip();
                output.iter_mut().zip(context).for_each(|(output, sum)| *output = sum * share);
            }
        }
    }
}

/// A tile's worth of rows times every panel, into rows of the layout's padded length.
fn multiply(
    method: Method,
    rows: usize,
    (left, left_stride): (&[f32], usize),
    layout: PanelLayout,
    packed: &[f32],
    output: &mut [f32],
) {
    for panel in layout.panels() {
        Tile {
            rows,
            width: panel.width,
            left,
            left_stride,
            panel: &packed[panel.values],
            output: &mut output[panel.columns.start..],
            output_stride: layout.padded_columns(),
            upcoming: &[],
        }
        .multiply(method);
    }
}

/// A softmax but for its division, which is cheaper after the product with the values.
struct Exponentiate<'a> {
    /// One query's scores, in whole vectors.
    scores: &'a mut [f32],
    /// How many of the scores are real.
    keys: usize,
    scale: f32,
}

impl WithSimd for Exponentiate<'_> {
    /// The total of the weights that replace the scores.
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let lanes = S::F32_LANES;
        let last = &mut self.scores[(self.keys - 1) / lanes * lanes..];
        let real = (self.keys - 1) % lanes + 1;
        Vector::load(simd, last).first_lanes(real, f32::NEG_INFINITY).store(last);

        let mut best = Vector::splat(simd, f32::NEG_INFINITY);
        for scores in self.scores.chunks_exact(lanes) {
            best = best.max(Vector::load(simd, scores));
        }
        let best = best.greatest();

        let mut total = Vector::splat(simd, 0.0);
        for scores in self.scores.chunks_exact_mut(lanes) {
            let weights = exp_of_negative((Vector::load(simd, scores) - best) * self.scale);
            weights.store(scores);
            total = total + weights;
        }
        total.sum()
    }
}
