//! Attention for a block of queries and a block of keys at a time, as in FlashAttention (Dao 2023).
//!
//! Scores are transposed, with one query in each lane. The softmax then never sums across lanes, and
//! both products have tiles of full width however narrow a head is. A block of queries visits only
//! the keys in its window.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::disentangled::{PositionTerms, Queries};
use super::operands::{Attention, MIN_TASK_SCORES, Part, Scales, Sequence};
use super::positions::ByOffset;
use super::precision::{Keys, Precision};
use super::scores::Scores;
use super::softmax::{BLOCK_QUERIES, OnlineSoftmax};
use super::transpose::Transpose;
use crate::buffer::LINE;
use crate::vector::MAX_LANES;

pub(super) fn attend(attention: &Attention, precision: &Precision, sequence: &Sequence) {
    let Attention { set, spec, .. } = *attention;
    let (length, block_len) = (sequence.len(), precision.block_len());
    let key_blocks = length.div_ceil(precision.block_keys());
    let per_task = MIN_TASK_SCORES.div_ceil(length.pow(2));

    let mut gathered = attention.tensors.take(attention.heads() * key_blocks * block_len);
    let blocks = gathered.par_chunks_exact_mut(block_len).enumerate().with_min_len(per_task);
    blocks.for_each(|(index, block)| {
        let (head, first) = (index / key_blocks, index % key_blocks * precision.block_keys());
        let tokens = first..length.min(first + precision.block_keys());
        set.run(Gather { attention, precision, sequence, head, tokens, block });
    });

    let biases = attention.biases(length);
    let rows = spec.disentangled.as_ref().map(|all| attention.tables.rows(all, length));
    // Under a narrow window, most of the scores of a whole block of queries would be masked.
    let block_queries = BLOCK_QUERIES.min((sequence.radius + 1).next_multiple_of(MAX_LANES));
    let query_blocks = length.div_ceil(block_queries);
    let tasks = (0..attention.heads() * query_blocks).into_par_iter().with_min_len(per_task);
    tasks.with_max_len(per_task).for_each(|task| {
        let (head, first) = (task / query_blocks, task % query_blocks * block_queries);
        set.run(Block {
            attention,
            precision,
            sequence,
            head,
            queries: first..length.min(first + block_queries),
            gathered: &gathered[head * key_blocks * block_len..][..key_blocks * block_len],
            biases: biases.as_ref().map(|all| &all[attention.first_head + head]),
            rows: rows.as_deref(),
        });
    });
}

/// Fills a block with one head's keys and values of some tokens.
struct Gather<'a> {
    attention: &'a Attention<'a>,
    precision: &'a Precision,
    sequence: &'a Sequence<'a>,
    head: usize,
    tokens: Range<usize>,
    block: &'a mut [f32],
}

impl WithSimd for Gather<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { attention, precision, sequence, head, tokens, block } = self;
        let mut rows = attention.scratch.local().take(tokens.len() * attention.head_width);
        sequence.gather(simd, (Part::Key, head), tokens.clone(), &mut rows);
        precision.store_keys(simd, &rows, block);
        sequence.gather(simd, (Part::Value, head), tokens, &mut rows);
        precision.store_values(simd, &rows, block);
    }
}

/// Some queries of one head. Only [`attend`] makes these, and no two overlap.
struct Block<'a> {
    attention: &'a Attention<'a>,
    precision: &'a Precision,
    sequence: &'a Sequence<'a>,
    head: usize,
    queries: Range<usize>,
    /// The head's blocks of keys.
    gathered: &'a [f32],
    biases: Option<&'a ByOffset<f32>>,
    /// The rows of the relative embeddings, with disentangled positions.
    rows: Option<&'a ByOffset<u32>>,
}

impl WithSimd for Block<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { attention, precision, sequence, head, queries: tokens, .. } = self;
        let (set, pool, depth) = (attention.set, attention.scratch.local(), attention.head_width);
        let (block_keys, block_len) = (precision.block_keys(), precision.block_len());
        let width = tokens.len().next_multiple_of(S::F32_LANES);
        let len = (depth * width).next_multiple_of(LINE);
        let mut scratch = pool.take(3 * len + block_keys * width);
        let (transposed, rest) = scratch.split_at_mut(len);
        let (sums, rest) = rest.split_at_mut(len);
        let (scores, words) = rest.split_at_mut(block_keys * width);

        let Scales { queries: scale, softmax: factor } = attention.scales(precision.is_narrow());
        sequence.transpose_queries(simd, head, tokens.clone(), scale, sums, transposed);
        sums.fill(0.0);
        let operand = precision.queries(simd, &transposed[..depth * width], width, words);
        let queries = Queries { head, tokens: tokens.clone(), width, transposed, scale };
        let mut seen = sequence.keys_seen_by(tokens.clone());
        // Narrow values come in pairs.
        seen.start -= seen.start % 2;
        let positions = (attention.projected.zip(self.rows))
            .map(|tables| PositionTerms::new(set, tables, &queries, &seen, pool));

        let mut softmax = OnlineSoftmax::new(factor);
        for index in seen.start / block_keys..seen.end.div_ceil(block_keys) {
            let first = index * block_keys;
            let keys = seen.start.max(first)..seen.end.min(first + block_keys);
            let block = &self.gathered[index * block_len..][..block_len];
            let block = Keys { block, places: keys.start - first..keys.end - first };
            let values = &mut scores[..keys.len() * width];
            let mut scores = Scores { values, queries: tokens.clone(), keys, width };
            precision.score(&block, operand, &mut scores);
            if let Some(positions) = &positions {
                let key_rows = &block.block[block.places.start * depth..];
                positions.add(&scores.keys, key_rows, scores.values);
            }
            scores.add_biases(simd, self.biases, factor);
            scores.mask(simd, sequence.radius);
            precision.add_values(&block, scores, &mut softmax, sums);
        }
        drop(positions);

        let (source, output) = (&*sums, &mut *transposed);
        let (stride, rows, columns) = (width, depth, width);
        set.run(Transpose {
            source,
            stride,
            rows,
            columns,
            factor: 1.0,
            output,
            output_width: depth,
        });
        // SAFETY: no other task has this head's columns of these rows.
        unsafe { sequence.store(simd, head, tokens, (transposed, depth), &softmax.totals) };
    }
}
