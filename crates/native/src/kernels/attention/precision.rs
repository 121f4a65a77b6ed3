//! The blocked kernel's operands and products, in each precision.

use std::ops::Range;

use pulp::Simd;

use super::integers::{self, AddUnits, Dequantize};
use super::operands::Attention;
use super::product::{Product, REPLACE};
use super::scores::Scores;
use super::softmax::{OnlineSoftmax, Weights};
use super::zip::zip_rows;
use crate::buffer::LINE;
use crate::kernels::Products;
use crate::kernels::bf16::Bf16Set;
use crate::kernels::int8::ByteRows;
use crate::kernels::multiply_add::Widening;
use crate::kernels::narrow::RowFormat;
use crate::kernels::vnni::{Bytes, Shorts, Vnni};
use crate::simd::InstructionSet;

/// The keys in a block of f32. Its scores then stay in the L1 cache, with the queries and their sums.
const F32_BLOCK_KEYS: usize = 48;

/// A narrower head has too few products to repay the narrowing of its operands.
const MIN_NARROW_DEPTH: usize = 16;

/// How one attention's queries, keys and values are held.
///
/// A block of keys is their rows, then the rows of their values, and then, if those are integers,
/// what a unit is worth. In narrow operands, two neighbouring keys share each row of values.
pub(super) struct Precision {
    set: InstructionSet,
    kind: Kind,
    /// The head's width.
    depth: usize,
    /// The words of each key.
    key_words: usize,
}

enum Kind {
    F32,
    Bf16(Bf16Set),
    /// With the format of the keys.
    Integers(Vnni, RowFormat),
}

/// Some of the keys in a block.
pub(super) struct Keys<'a> {
    pub block: &'a [f32],
    /// Their places in the block. The first is even.
    pub places: Range<usize>,
}

impl Precision {
    /// The narrowest operands that the model's method allows. DeBERTa's position terms need f32.
    pub fn of(attention: &Attention) -> Self {
        let (set, depth) = (attention.set, attention.head_width);
        let (kind, key_words) = match attention.products {
            _ if depth < MIN_NARROW_DEPTH || attention.projected.is_some() => (Kind::F32, depth),
            Products::Bf16(bf16) => (Kind::Bf16(bf16), depth.div_ceil(2)),
            Products::Int8(bytes) if let Some(vnni) = bytes.vnni(set) => {
                let format =
                    RowFormat::bytes(set, ByteRows::in_one_group(bytes.least_byte(), depth));
                let words = format.words();
                (Kind::Integers(vnni, format), words)
            }
            Products::Int8(_) | Products::F32 => (Kind::F32, depth),
        };
        Self { set, kind, depth, key_words }
    }

    pub fn is_narrow(&self) -> bool {
        !matches!(self.kind, Kind::F32)
    }

    pub fn block_keys(&self) -> usize {
        if self.is_narrow() { integers::BLOCK_KEYS } else { F32_BLOCK_KEYS }
    }

    /// The words in a block of keys.
    pub fn block_len(&self) -> usize {
        let step = usize::from(matches!(self.kind, Kind::Integers(..)));
        (self.value_row(self.block_keys()) + step).next_multiple_of(LINE)
    }

    /// Where in a block the row of values of the key in `place` starts.
    fn value_row(&self, place: usize) -> usize {
        self.block_keys() * self.key_words + (place >> u32::from(self.is_narrow())) * self.depth
    }

    /// Stores `keys`, which are `[keys, depth]`, in their block.
    #[inline(always)]
    pub fn store_keys<S: Simd>(&self, simd: S, keys: &[f32], block: &mut [f32]) {
        match &self.kind {
            Kind::F32 => block[..keys.len()].copy_from_slice(keys),
            Kind::Bf16(bf16) => {
                for (key, words) in keys.chunks(self.depth).zip(block.chunks_mut(self.key_words)) {
                    bf16.narrow(simd, key, words);
                }
            }
            Kind::Integers(_, format) => format.narrow(keys, block, self.key_words),
        }
    }

