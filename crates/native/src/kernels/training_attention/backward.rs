//! The backward pass of one head.
//!
//! With P the probabilities, M the mask of zeros and ones, c dropout's scale and G the output's
//! gradient, that of the values is `c (M P)ᵀ G`. That of the scores is `c (M P (G Vᵀ) − P δ)`, where
//! a query's δ is its output times G, over c. The factor c is applied last.

use pulp::{Simd, WithSimd};

use super::head::{Head, Role};
use super::packing::{self, BLOCK_KEYS, BLOCK_VECTORS, Packer, SharedFloats, Sizes};
use super::positions::{Term, TermGradient};
use super::product::{Product, Upcoming};
use super::scores::{Block, Scorer, offsets_len};
use super::words::Words;
use crate::kernels::floats::Floats;
use crate::vector::{MAX_LANES, Vector};

/// The operands, results and scratch of one head. No other thread has the same head.
pub(super) struct Backward<'a> {
    pub head: Head<'a>,
    pub output: Floats<'a>,
    /// For each query, the log-sum-exp of its scores, which the forward pass saved.
    pub saved: &'a [f32],
    pub upstream: Floats<'a>,
    pub gradient: SharedFloats<'a>,
    /// This head's part of the bias's gradient, by [`Scorer::offset`].
    pub bias_gradient: Option<&'a mut [f32]>,
    /// This head's part of the gradients of Kr and Qr, for the rows that its sequence uses.
    pub table_gradients: [Option<&'a mut [f32]>; 2],
    pub scratch: &'a mut [f32],
    pub upcoming: Upcoming,
}

/// A pass, and the format of its products' operands: f32, or pairs of bf16.
pub(super) struct In<'a, W>(pub W, pub Backward<'a>);

pub(super) fn scratch_len(sizes: Sizes) -> usize {
    packing::total_len(scratch_parts(sizes))
}

/// The lengths of the scratch buffers, in the order in which `with_simd` names them.
#[inline(always)]
#[rustfmt::skip]
fn scratch_parts(sizes: Sizes) -> [usize; 16] {
    let Sizes { length, block, padded_depth, padded, .. } = sizes;
    let (block_words, sequence_words) = (block * padded_depth, (length + 1) * padded_depth);
    [
        block_words, block_words, block_words, block_words, block_words, block_words,
        BLOCK_KEYS * block, BLOCK_KEYS * block,
        block * padded, length * padded, length * padded,
        sequence_words, sequence_words, sequence_words,
        offsets_len(sizes), offsets_len(sizes),
    ]
}

