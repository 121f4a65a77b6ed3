//! The forward pass of one head.

use pulp::{Simd, WithSimd};

use super::head::{Head, Role};
use super::packing::{self, BLOCK_KEYS, BLOCK_VECTORS, SharedFloats, Sizes};
use super::product::Upcoming;
use super::scores::{Column, Dropper, Scorer, offsets_len};
use super::words::Words;
use crate::vector::{MAX_LANES, Vector};

/// No two that run together have the same head.
pub(super) struct Forward<'a> {
    pub head: Head<'a>,
    pub output: &'a SharedFloats<'a>,
    /// For each query, the score whose weight would be that of all its keys together.
    pub saved: &'a mut [f32],
    pub scratch: &'a mut [f32],
    pub upcoming: Upcoming,
}

/// A pass whose products are in these words.
pub(super) struct In<'a, W>(pub W, pub Forward<'a>);

#[inline(always)]
pub(super) fn scratch_parts(sizes: Sizes) -> [usize; 7] {
    let (sequence, block) = (sizes.length * sizes.padded, sizes.block * sizes.padded);
    [block, block, block, BLOCK_KEYS * sizes.block, sequence, sequence, offsets_len(sizes)]
}

impl<W: Words> WithSimd for In<'_, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        assert!(W::exist_in::<S>());
        let Self(words, Forward { head, output, saved, scratch, mut upcoming }) = self;
        let (lanes, length, qkv) = (S::F32_LANES, head.tokens.len(), head.attention.qkv);
        let head_width = head.attention.head_width;
        let sizes = Sizes::new::<W>(lanes, length, head_width);
        let [staging, queries, context, scores, keys, values, terms] =
            packing::split(scratch, scratch_parts(sizes));
        let scorer = Scorer::new(head, words, sizes, terms);
        packing::pack::<S, W>(simd, qkv, &head.qkv_rows(Role::Key, &(0..length)), keys);
        packing::pack_steps::<S, W>(simd, qkv, &head.qkv_rows(Role::Value, &(0..length)), values);

        for first in (0..length).step_by(sizes.block) {
            let places = first..length.min(first + sizes.block);
            let vectors = places.len().div_ceil(lanes);
            let rows = head.qkv_rows(Role::Query, &places);
            packing::pack_by_lane::<S, W>(simd, (qkv, &rows), sizes, staging, queries);

            // The start is finite, so that a query that sees none of a block's keys gets no NaN.
            let start =
                Softmax { best: Vector::splat(simd, f32::MIN), total: Vector::splat(simd, 0.0) };
            let mut softmaxes = [start; BLOCK_VECTORS];
            for (index, block) in scorer.blocks(&places).enumerate() {
                scorer.score(simd, &block, [keys, queries], scores, &mut upcoming);
                for (vector, softmax) in softmaxes[..vectors].iter_mut().enumerate() {
                    let (scores, pairs) =
                        (Column::new(simd, scores, vector), block.keys.len().div_ceil(2));
                    let dropper = scorer.dropper(simd, &block, vector);
                    let factor = softmax.weigh(simd, (&scorer, words), scores, pairs, dropper);
                    if index > 0 {
                        rescale(Column::new(simd, context, vector), head_width, factor);
                    }
                }
                scorer.sum_over_keys::<S>(
                    &block,
                    [values, scores],
                    (context, index > 0),
                    &mut upcoming,
                );
            }

            for (vector, saved) in saved[places.clone()].chunks_mut(lanes).enumerate() {
                let Softmax { best, total } = softmaxes[vector];
                let factor = total.constant(head.dropout_scale()) / total;
                rescale(Column::new(simd, context, vector), head_width, factor);
                let mut logarithms = [0.0; MAX_LANES];
                total.store(&mut logarithms);
                logarithms[..saved.len()].iter_mut().for_each(|total| *total = total.log2());
                (best + Vector::load(simd, &logarithms) / scorer.base).store(saved);
            }
            let shape = [sizes.padded, vectors * lanes];
            packing::transpose(simd, shape, (context, sizes.block), (staging, sizes.padded));
            // SAFETY: no other pass has this head of these tokens.
            unsafe { output.unpack(simd, &head.rows(&places), staging, 1.0) };
        }
    }
}

/// The softmax of one vector of queries, over the keys so far.
#[derive(Clone, Copy)]
struct Softmax<S: Simd> {
    /// The greatest score, whose weight is 1.
    best: Vector<S>,
    /// The sum of the weights, before dropout.
    total: Vector<S>,
}

impl<S: Simd> Softmax<S> {
    /// Replaces scores by their weights after dropout, and gives the factor on all earlier weights.
    #[inline(always)]
    fn weigh<W: Words>(
        &mut self,
        simd: S,
        (scorer, words): (&Scorer<'_, W>, W),
        mut scores: Column<'_, S>,
        pairs: usize,
        mut dropper: Option<Dropper<S>>,
    ) -> Vector<S> {
        let mut best = self.best;
        for pair in 0..pairs {
            best = best.max(scores.get(2 * pair).max(scores.get(2 * pair + 1)));
        }
        let mut total = best.constant(0.0);
        for pair in 0..pairs {
            let first = scorer.weights(scores.get(2 * pair) - best);
            let second = scorer.weights(scores.get(2 * pair + 1) - best);
            total = total + (first + second);
            let first = Dropper::keep(&mut dropper, simd, first);
            scores.set_pair(words, pair, [first, Dropper::keep(&mut dropper, simd, second)]);
        }
        let factor = scorer.weights(self.best - best);
        *self = Self { best, total: self.total.mul_add(factor, total) };
        factor
    }
}

#[inline(always)]
fn rescale<S: Simd>(mut sums: Column<'_, S>, rows: usize, factor: Vector<S>) {
    for row in 0..rows {
        sums.set(row, sums.get(row) * factor);
    }
}
