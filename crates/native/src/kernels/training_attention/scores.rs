//! What both passes do with a block of scores, which has a row for each key and a lane for each query.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use pulp::Simd;

use super::head::Head;
use super::packing::{BLOCK_KEYS, BLOCK_VECTORS, Sizes};
use super::product::{Product, Upcoming};
use super::words::Words;
use crate::kernels::mask::{Mask, indices_from};
use crate::vector::Vector;

/// Below this a power of two is taken as 0, which keeps subnormal numbers out of the products.
const NEGLIGIBLE_EXPONENT: f32 = -72.0;

/// The places in the sequence of a block's queries and keys.
pub(super) struct Block {
    pub queries: Range<usize>,
    pub keys: Range<usize>,
}

/// How one head scores its keys.
pub(super) struct Scorer<'a, W> {
    head: Head<'a>,
    words: W,
    sizes: Sizes,
    radius: usize,
    /// What is added to a scaled product, by [`Self::offset`]: the bias, or −∞ outside the window.
    /// It is empty if nothing is added, and the scale is then left to `base`.
    terms: &'a [f32],
    /// A key's weight is 2 to the power of this times its score.
    pub base: f32,
}

/// The length of a table by [`Scorer::offset`].
pub(super) fn offsets_len(sizes: Sizes) -> usize {
    2 * sizes.length + sizes.block
}

impl<'a, W: Words> Scorer<'a, W> {
    /// `terms` is scratch of [`offsets_len`].
    #[inline(always)]
    pub fn new(head: Head<'a>, words: W, sizes: Sizes, terms: &'a mut [f32]) -> Self {
        let (attention, last) = (head.attention, sizes.length - 1);
        let radius = attention.window.map_or(last, |radius| radius.min(last));
        // Only a positive scale leaves the greatest product the greatest score.
        if attention.bias.is_none() && radius == last && attention.scale > 0.0 {
            return Self { head, words, sizes, radius, terms: &[], base: attention.scale * LOG2_E };
        }
        terms.fill(f32::NEG_INFINITY);
        let seen = &mut terms[last - radius..=last + radius];
        if let Some(bias) = attention.bias {
            let offsets = bias.len() / attention.heads;
            let bias = &bias[head.index * offsets..][offsets / 2 - radius..=offsets / 2 + radius];
            seen.iter_mut().zip(bias.iter().rev()).for_each(|(term, &bias)| *term = bias);
        } else {
            seen.fill(0.0);
        }
        Self { head, words, sizes, radius, terms, base: LOG2_E }
    }

    /// A number for the distance from a key to a query, which grows along the lanes.
    #[inline(always)]
    pub fn offset(&self, query: usize, key: usize) -> usize {
        self.sizes.length - 1 + query - key
    }

    /// The blocks that hold every key that these queries see. Each starts at an even key.
    #[inline(always)]
    pub fn blocks(&self, queries: &Range<usize>) -> impl Iterator<Item = Block> + use<W> {
        let start = queries.start.saturating_sub(self.radius) & !1;
        let (end, queries) = (self.sizes.length.min(queries.end + self.radius), queries.clone());
        (start..end).step_by(BLOCK_KEYS).map(move |first| Block {
            queries: queries.clone(),
            keys: first..end.min(first + BLOCK_KEYS),
        })
    }

    /// Multiplies the block's rows of `by_key`, which is the whole sequence's, by `by_lane`.
    ///
    /// Keys are taken in pairs afterwards, so an odd number of them is followed by a row of `filling`.
    #[inline(always)]
    pub fn multiply<S: Simd>(
        &self,
        block: &Block,
        [by_key, by_lane]: [&[f32]; 2],
        (output, filling): (&mut [f32], f32),
        upcoming: &mut Upcoming,
    ) {
        let (Sizes { depth, padded_depth, .. }, rows) = (self.sizes, block.keys.len());
        let stride = BLOCK_VECTORS * S::F32_LANES;
        Product {
            rows,
            depth,
            columns: block.queries.len().next_multiple_of(S::F32_LANES),
            left: &by_key[block.keys.start * padded_depth..],
            left_strides: [padded_depth, 1],
            right: by_lane,
            output,
            stride,
            adds: false,
        }
        .multiply(self.head.attention.set, self.words, upcoming);
        if rows % 2 == 1 {
            output[rows * stride..][..stride].fill(filling);
        }
    }

    /// Overwrites `scores` with the block's, given the packed keys and queries.
    #[inline(always)]
    pub fn score<S: Simd>(
        &self,
        simd: S,
        block: &Block,
        operands: [&[f32]; 2],
        scores: &mut [f32],
        upcoming: &mut Upcoming,
    ) {
        self.multiply::<S>(block, operands, (scores, f32::NEG_INFINITY), upcoming);
        if self.terms.is_empty() {
            return;
        }
        let (lanes, scale) = (S::F32_LANES, Vector::splat(simd, self.head.attention.scale));
        for (key, row) in block.keys.clone().zip(scores.chunks_exact_mut(BLOCK_VECTORS * lanes)) {
            let terms = &self.terms[self.offset(block.queries.start, key)..][..row.len()];
            for (scores, terms) in row.chunks_exact_mut(lanes).zip(terms.chunks_exact(lanes)) {
                Vector::load(simd, scores).mul_add(scale, Vector::load(simd, terms)).store(scores);
            }
        }
    }

