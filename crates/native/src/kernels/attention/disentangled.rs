//! DeBERTa's two position terms (He et al. 2021): `Q[i]·Kr[t]` and `K[j]·Qr[t]`.
//!
//! Each is a matrix product over the rows t that a block reaches, from which each score then picks.

use std::ops::Range;

use super::positions::ByOffset;
use super::product::{Product, REPLACE};
use crate::buffer::{Aligned, Buffer, BufferPool, LINE};
use crate::simd::InstructionSet;

/// One layer's projections of the relative embeddings, laid out for their products.
pub(crate) struct ProjectedPositions {
    rows: usize,
    head_width: usize,
    /// Kr, as `[heads, rows, head_width]`.
    keys: Option<Aligned>,
    /// Qr, as `[heads, head_width, query_stride]`.
    queries: Option<Aligned>,
    query_stride: usize,
}

impl ProjectedPositions {
    /// Packs Kr and Qr, each of which is `[rows, heads × head_width]`.
    pub fn new(
        [keys, queries]: [Option<Vec<f32>>; 2],
        rows: usize,
        heads: usize,
        head_width: usize,
    ) -> Self {
        // An odd number of cache lines puts the steps of a product in different cache sets.
        let (width, query_stride) = (heads * head_width, (rows.div_ceil(LINE) | 1) * LINE);
        let keys = keys.map(|values| {
            let mut packed = Aligned::zeros(rows * width);
            for (index, head) in values.chunks_exact(head_width).enumerate() {
                let at = index % heads * rows + index / heads;
                packed[at * head_width..][..head_width].copy_from_slice(head);
            }
            packed
        });
        let queries = queries.map(|values| {
            let mut packed = Aligned::zeros(width * query_stride);
            for (column, packed) in packed.chunks_exact_mut(query_stride).enumerate() {
                let column = values[column..].iter().step_by(width);
                packed.iter_mut().zip(column).for_each(|(packed, value)| *packed = *value);
            }
            packed
        });
        Self { rows, head_width, keys, queries, query_stride }
    }
}

/// A block of one head's queries.
pub(super) struct Queries<'a> {
    pub head: usize,
    pub tokens: Range<usize>,
    /// Their number, filled up to whole vectors.
    pub width: usize,
    /// `[head_width, width]`, already multiplied by `scale`.
    pub transposed: &'a [f32],
    /// The factor on every term of a score.
    pub scale: f32,
}

/// The position terms of one block of queries.
pub(super) struct PositionTerms<'a> {
    set: InstructionSet,
    projected: &'a ProjectedPositions,
    rows: &'a ByOffset<u32>,
    queries: &'a Queries<'a>,
    scratch: &'a BufferPool,
    /// `Kr[t]·Q[i]` as `[rows, queries]`, with the first of those rows.
    content_to_position: Option<(Buffer<'a>, usize)>,
}

impl<'a> PositionTerms<'a> {
    /// `seen` are all the keys that will be scored.
    pub fn new(
        set: InstructionSet,
        (projected, rows): (&'a ProjectedPositions, &'a ByOffset<u32>),
        queries: &'a Queries<'a>,
        seen: &Range<usize>,
        scratch: &'a BufferPool,
    ) -> Self {
        let mut terms = Self { set, projected, rows, queries, scratch, content_to_position: None };
        if let Some(keys) = &projected.keys {
            let (reached, head_width) = (terms.rows_reached(seen), projected.head_width);
            let mut products = scratch.take(reached.len() * queries.width);
            Product {
                rows: reached.len(),
                depth: head_width,
                columns: queries.width,
                left: &keys[(queries.head * projected.rows + reached.start) * head_width..],
                left_strides: (head_width, 1),
                right: queries.transposed,
                right_stride: queries.width,
                output: &mut products,
            }
            .multiply(set, REPLACE);
            terms.content_to_position = Some((products, reached.start));
        }
        terms
    }

    /// Adds both terms to `scores`, which are `[keys, queries]`. `key_rows` is `[keys, head_width]`.
    pub fn add(&self, keys: &Range<usize>, key_rows: &[f32], scores: &mut [f32]) {
        let Queries { head, ref tokens, width, scale, .. } = *self.queries;
        let ProjectedPositions { head_width, query_stride, .. } = *self.projected;
        let rows_of = |key| &self.rows.starting_at(tokens.start, key)[..tokens.len()];
        if let Some((products, first)) = &self.content_to_position {
            let products = &products[..];
            for (key, scores) in keys.clone().zip(scores.chunks_exact_mut(width)) {
                for (query, (score, &row)) in scores.iter_mut().zip(rows_of(key)).enumerate() {
                    *score += products[(row as usize - first) * width + query];
                }
            }
        }
        if let Some(queries) = &self.projected.queries {
            let (reached, lanes) = (self.rows_reached(keys), self.set.lanes());
            let first = reached.start / lanes * lanes;
            let columns = (reached.end - first).next_multiple_of(lanes);
            let mut products = self.scratch.take(keys.len() * columns);
            Product {
                rows: keys.len(),
                depth: head_width,
                columns,
                left: key_rows,
                left_strides: (head_width, 1),
                right: &queries[head * head_width * query_stride + first..],
                right_stride: query_stride,
                output: &mut products,
            }
            .multiply(self.set, REPLACE);
            let by_key = scores.chunks_exact_mut(width).zip(products.chunks_exact(columns));
            for (key, (scores, products)) in keys.clone().zip(by_key) {
                for (score, &row) in scores.iter_mut().zip(rows_of(key)) {
                    *score += products[row as usize - first] * scale;
                }
            }
        }
    }

    /// The rows t from the least to the greatest that these keys have with the block's queries.
    fn rows_reached(&self, keys: &Range<usize>) -> Range<usize> {
        let queries = &self.queries.tokens;
        let rows = self.rows.starting_at(queries.start, keys.end - 1);
        let widen = |(least, most): (u32, u32), &row| (least.min(row), most.max(row));
        let (least, most) = rows[..queries.len() + keys.len() - 1].iter().fold((!0, 0), widen);
        least as usize..most as usize + 1
    }
}
