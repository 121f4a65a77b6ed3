//! The forward pass of one head.

use pulp::{Simd, WithSimd};

use super::head::{Head, Role};
use super::packing::{self, BLOCK_KEYS, BLOCK_VECTORS, Packer, SharedFloats, Sizes};
use super::positions::Term;
use super::product::Upcoming;
use super::scores::{Block, Scorer, offsets_len};
use super::words::Words;
use crate::vector::{MAX_LANES, Vector};

/// The operands, results and scratch of one head. No other thread has the same head.
pub(super) struct Forward<'a> {
    pub head: Head<'a>,
    pub output: SharedFloats<'a>,
    /// For each query, the log-sum-exp of its scores, from which the backward pass gets the softmax.
    pub saved: &'a mut [f32],
    pub scratch: &'a mut [f32],
    pub upcoming: Upcoming,
}

/// A pass, and the format of its products' operands: f32, or pairs of bf16.
pub(super) struct In<'a, W>(pub W, pub Forward<'a>);

pub(super) fn scratch_len(sizes: Sizes) -> usize {
    packing::total_len(scratch_parts(sizes))
}

/// The lengths of the scratch buffers, in the order in which `with_simd` names them.
#[inline(always)]
fn scratch_parts(sizes: Sizes) -> [usize; 8] {
    let (sequence, block) =
        ((sizes.length + 1) * sizes.padded_depth, sizes.block * sizes.padded_depth);
    let (sums, scores) = (sizes.block * sizes.padded, BLOCK_KEYS * sizes.block);
    [block, block, sums, scores, sequence, sequence, sequence, offsets_len(sizes)]
}

impl<W: Words> WithSimd for In<'_, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(words, Forward { head, output, saved, scratch, mut upcoming }) = self;
        let (lanes, length, qkv) = (S::F32_LANES, head.tokens.len(), head.attention.qkv);
        let sizes = Sizes::new(lanes, W::VALUES, length, head.attention.head_width);
        let [staging, queries, context, scores, keys, values, value_steps, terms] =
            packing::split(scratch, scratch_parts(sizes));
        let packer = Packer { simd, words, sizes };
        let positions = Term::both(head);
        let scorer = Scorer::new(head, packer, terms, &positions);
        packer.pack(qkv, &head.qkv_rows(Role::Key, &(0..length)), keys);
        packer.pack(qkv, &head.qkv_rows(Role::Value, &(0..length)), values);
        let values = packer.steps(values, length, value_steps);

        for first in (0..length).step_by(sizes.block) {
            let places = first..length.min(first + sizes.block);
            packer.pack_by_lane(qkv, &head.qkv_rows(Role::Query, &places), staging, queries);

            let mut softmax = Softmax::new(simd);
            for (index, block) in scorer.blocks(&places).enumerate() {
                scorer.score(&block, [keys, queries], scores, &mut upcoming);
                let earlier = if index > 0 { &mut *context } else { &mut [] };
                if places.len() > lanes {
                    softmax.weigh::<W, BLOCK_VECTORS>(scorer, &block, scores, earlier);
                } else {
                    softmax.weigh::<W, 1>(scorer, &block, scores, earlier);
                }
                scorer.sum_over_keys(&block, [values, scores], (context, index > 0), &mut upcoming);
            }

            let mut factors = [Vector::splat(simd, head.dropout_scale()); BLOCK_VECTORS];
            for (vector, saved) in saved[places.clone()].chunks_mut(lanes).enumerate() {
                factors[vector] = factors[vector] / softmax.totals[vector];
                let mut logarithms = [0.0; MAX_LANES];
                softmax.totals[vector].store(&mut logarithms);
                logarithms[..saved.len()].iter_mut().for_each(|total| *total = total.log2());
                (softmax.best[vector] + Vector::load(simd, &logarithms) / scorer.base).store(saved);
            }
            // SAFETY: no other pass has this head of these tokens.
            unsafe {
                packer.unpack_by_lane((context, factors), staging, &output, &head.rows(&places))
            };
        }
    }
}

/// The softmax of a block's queries, over the keys so far.
struct Softmax<S: Simd> {
    /// The greatest scores, whose weights are 1.
    best: [Vector<S>; BLOCK_VECTORS],
    /// The sums of the weights, before dropout.
    totals: [Vector<S>; BLOCK_VECTORS],
}

impl<S: Simd> Softmax<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        // Finite, so that a query that sees none of a block's keys gets no NaN.
        let best = [Vector::splat(simd, f32::MIN); BLOCK_VECTORS];
        Self { best, totals: [Vector::splat(simd, 0.0); BLOCK_VECTORS] }
    }

    /// Replaces `scores` by their weights after dropout, and rescales the `earlier` keys' sums to match.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]
    fn weigh<W: Words, const VECTORS: usize>(
        &mut self,
        scorer: Scorer<'_, S, W>,
        block: &Block,
        scores: &mut [f32],
        earlier: &mut [f32],
    ) {
        let (simd, mut best) = (scorer.simd, self.best);
        for pair in scorer.pairs(block, scores) {
            let [first, second] = pair.load::<VECTORS>();
            for vector in 0..VECTORS {
                best[vector] = best[vector].max(first[vector].max(second[vector]));
            }
        }

        let mut totals = [Vector::splat(simd, 0.0); VECTORS];
        let mut dropper = scorer.dropper(block);
        for mut pair in scorer.pairs(block, scores) {
            let mut weights = pair.load::<VECTORS>();
            for vector in 0..VECTORS {
                for key in 0..2 {
                    weights[key][vector] = scorer.weights(weights[key][vector] - best[vector]);
                }
                totals[vector] = totals[vector] + (weights[0][vector] + weights[1][vector]);
            }
            pair.store(scorer.words, dropper.keep(weights));
        }

        for vector in 0..VECTORS {
            let factor = scorer.weights(self.best[vector] - best[vector]);
            self.totals[vector] = self.totals[vector].mul_add(factor, totals[vector]);
            for row in earlier.chunks_exact_mut(BLOCK_VECTORS * S::F32_LANES) {
                let sums = &mut row[vector * S::F32_LANES..];
                (Vector::load(simd, sums) * factor).store(sums);
            }
        }
        self.best = best;
    }
}