impl<W: Words> WithSimd for In<'_, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(words, pass) = self;
        let Backward { head, output, saved, upstream, gradient, mut upcoming, .. } = pass;
        let (lanes, length, qkv) = (S::F32_LANES, head.tokens.len(), head.attention.qkv);
        let sizes = Sizes::new(lanes, W::VALUES, length, head.attention.head_width);
        #[rustfmt::skip]
        let [
            queries, upstreams, query_steps, upstream_steps, query_lanes, upstream_lanes,
            scores, slopes,
            query_sums, key_sums, value_sums,
            keys, values, key_steps,
            terms, bias_sums,
        ] = packing::split(pass.scratch, scratch_parts(sizes));
        let packer = Packer { simd, words, sizes };
        let positions = Term::both(head);
        let scorer = Scorer::new(head, packer, terms, &positions);
        let mut by_position = positions.each_ref().map(|term| term.as_ref().map(TermGradient::new));
        // Where a row of sums keeps each of a head's values.
        let sum_of = |column: usize| column % W::VALUES * sizes.padded_depth + column / W::VALUES;
        let key_rows = head.qkv_rows(Role::Key, &(0..length));
        let value_rows = head.qkv_rows(Role::Value, &(0..length));
        packer.pack(qkv, &key_rows, keys);
        packer.pack(qkv, &value_rows, values);
        let key_steps = packer.steps(keys, length, key_steps);
        let bias_sums = if pass.bias_gradient.is_some() { bias_sums } else { &mut [] };
        bias_sums.fill(0.0);
        // The first queries overwrite the sums of the keys that they see.
        let unseen = scorer.keys_seen_by(&(0..sizes.block)).end * sizes.padded;
        key_sums[unseen..].fill(0.0);
        value_sums[unseen..].fill(0.0);
        let dropout_scale = head.dropout_scale();
        let score_scale = dropout_scale * head.attention.scale;

        for first in (0..length).step_by(sizes.block) {
            let places = first..length.min(first + sizes.block);
            let (query_rows, rows) = (head.qkv_rows(Role::Query, &places), head.rows(&places));
            packer.pack_by_lane(upstream, &rows, upstreams, upstream_lanes);
            packer.pack(output, &rows, queries);
            let softmax =
                Softmax::new(packer, &saved[places.clone()], [queries, upstreams], dropout_scale);
            packer.pack_by_lane(qkv, &query_rows, queries, query_lanes);
            let query_steps = packer.steps(queries, places.len(), query_steps);
            let upstream_steps = packer.steps(upstreams, places.len(), upstream_steps);

            for (index, block) in scorer.blocks(&places).enumerate() {
                scorer.score(&block, [keys, query_lanes], scores, &mut upcoming);
                scorer.multiply(&block, [values, upstream_lanes], (slopes, 0.0), &mut upcoming);
                if places.len() > lanes {
                    softmax.differentiate::<W, BLOCK_VECTORS>(
                        scorer, &block, scores, slopes, bias_sums,
                    );
                } else {
                    softmax.differentiate::<W, 1>(scorer, &block, scores, slopes, bias_sums);
                }
                for term in by_position.iter_mut().flatten() {
                    term.add((&block.queries, &block.keys, sizes.block), slopes, W::VALUES == 2);
                }
                scorer.sum_over_keys(
                    &block,
                    [key_steps, slopes],
                    (query_sums, index > 0),
                    &mut upcoming,
                );
                let gradients = if W::VALUES == 2 { &scores[lanes..] } else { &*slopes };
                for (left, right, sums) in [
                    (gradients, query_steps, &mut *key_sums),
                    (&*scores, upstream_steps, &mut *value_sums),
                ] {
                    Product {
                        rows: block.keys.len(),
                        depth: places.len().div_ceil(W::VALUES),
                        columns: sizes.padded,
                        left: (left, [sizes.block, 1]),
                        right: (right, sizes.padded),
                        output: (&mut sums[block.keys.start * sizes.padded..], sizes.padded),
                        adds: first > 0,
                    }
                    .multiply(words, &mut upcoming);
                }
            }

            if let Some(term) = &mut by_position[0] {
                term.finish_tokens(places, &mut |place, values| {
                    for (column, value) in values.iter().enumerate() {
                        query_sums[sum_of(column) * sizes.block + place - first] += value;
                    }
                });
            }
            let factors = [Vector::splat(simd, score_scale); BLOCK_VECTORS];
            // SAFETY: no other pass has this head of these tokens.
            unsafe {
                packer.unpack_by_lane((query_sums, factors), queries, &gradient, &query_rows)
            };
        }

        if let Some(term) = &mut by_position[1] {
            term.finish_tokens(0..length, &mut |place, values| {
                for (column, value) in values.iter().enumerate() {
                    key_sums[place * sizes.padded + sum_of(column)] += value;
                }
            });
        }
        for (term, output) in by_position.iter().zip(pass.table_gradients) {
            if let (Some(term), Some(output)) = (term, output) {
                term.finish_table(score_scale, output);
            }
        }
        // SAFETY: no other pass has this head of these tokens.
        unsafe {
            packer.unpack((key_sums, score_scale), &gradient, &key_rows);
            packer.unpack((value_sums, dropout_scale), &gradient, &value_rows);
        }
        for (gradient, sum) in pass.bias_gradient.into_iter().flatten().zip(bias_sums) {
            *gradient = *sum * dropout_scale;
        }
    }
}

