//! Attention for a few queries at a time against all their keys, so that scores stay in the L1 cache.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::operands::{Attention, MIN_TASK_SCORES, Part, Sequence};
use super::positions::{ByOffset, Order};
use crate::kernels::Method;
use crate::kernels::functions::exp_of_negative;
use crate::kernels::panels::PanelLayout;
use crate::kernels::tile::{self, Tile};
use crate::vector::Vector;

pub(super) fn attend(attention: &Attention, sequence: &Sequence) {
    let heads = attention.spec.heads;
    let biases = attention.biases(sequence.len(), Order::Keys);
    let biases = biases.as_deref().map(Vec::as_slice);
    let per_task = MIN_TASK_SCORES.div_ceil(sequence.len().pow(2)).min(heads);
    (0..heads.div_ceil(per_task)).into_par_iter().with_max_len(1).for_each(|task| {
        let heads = task * per_task..heads.min((task + 1) * per_task);
        attention.set.run(Attend { attention, sequence, heads, biases });
    });
}

/// Some heads of one sequence. Only [`attend`] makes these, and no two overlap.
struct Attend<'a> {
    attention: &'a Attention<'a>,
    sequence: &'a Sequence<'a>,
    heads: Range<usize>,
    /// Each head's relative biases.
    biases: Option<&'a [ByOffset<f32>]>,
}

impl WithSimd for Attend<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { attention, sequence, heads, biases } = self;
        let (method, length, lanes) = (Method::in_f32(attention.set), sequence.len(), S::F32_LANES);
        let (head_width, stride) = (attention.head_width(), 3 * attention.width);
        let (scale, is_rotary) = (attention.scale(), attention.spec.rotary.is_some());

        let key_layout = PanelLayout::new(method, head_width, length);
        let value_layout = PanelLayout::new(method, length, head_width);
        // A window's scores start anywhere, so their last vector may reach past the last key's.
        let score_stride =
            key_layout.padded_columns() + if sequence.radius < length { lanes } else { 0 };
        let context_stride = value_layout.padded_columns();
        let rotated_len = if is_rotary { length * head_width } else { 0 };
        let mut scratch = attention.scratch.local().take(
            key_layout.len()
                + value_layout.len()
                + tile::MAX_ROWS * (score_stride + context_stride)
                + rotated_len,
        );
        let (keys, rest) = scratch.split_at_mut(key_layout.len());
        let (values, rest) = rest.split_at_mut(value_layout.len());
        let (scores, rest) = rest.split_at_mut(tile::MAX_ROWS * score_stride);
        let (context, rotated) = rest.split_at_mut(tile::MAX_ROWS * context_stride);

        for head in heads {
            let columns = head * head_width..(head + 1) * head_width;
            let (queries, query_stride) = if is_rotary {
                sequence.gather(simd, (Part::Key, head), 0..length, rotated);
                key_layout.pack_transposed(rotated, head_width, keys);
                sequence.gather(simd, (Part::Query, head), 0..length, rotated);
                (&*rotated, head_width)
            } else {
                key_layout.pack_transposed(sequence.rows(Part::Key, head), stride, keys);
                (sequence.rows(Part::Query, head), stride)
            };
            value_layout.pack(simd, sequence.rows(Part::Value, head), stride, values);

            for first in (0..length).step_by(tile::MAX_ROWS) {
                let rows = tile::MAX_ROWS.min(length - first);
                let seen = sequence.keys_seen_by(first..first + rows);
                let queries = (&queries[first * query_stride..], query_stride);
                let keys = Block::new(key_layout, keys, 0..head_width, seen.clone());
                keys.multiply(method, rows, queries, (scores, score_stride));

                let mut totals = [0.0; tile::MAX_ROWS];
                for (row, total) in totals[..rows].iter_mut().enumerate() {
                    let scores = &mut scores[row * score_stride..][..score_stride];
                    let (query, mut scale) = (first + row, scale);
                    let own = sequence.keys_seen_by(query..query + 1);
                    if let Some(biases) = biases {
                        let biases = biases[head].starting_at(query, own.start);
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
                    let output = unsafe { sequence.output(first + row, &columns) };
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
