//! Attention for a block of queries and a block of keys at a time, as in FlashAttention (Dao 2023).
//!
//! Scores are transposed, with one query in each lane. The softmax then never sums across lanes, and
//! both products have tiles of full width however narrow a head is. A block of queries visits only
//! the keys in its window.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::disentangled::{PositionTerms, Queries};
use super::operands::{Attention, MIN_TASK_SCORES, Part, Sequence};
use super::positions::{ByOffset, Order};
use super::product::Product;
use super::softmax::{BLOCK_QUERIES, OnlineSoftmax};
use crate::buffer::LINE;
use crate::kernels::shared_output::SharedOutput;
use crate::vector::{MAX_LANES, Vector};

/// The keys in a block. Its scores then stay in the L1 cache, with the queries and their sums.
const BLOCK_KEYS: usize = 48;

/// The tokens whose keys and values one task gathers.
const GATHERED_TOKENS: usize = 32;

pub(super) fn attend(attention: &Attention, sequence: &Sequence) {
    let Attention { set, width, spec, .. } = *attention;
    let length = sequence.len();
    let mut gathered = attention.tensors.take(2 * length * width);
    let by_head = SharedOutput::new(&mut gathered, length * attention.head_width());
    (0..length.div_ceil(GATHERED_TOKENS)).into_par_iter().for_each(|task| {
        let tokens = task * GATHERED_TOKENS..length.min((task + 1) * GATHERED_TOKENS);
        set.run(Gather { attention, sequence, tokens, by_head: &by_head });
    });

    let biases = attention.biases(length, Order::Queries);
    let rows = spec.disentangled.as_ref().map(|all| attention.tables.rows(all, length));
    let blocks = length.div_ceil(BLOCK_QUERIES);
    let per_task = MIN_TASK_SCORES.div_ceil(length.pow(2));
    let tasks = (0..spec.heads * blocks).into_par_iter().with_min_len(per_task);
    tasks.with_max_len(per_task).for_each(|task| {
        let (head, first) = (task / blocks, task % blocks * BLOCK_QUERIES);
        let head_len = length * attention.head_width();
        let (keys, values) = gathered[2 * head * head_len..][..2 * head_len].split_at(head_len);
        set.run(Block {
            attention,
            sequence,
            head,
            queries: first..length.min(first + BLOCK_QUERIES),
            keys,
            values,
            biases: biases.as_ref().map(|all| &all[head]),
            rows: rows.as_deref(),
        });
    });
}

/// Makes some tokens' keys and values contiguous within each head. No two of these share a token.
struct Gather<'a> {
    attention: &'a Attention<'a>,
    sequence: &'a Sequence<'a>,
    tokens: Range<usize>,
    /// A row for the first head's keys, one for its values, and so on.
    by_head: &'a SharedOutput<'a>,
}

impl WithSimd for Gather<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { attention, sequence, tokens, by_head } = self;
        let columns = tokens.start * attention.head_width()..tokens.end * attention.head_width();
        for (index, part) in [Part::Key, Part::Value].into_iter().enumerate() {
            for head in 0..attention.spec.heads {
                // SAFETY: no other task has these tokens.
                let output = unsafe { by_head.row(2 * head + index, &columns) };
                sequence.gather(simd, (part, head), tokens.clone(), output);
            }
        }
    }
}

/// Some queries of one head. Only [`attend`] makes these, and no two overlap.
struct Block<'a> {
    attention: &'a Attention<'a>,
    sequence: &'a Sequence<'a>,
    head: usize,
    queries: Range<usize>,
    /// The head's keys: `[length, head_width]`.
    keys: &'a [f32],
    /// The head's values: `[length, head_width]`.
    values: &'a [f32],
    biases: Option<&'a ByOffset<f32>>,
    /// The rows of the relative embeddings, with disentangled positions.
    rows: Option<&'a ByOffset<u32>>,
}

