//! DeBERTa's two further terms of a score, `Q[i]·Kr[t]` and `K[j]·Qr[t]`, and their gradients.
//!
//! D = a head's width. Each token is multiplied by all the rows
//! that it can meet, and each score looks its term up among those products. They are always in f32.

use std::ops::Range;

use super::head::{Head, PositionTables, Role};
use super::product::{Product, Upcoming};
use crate::buffer::{Buffer, LINE};
use crate::kernels::floats::Floats;

/// The tokens in one product. Fewer meet fewer rows of the table, but reuse each less.
const GROUP: usize = 32;

/// The places of a block's queries and keys, and the distance from one key's row of it to the next.
pub(super) type Layout<'b> = (&'b Range<usize>, &'b Range<usize>, usize);

/// One head's term for the queries or for the keys.
pub(super) struct Term<'a> {
    head: Head<'a>,
    role: Role,
    /// The table's row for each offset of a key from its query, from the least on.
    rows: &'a [i32],
    span: Range<usize>,
    /// D, filled up to whole vectors.
    depth: usize,
    /// The distance from one token's products to the next one's.
    stride: usize,
    /// `[tokens, stride]`: each token times each row of the span.
    products: Buffer<'a>,
    /// The head's part of the span, `[rows, depth]`, and then its tokens, `[tokens, depth]`.
    factors: Buffer<'a>,
}

impl<'a> Term<'a> {
    /// The head's terms for its queries and for its keys, where it has their tables.
    pub fn both(head: Head<'a>) -> [Option<Self>; 2] {
        let Some(positions) = head.attention.positions else { return [None, None] };
        let [keys, queries] = positions.tables;
        [(Role::Query, keys), (Role::Key, queries)]
            .map(|(role, table)| Some(Self::new(head, role, positions, table?)))
    }

    fn new(head: Head<'a>, role: Role, positions: PositionTables<'a>, table: &[f32]) -> Self {
        let (attention, length) = (head.attention, head.tokens.len());
        let (width, span) = (attention.head_width, positions.span(length));
        // With an odd number of cache lines in a row, rows do not crowd into a few cache sets.
        let (depth, stride) =
            (width.next_multiple_of(LINE), (span.len().div_ceil(LINE) | 1) * LINE);
        let pool = attention.scratch.local();
        let (mut factors, mut by_lane) =
            (pool.take((span.len() + length) * depth), pool.take(width * stride));
        factors.fill(0.0);
        by_lane.fill(0.0);
        let (own_table, tokens) = factors.split_at_mut(span.len() * depth);
        for (index, own) in own_table.chunks_exact_mut(depth).enumerate() {
            let row = &table[((span.start + index) * attention.heads + head.index) * width..];
            own[..width].copy_from_slice(&row[..width]);
            (0..width).for_each(|column| by_lane[column * stride + index] = row[column]);
        }
        let sources = head.qkv_rows(role, &(0..length));
        for (place, own) in tokens.chunks_exact_mut(depth).enumerate() {
            match attention.qkv {
                Floats::F32(qkv) => own[..width].copy_from_slice(&qkv[sources.values(place)]),
                Floats::Bf16(qkv) => (own.iter_mut().zip(&qkv[sources.values(place)]))
                    .for_each(|(own, &bits)| *own = f32::from_bits(u32::from(bits) << 16)),
            }
        }

        let (rows, products) = (positions.rows_within(length), pool.take(length * stride));
        let mut term = Self { head, role, rows, span, depth, stride, products, factors };
        for places in groups(0..length) {
            let met = term.rows_met_by(&places);
            let first = met.start / LINE * LINE;
            Product {
                rows: places.len(),
                depth: width,
                columns: met.end.next_multiple_of(LINE) - first,
                left: (&term.factors[(term.span.len() + places.start) * depth..], [depth, 1]),
                right: (&by_lane[first..], stride),
                output: (&mut term.products[places.start * stride + first..], stride),
                adds: false,
            }
            .multiply(attention.set, &mut Upcoming::default());
        }
        term
    }

    /// Adds the term to a block of products of queries and keys.
    #[inline(never)]
    pub fn add_to(&self, layout: Layout<'_>, scores: &mut [f32]) {
        let products = &*self.products;
        self.for_each_score(layout, |score, product| scores[score] += products[product]);
    }

    /// The rows of the span that these queries or keys meet.
    fn rows_met_by(&self, places: &Range<usize>) -> Range<usize> {
        let last = self.head.tokens.len() - 1;
        let [least, greatest] = match self.role {
            Role::Query => [last + 1 - places.end, 2 * last - places.start],
            _ => [places.start, last + places.end - 1],
        };
        let row = |offset: usize| self.rows[offset] as usize - self.span.start;
        row(least)..row(greatest) + 1
    }

