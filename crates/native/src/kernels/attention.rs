//! Scaled dot-product attention, a few queries at a time, so that scores stay in the L1 cache.

use std::ops::Range;

use diptych_ops::{AttentionSpec, TokenBatch};
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::Method;
use super::functions::exp_of_negative;
use super::panels::PanelLayout;
use super::rotary::Rotations;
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
    pub spec: &'a AttentionSpec,
    /// The table of the spec's relative bias, if it has one.
    pub biases: &'a [f32],
}

impl Attention<'_> {
    /// Overwrites `output`, which is `[T, width]`.
    pub fn apply(&self, batch: &TokenBatch, scratch: &BufferPool, output: &mut [f32]) {
        let heads = self.spec.heads;
        assert!(self.width.is_multiple_of(heads), "heads must divide the width");
        let frequencies = self.spec.rotary.map(|rotary| rotary.frequencies(self.width / heads));
        let output = SharedOutput::new(output, self.width);
        (0..batch.sequence_count()).into_par_iter().with_max_len(1).for_each(|index| {
            let tokens = batch.sequence(index);
            let (positions, length) = (&batch.positions()[tokens.clone()], tokens.len());
            let sequence = &Sequence {
                tokens,
                rotations: frequencies.as_ref().map(|all| Rotations::new(all, positions)),
                buckets: self.spec.relative_bias.as_ref().map_or(Vec::new(), |bias| {
                    (1 - length as isize..length as isize).map(|at| bias.bucket(at)).collect()
                }),
            };
            let per_task = MIN_TASK_SCORES.div_ceil(length.pow(2)).min(heads);
            (0..heads.div_ceil(per_task)).into_par_iter().with_max_len(1).for_each(|task| {
                let heads = task * per_task..heads.min((task + 1) * per_task);
                self.set.run(Attend { attention: self, sequence, heads, scratch, output: &output });
            });
        });
    }
}

/// What the heads of one sequence share.
struct Sequence {
    tokens: Range<usize>,
    rotations: Option<Rotations>,
    /// The relative bias's bucket for each offset from 1 − length to length − 1. Empty without one.
    buckets: Vec<usize>,
}

/// Some heads of one sequence. Only [`Attention::apply`] makes these, and no two overlap.
struct Attend<'a> {
    attention: &'a Attention<'a>,
    sequence: &'a Sequence,
    heads: Range<usize>,
    scratch: &'a BufferPool,
    output: &'a SharedOutput<'a>,
}

