//! What both passes do with a block of scores, which has a row for each key and a lane for each query.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use pulp::Simd;

use super::head::Head;
use super::packing::{BLOCK_KEYS, BLOCK_VECTORS, Packer, Sizes};
use super::positions::Term;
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
#[derive(Clone, Copy)]
pub(super) struct Scorer<'a, S, W> {
    pub simd: S,
    pub words: W,
    head: Head<'a>,
    sizes: Sizes,
    radius: usize,
    /// What is added to a scaled product, by [`Self::offset`]: the bias, or −∞ outside the window.
    /// It is empty if nothing is added, and the scale is then left to `base`.
    terms: &'a [f32],
    /// What is added to a product before it is scaled.
    positions: &'a [Option<Term<'a>>; 2],
    /// A key's weight is 2 to the power of this times its score.
    pub base: f32,
}

/// The length of a table by [`Scorer::offset`].
pub(super) fn offsets_len(sizes: Sizes) -> usize {
    2 * sizes.length + sizes.block
}

impl<'a, S: Simd, W: Words> Scorer<'a, S, W> {
    /// From one key's row of a block to the next.
    pub const STRIDE: usize = BLOCK_VECTORS * S::F32_LANES;

    /// `terms` is scratch of [`offsets_len`].
    #[inline(always)]
    pub fn new(
        head: Head<'a>,
        packer: Packer<S, W>,
        terms: &'a mut [f32],
        positions: &'a [Option<Term<'a>>; 2],
    ) -> Self {
        let (attention, Packer { simd, words, sizes }) = (head.attention, packer);
        let last = sizes.length - 1;
        let radius = attention.window.map_or(last, |radius| radius.min(last));
        let plain = Self {
            simd,
            words,
            head,
            sizes,
            radius,
            terms: &[],
            positions,
            base: attention.scale * LOG2_E,
        };
        // `base` must be positive to keep the order of the scores, and large enough to divide by.
        if attention.bias.is_none() && radius == last && attention.scale > f32::EPSILON {
            return plain;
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
        Self { terms, base: LOG2_E, ..plain }
    }

    /// A number for the distance from a key to a query, which grows along the lanes.
    #[inline(always)]
    pub fn offset(&self, query: usize, key: usize) -> usize {
        self.sizes.length - 1 + query - key
    }

    /// Every key that these queries see, from an even one on.
    #[inline(always)]
    pub fn keys_seen_by(&self, queries: &Range<usize>) -> Range<usize> {
        let start = queries.start.saturating_sub(self.radius) & !1;
        start..self.sizes.length.min(queries.end + self.radius)
    }

    /// The blocks of these queries and the keys that they see.
    #[inline(always)]
    pub fn blocks(&self, queries: &Range<usize>) -> impl Iterator<Item = Block> + use<S, W> {
        let (Range { start, end }, queries) = (self.keys_seen_by(queries), queries.clone());
        (start..end).step_by(BLOCK_KEYS).map(move |first| Block {
            queries: queries.clone(),
            keys: first..end.min(first + BLOCK_KEYS),
        })
    }

    /// Multiplies the block's rows of `by_key`, which is the whole sequence's, by `by_lane`.
    ///
    /// Keys are taken in pairs afterwards, so an odd number of them is followed by a row of `filling`.
    #[inline(always)]
    pub fn multiply(
        &self,
        block: &Block,
        [by_key, by_lane]: [&[f32]; 2],
        (output, filling): (&mut [f32], f32),
        upcoming: &mut Upcoming,
    ) {
        let (Sizes { depth, padded_depth, .. }, rows) = (self.sizes, block.keys.len());
        Product {
            rows,
            depth,
            columns: block.queries.len().next_multiple_of(S::F32_LANES),
            left: (&by_key[block.keys.start * padded_depth..], [padded_depth, 1]),
            right: (by_lane, Self::STRIDE),
            output: (output, Self::STRIDE),
            adds: false,
        }
        .multiply(self.words, upcoming);
        if rows % 2 == 1 {
            output[rows * Self::STRIDE..][..Self::STRIDE].fill(filling);
        }
    }

    /// Overwrites `scores` with the block's, given the packed keys and queries.
    #[inline(always)]
    pub fn score(
        &self,
        block: &Block,
        operands: [&[f32]; 2],
        scores: &mut [f32],
        upcoming: &mut Upcoming,
    ) {
        self.multiply(block, operands, (scores, f32::NEG_INFINITY), upcoming);
        for term in self.positions.iter().flatten() {
            term.add_to((&block.queries, &block.keys, Self::STRIDE), scores);
        }
        if self.terms.is_empty() {
            return;
        }
        let (simd, lanes) = (self.simd, S::F32_LANES);
        let scale = Vector::splat(simd, self.head.attention.scale);
        for (key, row) in block.keys.clone().zip(scores.chunks_exact_mut(Self::STRIDE)) {
            let terms = &self.terms[self.offset(block.queries.start, key)..][..row.len()];
            for (scores, terms) in row.chunks_exact_mut(lanes).zip(terms.chunks_exact(lanes)) {
                Vector::load(simd, scores).mul_add(scale, Vector::load(simd, terms)).store(scores);
            }
        }
    }

    /// The rows of each pair of the block's keys.
    #[inline(always)]
    pub fn pairs<'b>(
        &self,
        block: &Block,
        rows: &'b mut [f32],
    ) -> impl Iterator<Item = Pair<'b, S>> + use<'b, S, W> {
        let (simd, rows) =
            (self.simd, &mut rows[..block.keys.len().next_multiple_of(2) * Self::STRIDE]);
        rows.chunks_exact_mut(2 * Self::STRIDE).map(move |rows| Pair { simd, rows })
    }

    /// Sums the keys' rows of `steps`, each times its row of `weights`, into `[padded, block]` `sums`.
    #[inline(always)]
    pub fn sum_over_keys(
        &self,
        block: &Block,
        [steps, weights]: [&[f32]; 2],
        (sums, adds): (&mut [f32], bool),
        upcoming: &mut Upcoming,
    ) {
        let padded = self.sizes.padded;
        Product {
            rows: padded,
            depth: block.keys.len().div_ceil(W::VALUES),
            columns: block.queries.len().next_multiple_of(S::F32_LANES),
            left: (&steps[block.keys.start / W::VALUES * padded..], [1, padded]),
            right: (weights, W::VALUES * Self::STRIDE),
            output: (sums, Self::STRIDE),
            adds,
        }
        .multiply(self.words, upcoming);
    }

    /// The weights of scores that lie `excess` above a reference, whose own weight is 1.
    ///
    /// The fit is within 2e-7, or within 2e-4 if they will be rounded to bf16. A NaN stays one.
    #[inline(always)]
    pub fn weights(&self, excess: Vector<S>) -> Vector<S> {
        // Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
        const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
        // Minimax fits of 2ʳ from −½ to ½, which are exact at 0.
        #[expect(clippy::approx_constant, reason = "the fit is near the Taylor series")]
        const FINE: &[f32] =
            &[1.0, 0.693_147, 0.240_222_42, 0.055_507_34, 0.009_671_517, 0.001_326_47];
        const ROUGH: &[f32] = &[1.0, 0.693_282_96, 0.242_211_37, 0.055_008_96];

        let (base, rounder) = (excess.constant(self.base), excess.constant(ROUNDER));
        let rounded = excess.mul_add(base, rounder);
        let r = excess.mul_add(base, rounder - rounded);
        let series = if W::VALUES == 1 { FINE } else { ROUGH };
        let mut power = r.constant(series[series.len() - 1]);
        for &coefficient in series.iter().rev().skip(1) {
            power = power.mul_add(r, r.constant(coefficient));
        }
        let power = power * rounded.low_bits_as_exponent();
        excess.if_below(NEGLIGIBLE_EXPONENT / self.base, r.constant(0.0), power)
    }

    /// The dropout of the block's first `VECTORS` vectors of queries, from its first key on.
    #[inline(always)]
    pub fn dropper<const VECTORS: usize>(&self, block: &Block) -> Dropper<S, VECTORS> {
        let simd = self.simd;
        let mut indices = [simd.splat_u32s(0); VECTORS];
        let Some(dropout) = self.head.attention.dropout else {
            return Dropper { simd, mask: None, indices };
        };
        let start = dropout.head_stride.wrapping_mul(self.head.index as u32);
        let start = simd.splat_u32s(start.wrapping_add(block.keys.start as u32));
        for (vector, indices) in indices.iter_mut().enumerate() {
            let first = block.queries.start + vector * S::F32_LANES;
            let diagonal = &dropout.diagonal[self.head.tokens.start + first..];
            let diagonal = Vector::load(simd, bytemuck::cast_slice(diagonal)).bits();
            *indices =
                simd.sub_u32s(simd.add_u32s(diagonal, start), indices_from(simd, first as u32));
        }
        Dropper { simd, mask: Some(dropout.mask), indices }
    }
}