    /// Stores `values`, which are `[keys, depth]`, in their block.
    #[inline(always)]
    pub fn store_values<S: Simd>(&self, simd: S, values: &[f32], block: &mut [f32]) {
        let words = &mut block[self.value_row(0)..];
        match self.kind {
            Kind::F32 => words[..values.len()].copy_from_slice(values),
            Kind::Bf16(bf16) => zip_bf16_rows(simd, bf16, values, self.depth, words),
            Kind::Integers(..) => {
                let step = integers::quantize_values(simd, values, self.depth, words);
                block[self.value_row(self.block_keys())] = step;
            }
        }
    }

    /// The operand for `queries`, which are `[depth, width]`. `words` has room for as many values.
    #[inline(always)]
    pub fn queries<'a, S: Simd>(
        &self,
        simd: S,
        queries: &'a [f32],
        width: usize,
        words: &'a mut [f32],
    ) -> &'a [f32] {
        match self.kind {
            Kind::F32 => return queries,
            Kind::Bf16(bf16) => zip_bf16_rows(simd, bf16, queries, width, words),
            Kind::Integers(..) => {
                integers::quantize_queries(simd, queries, (self.key_depth(), width), words)
            }
        }
        words
    }

    /// The words of a key that are multiplied, without its step and offset.
    fn key_depth(&self) -> usize {
        self.key_words - if let Kind::Integers(..) = self.kind { 2 } else { 0 }
    }

    /// Overwrites `scores` with the products of `keys` and the operand of the [queries](Self::queries).
    pub fn score(&self, keys: &Keys<'_>, queries: &[f32], scores: &mut Scores<'_>) {
        let (depth, width) = (self.key_depth(), scores.width);
        let left = &keys.block[keys.places.start * self.key_words..];
        let product = Product {
            rows: keys.places.len(),
            depth,
            columns: width,
            left,
            left_strides: (self.key_words, 1),
            right: queries,
            right_stride: width,
            output: scores.values,
        };
        let Kind::Integers(vnni, _) = self.kind else { return self.multiply(product, REPLACE) };
        let (query_steps, query_totals) = queries[depth * width..].split_at(width);
        let (key_scales, key_stride) = (&left[depth..], self.key_words);
        product.multiply(
            Bytes(vnni),
            Dequantize { key_scales, key_stride, query_steps, query_totals },
        );
    }

    /// Turns `scores` into weights, and adds the weighted values to `sums`, which are `[depth, width]`.
    pub fn add_values(
        &self,
        keys: &Keys<'_>,
        Scores { values: scores, width, .. }: Scores<'_>,
        softmax: &mut OnlineSoftmax,
        sums: &mut [f32],
    ) {
        let form = match self.kind {
            Kind::F32 => Weights::F32,
            Kind::Bf16(bf16) => Weights::Bf16(bf16),
            Kind::Integers(..) => Weights::Integers(keys.block[self.value_row(self.block_keys())]),
        };
        softmax.update(self.set, scores, width, form);
        let count = keys.places.len();
        let product = Product {
            rows: self.depth,
            depth: if self.is_narrow() { count.div_ceil(2) } else { count },
            columns: width,
            left: &keys.block[self.value_row(keys.places.start)..],
            left_strides: (1, self.depth),
            right: scores,
            right_stride: width,
            output: sums,
        };
        let OnlineSoftmax { steps, corrections, .. } = softmax;
        match self.kind {
            Kind::Integers(vnni, _) => {
                product.multiply(Shorts(vnni), AddUnits { steps, corrections })
            }
            _ => self.multiply(product, Some(corrections)),
        }
    }

    /// A product of floats.
    fn multiply(&self, product: Product<'_>, factors: Option<&[f32]>) {
        match self.kind {
            Kind::Bf16(Bf16Set { pairs: Some(pairs), .. }) => product.multiply(pairs, factors),
            Kind::Bf16(_) => product.multiply(Widening(self.set), factors),
            _ => product.multiply(self.set, factors),
        }
    }
}

#[inline(always)]
fn zip_bf16_rows<S: Simd>(simd: S, bf16: Bf16Set, rows: &[f32], width: usize, words: &mut [f32]) {
    zip_rows(
        simd,
        rows,
        width,
        words,
        #[inline(always)]
        |first, second| bf16.zip(first, second),
    );
}
