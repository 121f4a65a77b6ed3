//! The backward pass of one head.
//!
//! With P the probabilities, M the mask of zeros and ones, c dropout's scale and G the output's
//! gradient, that of the values is `c (M P)ᵀ G`. That of the scores is `c (M P (G Vᵀ) − P δ)`, where
//! a query's δ is its output times G, over c. The factor c is applied last.

use pulp::{Simd, WithSimd};

use super::head::{Head, Role};
use super::packing::{self, BLOCK_KEYS, BLOCK_VECTORS, SharedFloats, Sizes};
use super::product::{Product, Upcoming};
use super::scores::{Column, Dropper, Scorer, offsets_len};
use super::words::Words;
use crate::kernels::floats::Floats;
use crate::vector::{MAX_LANES, Vector};

/// No two that run together have the same head.
pub(super) struct Backward<'a> {
    pub head: Head<'a>,
    pub output: Floats<'a>,
    /// What the forward pass saved for this head.
    pub saved: &'a [f32],
    pub upstream: Floats<'a>,
    pub gradient: &'a SharedFloats<'a>,
    /// This head's part of the bias's gradient, by [`Scorer::offset`].
    pub bias_gradient: Option<&'a mut [f32]>,
    pub scratch: &'a mut [f32],
    pub upcoming: Upcoming,
}

/// A pass whose products are in these words.
pub(super) struct In<'a, W>(pub W, pub Backward<'a>);

#[inline(always)]
#[rustfmt::skip]
pub(super) fn scratch_parts(sizes: Sizes) -> [usize; 16] {
    let (sequence, block) = (sizes.length * sizes.padded, sizes.block * sizes.padded);
    let (scores, offsets) = (BLOCK_KEYS * sizes.block, offsets_len(sizes));
    [
        block, block, block, block, block,
        scores, scores, scores / 2, scores / 2,
        sequence, sequence, sequence, sequence, sequence,
        offsets, offsets,
    ]
}