impl WithSimd for Block<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { attention, sequence, head, .. } = self;
        let (set, pool, depth) = (attention.set, attention.scratch.local(), attention.head_width());
        let width = self.queries.len().next_multiple_of(S::F32_LANES);
        let len = (depth * width).next_multiple_of(LINE);
        let mut scratch = pool.take(2 * len + BLOCK_KEYS * width);
        let (transposed, rest) = scratch.split_at_mut(len);
        let (sums, scores) = rest.split_at_mut(len);

        // With this factor on the queries, a score's weight is a power of two.
        let scale = attention.scale() * LOG2_E;
        sequence.gather(simd, (Part::Query, head), self.queries.clone(), sums);
        transpose(simd, &sums[..self.queries.len() * depth], depth, scale, transposed, width);
        sums.fill(0.0);
        let queries = Queries { head, tokens: self.queries.clone(), width, transposed, scale };
        let seen = sequence.keys_seen_by(self.queries.clone());
        let positions = (attention.projected.zip(self.rows))
            .map(|tables| PositionTerms::new(set, tables, &queries, &seen, pool));

        let mut softmax = OnlineSoftmax::new();
        for first in seen.clone().step_by(BLOCK_KEYS) {
            let keys = first..seen.end.min(first + BLOCK_KEYS);
            let scores = &mut scores[..keys.len() * width];
            Product {
                rows: keys.len(),
                depth,
                columns: width,
                left: &self.keys[first * depth..],
                left_strides: (depth, 1),
                right: transposed,
                right_stride: width,
                output: scores,
                factors: None,
            }
            .multiply(set);
            if let Some(positions) = &positions {
                positions.add(&keys, &self.keys[first * depth..], scores);
            }
            self.add_biases(simd, &keys, scores, width);
            self.mask(simd, &keys, scores, width);
            softmax.update(set, scores, width);
            Product {
                rows: depth,
                depth: keys.len(),
                columns: width,
                left: &self.values[first * depth..],
                left_strides: (1, depth),
                right: scores,
                right_stride: width,
                output: sums,
                factors: Some(&softmax.corrections),
            }
            .multiply(set);
        }
        drop(positions);

        let context = transposed;
        transpose(simd, &sums[..depth * width], width, 1.0, context, depth);
        let rows = context.chunks_exact(depth).zip(softmax.totals);
        for (query, (sums, total)) in self.queries.zip(rows) {
            // SAFETY: no other task has this head's columns of these rows.
            let output = unsafe { sequence.output(query, &(head * depth..(head + 1) * depth)) };
            for (output, sums) in output.chunks_mut(S::F32_LANES).zip(sums.chunks(S::F32_LANES)) {
                (Vector::load(simd, sums) * total.recip()).store(output);
            }
        }
    }
}

impl Block<'_> {
    #[inline(always)]
    fn add_biases<S: Simd>(&self, simd: S, keys: &Range<usize>, scores: &mut [f32], width: usize) {
        let Some(biases) = self.biases else { return };
        let factor = Vector::splat(simd, LOG2_E);
        for (key, scores) in keys.clone().zip(scores.chunks_exact_mut(width)) {
            let biases = biases.starting_at(self.queries.start, key).chunks(S::F32_LANES);
            for (scores, biases) in scores.chunks_exact_mut(S::F32_LANES).zip(biases) {
                let biases = Vector::load(simd, biases);
                biases.mul_add(factor, Vector::load(simd, scores)).store(scores);
            }
        }
    }

    /// Gives −∞ to each pair that is too far apart.
    #[inline(always)]
    fn mask<S: Simd>(&self, simd: S, keys: &Range<usize>, scores: &mut [f32], width: usize) {
        let (queries, radius) = (&self.queries, self.sequence.radius);
        if keys.end <= queries.start + radius + 1 && queries.end <= keys.start + radius + 1 {
            return;
        }
        let masked = Vector::splat(simd, f32::NEG_INFINITY);
        for (key, scores) in keys.clone().zip(scores.chunks_exact_mut(width)) {
            // The queries that see this key, counted from the block's first.
            let start = key.saturating_sub(radius + queries.start) as f32;
            let end = (key + radius + 1 - queries.start) as f32;
            let mut lanes = Vector::lane_indices(simd);
            for scores in scores.chunks_exact_mut(S::F32_LANES) {
                let until_end = lanes.if_below(end, Vector::load(simd, scores), masked);
                lanes.if_below(start, masked, until_end).store(scores);
                lanes = lanes + S::F32_LANES as f32;
            }
        }
    }
}

/// Writes each of `source`'s columns, times `factor`, as a row of `output`.
///
/// Those rows are filled up with zeros, to whole vectors or as far as their width allows.
#[inline(always)]
fn transpose<S: Simd>(
    simd: S,
    source: &[f32],
    columns: usize,
    factor: f32,
    output: &mut [f32],
    output_width: usize,
) {
    let lanes = S::F32_LANES;
    for (band, rows) in source.chunks(lanes * columns).enumerate() {
        for first in (0..columns).step_by(lanes) {
            let mut square = [Vector::splat(simd, 0.0); MAX_LANES];
            for (vector, row) in square.iter_mut().zip(rows.chunks_exact(columns)) {
                *vector = Vector::load(simd, &row[first..]) * factor;
            }
            Vector::transpose(&mut square);
            for (column, vector) in (first..columns.min(first + lanes)).zip(square) {
                vector.store(&mut output[column * output_width..][band * lanes..output_width]);
            }
        }
    }
}
