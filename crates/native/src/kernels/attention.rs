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

/// A task takes enough heads to have this many scores, so that handing it out costs little.
const MIN_TASK_SCORES: usize = 4096;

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
        (0..batch.sequence_count()).into_par_iter().with_max_len(1).for_each(|sequence| {
            let tokens = batch.sequence(sequence);
            let per_task = MIN_TASK_SCORES.div_ceil(tokens.len().pow(2)).min(self.heads);
            (0..self.heads.div_ceil(per_task)).into_par_iter().with_max_len(1).for_each(|task| {
                let heads = task * per_task..self.heads.min((task + 1) * per_task);
                let (tokens, output) = (tokens.clone(), &output);
                self.set.run(Attend { attention: self, tokens, heads, scratch, output });
            });
        });
    }
}

/// Some heads of one sequence. Only [`Attention::apply`] makes these, and no two overlap.
struct Attend<'a> {
    attention: &'a Attention<'a>,
    tokens: Range<usize>,
    heads: Range<usize>,
    scratch: &'a BufferPool,
    output: &'a SharedOutput<'a>,
}

impl WithSimd for Attend<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Attention { set, qkv, width, heads } = *self.attention;
        let (method, length) = (Method::in_f32(set), self.tokens.len());
        let tile_rows = tile::MAX_ROWS;
        let (head_width, stride) = (width / heads, 3 * width);
        let key_layout = PanelLayout::new(method, head_width, length);
        let value_layout = PanelLayout::new(method, length, head_width);
        let (score_stride, context_stride) =
            (key_layout.padded_columns(), value_layout.padded_columns());

        let mut scratch = self.scratch.take(
            key_layout.len() + value_layout.len() + tile_rows * (score_stride + context_stride),
        );
        let (keys, rest) = scratch.split_at_mut(key_layout.len());
        let (values, rest) = rest.split_at_mut(value_layout.len());
        let (scores, context) = rest.split_at_mut(tile_rows * score_stride);
        let scale = (head_width as f32).sqrt().recip();

        for head in self.heads {
            let columns = head * head_width..(head + 1) * head_width;
            let qkv = &qkv[self.tokens.start * stride + columns.start..];
            key_layout.pack_transposed(&qkv[width..], stride, keys);
            value_layout.pack(simd, &qkv[2 * width..], stride, values);
            let mut first = 0;
            while first < length {
                let rows = tile_rows.min(length - first);
                multiply(method, rows, (&qkv[first * stride..], stride), key_layout, keys, scores);
                let mut totals = [0.0; tile::MAX_ROWS];
                for (row, total) in totals[..rows].iter_mut().enumerate() {
                    let scores = &mut scores[row * score_stride..][..score_stride];
                    *total = exponentiate(simd, scores, length, scale);
                }
                multiply(method, rows, (scores, score_stride), value_layout, values, context);
                for (row, total) in totals[..rows].iter().enumerate() {
                    // SAFETY: no other task has this head's columns of this sequence's rows.
                    let output =
                        unsafe { self.output.row(self.tokens.start + first + row, &columns) };
                    let sums = context[row * context_stride..].chunks_exact(S::F32_LANES);
                    for (output, sums) in output.chunks_mut(S::F32_LANES).zip(sums) {
                        (Vector::load(simd, sums) * total.recip()).store(output);
                    }
                }
                first += rows;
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
///
/// `scores` are one query's, in whole vectors, of which the first `keys` are real. It gives the
/// total of the weights that replace them.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, scores: &mut [f32], keys: usize, scale: f32) -> f32 {
    let lanes = S::F32_LANES;
    let last = &mut scores[(keys - 1) / lanes * lanes..];
    Vector::load(simd, last).first_lanes((keys - 1) % lanes + 1, f32::NEG_INFINITY).store(last);

    let mut best = Vector::splat(simd, f32::NEG_INFINITY);
    for scores in scores.chunks_exact(lanes) {
        best = best.max(Vector::load(simd, scores));
    }
    let best = best.greatest();

    let mut total = Vector::splat(simd, 0.0);
    for scores in scores.chunks_exact_mut(lanes) {
        let weights = exp_of_negative((Vector::load(simd, scores) - best) * scale);
        weights.store(scores);
        total = total + weights;
    }
    total.sum()
}