    /// Calls `visit` with the index of each score in a block, and that of its term among the products.
    ///
    /// Consecutive calls have different tokens' products, so that no sum into one waits for the last.
    #[inline(always)]
    fn for_each_score(&self, layout: Layout<'_>, mut visit: impl FnMut(usize, usize)) {
        let ((queries, keys, key_stride), last) = (layout, self.head.tokens.len() - 1);
        let product = |place, row: i32| place * self.stride + row as usize - self.span.start;
        if let Role::Query = self.role {
            for (index, key) in keys.clone().enumerate() {
                let rows = &self.rows[last + key + 1 - queries.end..][..queries.len()];
                for (lane, &row) in rows.iter().rev().enumerate() {
                    visit(index * key_stride + lane, product(queries.start + lane, row));
                }
            }
        } else {
            for (lane, query) in queries.clone().enumerate() {
                let rows = &self.rows[last + keys.start - query..][..keys.len()];
                for (index, &row) in rows.iter().enumerate() {
                    visit(index * key_stride + lane, product(keys.start + index, row));
                }
            }
        }
    }
}

/// The backward pass of a [`Term`].
pub(super) struct TermGradient<'a> {
    term: &'a Term<'a>,
    /// The gradients of the term's products.
    slopes: Buffer<'a>,
    /// The gradient of the head's part of the span, `[rows, depth]`, and then room for a group's.
    sums: Buffer<'a>,
}

impl<'a> TermGradient<'a> {
    pub fn new(term: &'a Term<'a>) -> Self {
        let lens = [term.products.len(), (term.span.len() + GROUP) * term.depth];
        let [slopes, sums] = lens.map(|len| {
            let mut zeros = term.head.attention.scratch.local().take(len);
            zeros.fill(0.0);
            zeros
        });
        Self { term, slopes, sums }
    }

    /// Takes in the gradients of a block's scores. If they are `paired`, each even key's row has
    /// words of two bf16 values: its own, and the next key's.
    #[inline(never)]
    pub fn add(&mut self, layout: Layout<'_>, gradients: &[f32], paired: bool) {
        let (slopes, key_stride) = (&mut *self.slopes, layout.2);
        if !paired {
            let add = |score: usize, product: usize| slopes[product] += gradients[score];
            return self.term.for_each_score(layout, add);
        }
        assert!(key_stride.is_power_of_two(), "one bit of a score's index marks the odd keys");
        self.term.for_each_score(layout, |score, product| {
            let word = gradients[score & !key_stride].to_bits();
            let bits = if score & key_stride == 0 { word << 16 } else { word & 0xffff_0000 };
            slopes[product] += f32::from_bits(bits);
        });
    }

    /// Gives `receive` the gradient of the query or key at each of `places`, whose scores have all
    /// been taken in, and adds their share to the table's.
    #[inline(never)]
    pub fn finish_tokens(&mut self, places: Range<usize>, receive: &mut dyn FnMut(usize, &[f32])) {
        let Term { head, depth, stride, .. } = *self.term;
        let (table, tokens) = self.term.factors.split_at(self.term.span.len() * depth);
        let (of_table, of_tokens) = self.sums.split_at_mut(table.len());
        for places in groups(places) {
            let met = self.term.rows_met_by(&places);
            let slopes = &self.slopes[places.start * stride + met.start..];
            let for_tokens = Product {
                rows: places.len(),
                depth: met.len(),
                columns: depth,
                left: (slopes, [stride, 1]),
                right: (&table[met.start * depth..], depth),
                output: (of_tokens, depth),
                adds: false,
            };
            let for_table = Product {
                rows: met.len(),
                depth: places.len(),
                columns: depth,
                left: (slopes, [1, stride]),
                right: (&tokens[places.start * depth..], depth),
                output: (&mut of_table[met.start * depth..], depth),
                adds: true,
            };
            for product in [for_tokens, for_table] {
                product.multiply(head.attention.set, &mut Upcoming::default());
            }
            for (place, gradient) in places.zip(of_tokens.chunks_exact(depth)) {
                receive(place, &gradient[..head.attention.head_width]);
            }
        }
    }

    /// Overwrites `output`, which is `[rows of the span, D]`, with the table's gradient times `factor`.
    pub fn finish_table(&self, factor: f32, output: &mut [f32]) {
        let rows = output.chunks_exact_mut(self.term.head.attention.head_width);
        for (output, sums) in rows.zip(self.sums.chunks_exact(self.term.depth)) {
            output.iter_mut().zip(sums).for_each(|(output, sum)| *output = sum * factor);
        }
    }
}

fn groups(places: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    places.clone().step_by(GROUP).map(move |start| start..places.end.min(start + GROUP))
}