/// What the gradient of a block's softmax needs to know of all the keys.
struct Softmax<S: Simd> {
    /// The log-sum-exps. They are infinite in spare lanes, whose probabilities are therefore 0.
    references: [Vector<S>; BLOCK_VECTORS],
    /// −δ.
    shifts: [Vector<S>; BLOCK_VECTORS],
}

impl<S: Simd> Softmax<S> {
    /// `outputs` and `upstreams` are the packed rows of the queries whose values are `saved`.
    #[inline(always)]
    fn new<W: Words>(
        Packer { simd, words, sizes }: Packer<S, W>,
        saved: &[f32],
        [outputs, upstreams]: [&[f32]; 2],
        dropout_scale: f32,
    ) -> Self {
        let (lanes, zero) = (S::F32_LANES, Vector::splat(simd, 0.0));
        let mut products = [0.0; BLOCK_VECTORS * MAX_LANES];
        let rows = outputs
            .chunks_exact(sizes.padded_depth)
            .zip(upstreams.chunks_exact(sizes.padded_depth));
        for (product, (output, upstream)) in products[..saved.len()].iter_mut().zip(rows) {
            let mut sum = zero;
            for (a, b) in output.chunks_exact(lanes).zip(upstream.chunks_exact(lanes)) {
                sum = words.add_products(sum, Vector::load(simd, a), Vector::load(simd, b));
            }
            *product = sum.sum();
        }
        let mut softmax = Self { references: [zero; BLOCK_VECTORS], shifts: [zero; BLOCK_VECTORS] };
        for (vector, saved) in saved.chunks(lanes).enumerate() {
            softmax.references[vector] =
                Vector::load(simd, saved).first_lanes(saved.len(), f32::INFINITY);
            softmax.shifts[vector] =
                Vector::load(simd, &products[vector * lanes..]) / -dropout_scale;
        }
        softmax
    }

    /// Replaces `scores` by `M P`, and `slopes`, which are `G Vᵀ`, by the scores' gradients.
    ///
    /// Sums over queries need words that pair queries. With those, a key's row of `scores` gets a
    /// vector of `M P` and then one of the gradients. `bias_sums` may be empty.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]
    fn differentiate<W: Words, const VECTORS: usize>(
        &self,
        scorer: Scorer<'_, S, W>,
        block: &Block,
        scores: &mut [f32],
        slopes: &mut [f32],
        bias_sums: &mut [f32],
    ) {
        let mut dropper = scorer.dropper(block);
        for (index, (mut scores, mut slopes)) in
            scorer.pairs(block, scores).zip(scorer.pairs(block, slopes)).enumerate()
        {
            let (mut weights, mut gradients) = (scores.load::<VECTORS>(), slopes.load::<VECTORS>());
            for key in 0..2 {
                for vector in 0..VECTORS {
                    weights[key][vector] =
                        scorer.weights(weights[key][vector] - self.references[vector]);
                }
            }
            let kept = dropper.keep(weights);
            for key in 0..2 {
                for vector in 0..VECTORS {
                    let shift = weights[key][vector] * self.shifts[vector];
                    gradients[key][vector] =
                        kept[key][vector].mul_add(gradients[key][vector], shift);
                }
            }

            slopes.store(scorer.words, gradients);
            if let Some(pairs) = scorer.words.pairs() {
                for key in 0..2 {
                    scores.set(key, 0, pairs.join(kept[key][0], kept[key][VECTORS - 1]));
                    scores.set(key, 1, pairs.join(gradients[key][0], gradients[key][VECTORS - 1]));
                }
            } else {
                scores.store(scorer.words, kept);
            }
            if !bias_sums.is_empty() {
                for (key, gradients) in
                    (block.keys.start + 2 * index..block.keys.end).zip(gradients)
                {
                    let sums = bias_sums[scorer.offset(block.queries.start, key)..]
                        .chunks_mut(S::F32_LANES);
                    for (sums, gradients) in sums.zip(gradients) {
                        (Vector::load(scorer.simd, sums) + gradients).store(sums);
                    }
                }
            }
        }
    }
}