impl WithSimd for Attend<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Attention { set, qkv, width, spec, biases: bias_table } = *self.attention;
        let Sequence { tokens, rotations, buckets } = self.sequence;
        let (method, length, lanes) = (Method::in_f32(set), tokens.len(), S::F32_LANES);
        let (head_width, stride) = (width / spec.heads, 3 * width);
        let scale = spec.scale.unwrap_or((head_width as f32).sqrt().recip());
        let radius = spec.window.map_or(length, |radius| radius.min(length));
        let keys_seen_by = |queries: Range<usize>| {
            queries.start.saturating_sub(radius)..length.min(queries.end + radius)
        };

        let key_layout = PanelLayout::new(method, head_width, length);
        let value_layout = PanelLayout::new(method, length, head_width);
        // A window's scores start anywhere, so their last vector may reach past the last key's.
        let score_stride = key_layout.padded_columns() + if radius < length { lanes } else { 0 };
        let context_stride = value_layout.padded_columns();
        let rotated_len = if rotations.is_some() { length * head_width } else { 0 };
        let mut scratch = self.scratch.take(
            key_layout.len()
                + value_layout.len()
                + tile::MAX_ROWS * (score_stride + context_stride)
                + rotated_len
                + buckets.len(),
        );
        let (keys, rest) = scratch.split_at_mut(key_layout.len());
        let (values, rest) = rest.split_at_mut(value_layout.len());
        let (scores, rest) = rest.split_at_mut(tile::MAX_ROWS * score_stride);
        let (context, rest) = rest.split_at_mut(tile::MAX_ROWS * context_stride);
        let (rotated, biases) = rest.split_at_mut(rotated_len);

        for head in self.heads {
            let columns = head * head_width..(head + 1) * head_width;
            let qkv = &qkv[tokens.start * stride + columns.start..];
            let (queries, query_stride) = if let Some(rotations) = rotations {
                rotations.apply(simd, &qkv[width..], stride, rotated);
                key_layout.pack_transposed(rotated, head_width, keys);
                rotations.apply(simd, qkv, stride, rotated);
                (&*rotated, head_width)
            } else {
                key_layout.pack_transposed(&qkv[width..], stride, keys);
                (qkv, stride)
            };
            value_layout.pack(simd, &qkv[2 * width..], stride, values);
            for (bias, bucket) in biases.iter_mut().zip(buckets) {
                *bias = bias_table[bucket * spec.heads + head];
            }

            for first in (0..length).step_by(tile::MAX_ROWS) {
                let rows = tile::MAX_ROWS.min(length - first);
                let seen = keys_seen_by(first..first + rows);
                let queries = (&queries[first * query_stride..], query_stride);
                let keys = Block::new(key_layout, keys, 0..head_width, seen.clone());
                keys.multiply(method, rows, queries, (scores, score_stride));

                let mut totals = [0.0; tile::MAX_ROWS];
                for (row, total) in totals[..rows].iter_mut().enumerate() {
                    let scores = &mut scores[row * score_stride..][..score_stride];
                    let (query, mut scale) = (first + row, scale);
                    let own = keys_seen_by(query..query + 1);
                    if !biases.is_empty() {
                        let biases = &biases[length - 1 + own.start - query..];
                        scale_and_add(simd, &mut scores[own.clone()], scale, biases);
                        scale = 1.0;
                    }
                    let vectors = &mut scores[own.start..][..own.len().next_multiple_of(lanes)];
                    *total = exponentiate(simd, vectors, own.len(), scale);
                    if own != seen {
                        scores[seen.start..own.start].fill(0.0);
                        scores[own.end..seen.end].fill(0.0);
                    }
                }

                let values = Block::new(value_layout, values, seen, 0..head_width);
                values.multiply(method, rows, (scores, score_stride), (context, context_stride));
                for (row, total) in totals[..rows].iter().enumerate() {
                    // SAFETY: no other task has this head's columns of this sequence's rows.
                    let output = unsafe { self.output.row(tokens.start + first + row, &columns) };
                    let sums = context[row * context_stride..].chunks_exact(lanes);
                    for (output, sums) in output.chunks_mut(lanes).zip(sums) {
                        (Vector::load(simd, sums) * total.recip()).store(output);
                    }
                }
            }
        }
    }
}

/// A rectangle of a packed matrix: the part of the keys or the values that a window reaches.
struct Block<'a> {
    layout: PanelLayout,
    packed: &'a [f32],
    depth: Range<usize>,
    columns: Range<usize>,
}

impl<'a> Block<'a> {
    fn new(
        layout: PanelLayout,
        packed: &'a [f32],
        depth: Range<usize>,
        columns: Range<usize>,
    ) -> Self {
        Self { layout, packed, depth, columns }
    }

    /// Multiplies a tile's worth of rows by each panel that the rectangle touches.
    ///
    /// `left` and `output` have the whole matrix's columns, and come with the strides of their rows.
    fn multiply(
        &self,
        method: Method,
        rows: usize,
        (left, left_stride): (&[f32], usize),
        (output, output_stride): (&mut [f32], usize),
    ) {
        for panel in self.layout.panels_over(&self.columns) {
            let steps = self.depth.start * panel.width..self.depth.end * panel.width;
            Tile {
                rows,
                width: panel.width,
                left: &left[self.depth.start..],
                left_stride,
                panel: &self.packed[panel.values][steps],
                output: &mut output[panel.columns.start..],
                output_stride,
                upcoming: &[],
            }
            .multiply(method);
        }
    }
}

/// Replaces each score by `score × scale + bias`.
#[inline(always)]
fn scale_and_add<S: Simd>(simd: S, scores: &mut [f32], scale: f32, biases: &[f32]) {
    for (scores, biases) in scores.chunks_mut(S::F32_LANES).zip(biases.chunks(S::F32_LANES)) {
        let scale = Vector::splat(simd, scale);
        Vector::load(simd, scores).mul_add(scale, Vector::load(simd, biases)).store(scores);
    }
}

/// A softmax without its division, which is cheaper after the product with the values.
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