impl<W: Words> WithSimd for In<'_, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        assert!(W::exist_in::<S>());
        let Self(words, pass) = self;
        let Backward { head, output, saved, upstream, gradient, mut upcoming, .. } = pass;
        let (lanes, length, qkv) = (S::F32_LANES, head.tokens.len(), head.attention.qkv);
        let sizes = Sizes::new::<W>(lanes, length, head.attention.head_width);
        #[rustfmt::skip]
        let [
            query_steps, upstream_steps, queries, upstreams, query_sums,
            scores, slopes, narrow_weights, narrow_slopes,
            keys, values, key_sums, value_sums, key_steps,
            terms, bias_sums,
        ] = packing::split(pass.scratch, scratch_parts(sizes));
        let scorer = Scorer::new(head, words, sizes, terms);
        let [key_rows, value_rows] =
            [Role::Key, Role::Value].map(|role| head.qkv_rows(role, &(0..length)));
        packing::pack::<S, W>(simd, qkv, &key_rows, keys);
        packing::pack::<S, W>(simd, qkv, &value_rows, values);
        let key_steps = if W::VALUES == 2 {
            packing::pack_steps::<S, W>(simd, qkv, &key_rows, key_steps);
            &*key_steps
        } else {
            &*keys
        };
        key_sums.fill(0.0);
        value_sums.fill(0.0);
        let has_bias = pass.bias_gradient.is_some();
        if has_bias {
            bias_sums.fill(0.0);
        }
        let dropout_scale = head.dropout_scale();
        let score_scale = dropout_scale * head.attention.scale;

        for first in (0..length).step_by(sizes.block) {
            let places = first..length.min(first + sizes.block);
            let vectors = places.len().div_ceil(lanes);
            let (query_rows, rows) = (head.qkv_rows(Role::Query, &places), head.rows(&places));
            packing::pack_by_lane::<S, W>(simd, (qkv, &query_rows), sizes, query_steps, queries);
            packing::pack_by_lane::<S, W>(
                simd,
                (upstream, &rows),
                sizes,
                upstream_steps,
                upstreams,
            );
            if W::VALUES == 2 {
                packing::pack_steps::<S, W>(simd, qkv, &query_rows, query_steps);
                packing::pack_steps::<S, W>(simd, upstream, &rows, upstream_steps);
            }
            let mut deltas = [0.0; BLOCK_VECTORS * MAX_LANES];
            for (row, delta) in deltas[..places.len()].iter_mut().enumerate() {
                let (values, mut sum) = (rows.values(row), Vector::splat(simd, 0.0));
                for at in values.clone().step_by(lanes) {
                    let output = output.load(simd, at..values.end);
                    sum = output.mul_add(upstream.load(simd, at..values.end), sum);
                }
                *delta = sum.sum();
            }

            for (index, block) in scorer.blocks(&places).enumerate() {
                scorer.score(simd, &block, [keys, queries], scores, &mut upcoming);
                scorer.multiply::<S>(&block, [values, upstreams], (slopes, 0.0), &mut upcoming);
                for vector in 0..vectors {
                    // Spare lanes get probabilities of 0.
                    let saved = &saved[first + vector * lanes..];
                    let reference =
                        Vector::load(simd, saved).first_lanes(saved.len(), f32::INFINITY);
                    let delta = Vector::load(simd, &deltas[vector * lanes..]) / -dropout_scale;
                    let mut dropper = scorer.dropper(simd, &block, vector);
                    let mut scores = Column::new(simd, scores, vector);
                    let mut slopes = Column::new(simd, slopes, vector);
                    for pair in 0..block.keys.len().div_ceil(2) {
                        let [mut kept, mut gradients] = [[delta; 2]; 2];
                        for half in 0..2 {
                            let weights = scorer.weights(scores.get(2 * pair + half) - reference);
                            kept[half] = Dropper::keep(&mut dropper, simd, weights);
                            gradients[half] =
                                kept[half].mul_add(slopes.get(2 * pair + half), weights * delta);
                        }
                        slopes.set_pair(words, pair, gradients);
                        if W::VALUES == 2 {
                            store_halves(words.narrow(simd, kept), narrow_weights, pair, vector);
                            store_halves(
                                words.narrow(simd, gradients),
                                narrow_slopes,
                                pair,
                                vector,
                            );
                        } else {
                            scores.set_pair(words, pair, kept);
                        }
                        if has_bias {
                            for (key, gradient) in
                                (block.keys.start + 2 * pair..block.keys.end).zip(gradients)
                            {
                                let sums =
                                    &mut bias_sums[scorer.offset(first + vector * lanes, key)..];
                                (Vector::load(simd, sums) + gradient).store(sums);
                            }
                        }
                    }
                }

                scorer.sum_over_keys::<S>(
                    &block,
                    [key_steps, slopes],
                    (query_sums, index > 0),
                    &mut upcoming,
                );
                let by_key = if W::VALUES == 2 {
                    [&*narrow_slopes, narrow_weights]
                } else {
                    [&*slopes, scores]
                };
                for (left, right, sums) in [
                    (by_key[0], &*query_steps, &mut *key_sums),
                    (by_key[1], &*upstream_steps, &mut *value_sums),
                ] {
                    Product {
                        rows: block.keys.len(),
                        depth: places.len().div_ceil(W::VALUES),
                        columns: sizes.padded,
                        left,
                        left_strides: [sizes.block / W::VALUES, 1],
                        right,
                        output: &mut sums[block.keys.start * sizes.padded..],
                        stride: sizes.padded,
                        adds: true,
                    }
                    .multiply(head.attention.set, words, &mut upcoming);
                }
            }

            let shape = [sizes.padded, vectors * lanes];
            packing::transpose(simd, shape, (query_sums, sizes.block), (query_steps, sizes.padded));
            // SAFETY: no other pass has this head of these tokens.
            unsafe { gradient.unpack(simd, &query_rows, query_steps, score_scale) };
        }

        // SAFETY: no other pass has this head of these tokens.
        unsafe {
            gradient.unpack(simd, &key_rows, key_sums, score_scale);
            gradient.unpack(simd, &value_rows, value_sums, dropout_scale);
        }
        for (gradient, sum) in pass.bias_gradient.into_iter().flatten().zip(bias_sums) {
            *gradient = *sum * dropout_scale;
        }
    }
}

/// Stores what [`Words::narrow`] made of a pair of keys, in a block whose words are pairs of queries.
#[inline(always)]
fn store_halves<S: Simd>(halves: Vector<S>, block: &mut [f32], pair: usize, vector: usize) {
    let (half, mut words) = (S::F32_LANES / 2, [0.0; MAX_LANES]);
    halves.store(&mut words);
    let rows =
        &mut block[(2 * pair * BLOCK_VECTORS + vector) * half..][..(BLOCK_VECTORS + 1) * half];
    rows[..half].copy_from_slice(&words[..half]);
    rows[BLOCK_VECTORS * half..].copy_from_slice(&words[half..2 * half]);
}