/// The dropout of a block's queries, one pair of keys after another.
pub(super) struct Dropper<S: Simd, const VECTORS: usize> {
    simd: S,
    mask: Option<Mask>,
    indices: [S::u32s; VECTORS],
}

impl<S: Simd, const VECTORS: usize> Dropper<S, VECTORS> {
    /// The next pair's weights, with zeros for those that are dropped.
    #[inline(always)]
    pub fn keep(&mut self, mut weights: [[Vector<S>; VECTORS]; 2]) -> [[Vector<S>; VECTORS]; 2] {
        let (simd, Some(mask)) = (self.simd, self.mask) else { return weights };
        for row in &mut weights {
            for (weights, indices) in row.iter_mut().zip(&mut self.indices) {
                *weights = mask.keep(simd, *indices, *weights);
                *indices = simd.add_u32s(*indices, simd.splat_u32s(1));
            }
        }
        weights
    }
}

/// Two keys' rows of a block.
pub(super) struct Pair<'a, S> {
    simd: S,
    rows: &'a mut [f32],
}

impl<S: Simd> Pair<'_, S> {
    #[inline(always)]
    pub fn load<const VECTORS: usize>(&self) -> [[Vector<S>; VECTORS]; 2] {
        let mut rows = [[Vector::splat(self.simd, 0.0); VECTORS]; 2];
        for (key, row) in rows.iter_mut().enumerate() {
            for (vector, values) in row.iter_mut().enumerate() {
                *values = Vector::load(
                    self.simd,
                    &self.rows[(key * BLOCK_VECTORS + vector) * S::F32_LANES..],
                );
            }
        }
        rows
    }

    #[inline(always)]
    pub fn set(&mut self, key: usize, vector: usize, values: Vector<S>) {
        values.store(&mut self.rows[(key * BLOCK_VECTORS + vector) * S::F32_LANES..]);
    }

    /// Stores the rows as words for [`Scorer::sum_over_keys`]. Pairs take only the first row.
    #[inline(always)]
    pub fn store<const VECTORS: usize>(
        &mut self,
        words: impl Words,
        [first, second]: [[Vector<S>; VECTORS]; 2],
    ) {
        for vector in 0..VECTORS {
            if let Some(pairs) = words.pairs() {
                self.set(0, vector, pairs.zip(first[vector], second[vector]));
            } else {
                self.set(0, vector, first[vector]);
                self.set(1, vector, second[vector]);
            }
        }
    }
}