    /// Sums the keys' rows of `steps`, each times its row of `weights`, into `[D, block]` of `sums`.
    #[inline(always)]
    pub fn sum_over_keys<S: Simd>(
        &self,
        block: &Block,
        [steps, weights]: [&[f32]; 2],
        (sums, adds): (&mut [f32], bool),
        upcoming: &mut Upcoming,
    ) {
        Product {
            rows: self.head.attention.head_width,
            depth: block.keys.len().div_ceil(W::VALUES),
            columns: block.queries.len().next_multiple_of(S::F32_LANES),
            left: &steps[block.keys.start / W::VALUES * self.sizes.padded..],
            left_strides: [1, self.sizes.padded],
            right: weights,
            output: sums,
            stride: self.sizes.block,
            adds,
        }
        .multiply(self.head.attention.set, self.words, upcoming);
    }

    /// The weights of scores that lie `excess` above a reference, whose own weight is 1.
    ///
    /// They are within 2e-7, or within 2e-4 if they will be rounded to bf16. A NaN stays one.
    #[inline(always)]
    pub fn weights<S: Simd>(&self, excess: Vector<S>) -> Vector<S> {
        // Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
        const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
        // Minimax fits of 2ʳ from −½ to ½, which are exact at 0.
        const FINE: &[f32] = &[1.0, 0.693147, 0.24022242, 0.055507336, 0.009671518, 0.0013264742];
        const ROUGH: &[f32] = &[1.0, 0.69328296, 0.24221137, 0.05500896];

        let x = excess * self.base;
        let rounded = x + ROUNDER;
        let r = x - (rounded - ROUNDER);
        let series = if W::VALUES == 1 { FINE } else { ROUGH };
        let mut power = x.constant(series[series.len() - 1]);
        for &coefficient in series.iter().rev().skip(1) {
            power = power.mul_add(r, x.constant(coefficient));
        }
        x.if_below(NEGLIGIBLE_EXPONENT, x.constant(0.0), power * rounded.low_bits_as_exponent())
    }

    /// The dropout of one vector of the block's queries, from its first key on.
    #[inline(always)]
    pub fn dropper<S: Simd>(&self, simd: S, block: &Block, vector: usize) -> Option<Dropper<S>> {
        let (dropout, first) =
            (self.head.attention.dropout?, block.queries.start + vector * S::F32_LANES);
        let diagonal = &dropout.diagonal[self.head.tokens.start + first..];
        let diagonal = Vector::load(simd, bytemuck::cast_slice(diagonal)).bits();
        let start = dropout.head_stride.wrapping_mul(self.head.index as u32);
        let start = simd.splat_u32s(start.wrapping_add(block.keys.start as u32));
        let indices =
            simd.sub_u32s(simd.add_u32s(diagonal, start), indices_from(simd, first as u32));
        Some(Dropper { mask: dropout.mask, indices })
    }
}

/// The dropout of one vector of queries, key after key.
pub(super) struct Dropper<S: Simd> {
    mask: Mask,
    indices: S::u32s,
}

impl<S: Simd> Dropper<S> {
    /// The next key's weights, with zeros for those that are dropped.
    #[inline(always)]
    pub fn keep(dropper: &mut Option<Self>, simd: S, weights: Vector<S>) -> Vector<S> {
        let Some(Self { mask, indices }) = dropper else { return weights };
        let kept = mask.keep(simd, *indices, weights);
        *indices = simd.add_u32s(*indices, simd.splat_u32s(1));
        kept
    }
}

/// One vector of queries in every row of a block.
pub(super) struct Column<'a, S> {
    simd: S,
    values: &'a mut [f32],
}

impl<'a, S: Simd> Column<'a, S> {
    const STRIDE: usize = BLOCK_VECTORS * S::F32_LANES;

    #[inline(always)]
    pub fn new(simd: S, block: &'a mut [f32], vector: usize) -> Self {
        Self { simd, values: &mut block[vector * S::F32_LANES..] }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Vector<S> {
        Vector::load(self.simd, &self.values[row * Self::STRIDE..row * Self::STRIDE + S::F32_LANES])
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, vector: Vector<S>) {
        vector.store(&mut self.values[row * Self::STRIDE..row * Self::STRIDE + S::F32_LANES]);
    }

    /// Stores a pair of keys' rows as words, for [`Scorer::sum_over_keys`].
    #[inline(always)]
    pub fn set_pair<W: Words>(&mut self, words: W, pair: usize, rows: [Vector<S>; 2]) {
        if W::VALUES == 2 {
            self.set(pair, words.interleave(self.simd, words.narrow(self.simd, rows)));
        } else {
            self.set(2 * pair, rows[0]);
            self.set(2 * pair + 1, rows[1]);
        }
    }
}
