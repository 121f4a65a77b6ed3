//! The terms of a score that depend on the offset of its key from its query.
//!
//! R = rows, Q = queries, K = keys, A = heads, D = a head's width, P = the longest sequence's tokens.
//!
//! A sequence's tokens are neighbours in their row, so their offsets do not depend on the packing.
//! Each term is computed for every offset and then skewed into place. A gather of all Q × K terms
//! would need a slow scatter for its gradient.

use crate::{DType, Tensor};

/// The offsets in a rectangle of scores: key j lies `j − i − lead` tokens after query i.
#[derive(Clone, Copy)]
pub(super) struct Offsets {
    pub queries: usize,
    pub keys: usize,
    pub lead: usize,
}

impl Offsets {
    /// The `[A, Q, K]` bias, from its `[A, 2P − 1]` values by offset.
    pub fn bias(self, by_offset: Tensor<'_>) -> Tensor<'_> {
        let (heads, centre) = (by_offset.shape()[0], by_offset.shape()[1] / 2);
        let zeros = |count| by_offset.constant(0.0).broadcast_to(&[heads, count]);
        // Offsets that no sequence has get 0.
        let (before, after) = (self.furthest_before(), self.keys - 1 - self.lead);
        let (known_before, known_after) = (before.min(centre), after.min(centre));
        let known = by_offset.slice(1, centre - known_before..centre + known_after + 1);
        let parts = [zeros(before - known_before), known, zeros(after - known_after + 1)];
        let shape = [heads, self.queries, self.queries + self.keys];
        skew(Tensor::concat(&parts, 1).broadcast_axes(&[0, 2], &shape))
    }

    /// `Q[i]·Kr[t]` as `[R, A, Q, K]`, from the `[R, A, Q, D]` queries, Kr and each offset's t.
    pub fn queries_by_positions<'g>(
        self,
        query: Tensor<'g>,
        table: Tensor<'g>,
        rows: Tensor<'g>,
    ) -> Tensor<'g> {
        let steps = query.graph().iota(DType::I32, self.queries + self.keys);
        skew(products(query, table, rows, steps - self.furthest_before() as f64))
    }

    /// `K[j]·Qr[t]` as `[R, A, Q, K]`, from the `[R, A, K, D]` keys, Qr and each offset's t.
    ///
    /// The keys are taken in groups of Q, since all of them together have more than K offsets.
    pub fn keys_by_positions<'g>(
        self,
        key: Tensor<'g>,
        table: Tensor<'g>,
        rows: Tensor<'g>,
    ) -> Tensor<'g> {
        let (graph, size, mut shape) = (key.graph(), self.queries, key.shape());
        let groups = self.keys.div_ceil(size);
        shape[2] = groups * size - self.keys;
        let padded = Tensor::concat(&[key, key.constant(0.0).broadcast_to(&shape)], 2);
        let grouped = padded.reshape(&[shape[0], shape[1], groups, size, shape[3]]);
        // A group's greatest offset is that of its last key from the first query.
        let greatest =
            graph.iota(DType::I32, groups) * size as f64 + (size as f64 - 1.0 - self.lead as f64);
        let offsets = greatest.insert_axis(1) - graph.iota(DType::I32, 2 * size);
        let by_key = skew(products(grouped, table, rows, offsets));
        let by_key = by_key.reshape(&[shape[0], shape[1], groups * size, size]);
        by_key.slice(2, 0..self.keys).transpose(&[0, 1, 3, 2])
    }

    /// How far the first key lies before the last query.
    fn furthest_before(self) -> usize {
        self.lead + self.queries - 1
    }
}

/// `tokens` `[R, A, …, N, D]` times the table's rows for `offsets` `[…, W]`: `[R, A, …, N, W]`.
fn products<'g>(
    tokens: Tensor<'g>,
    table: Tensor<'g>,
    rows: Tensor<'g>,
    offsets: Tensor<'g>,
) -> Tensor<'g> {
    let [table_rows, heads, depth] = table.shape()[..] else { panic!("positions {table:?}") };
    let (known, count) = (rows.shape()[0], offsets.tensor_type().element_count());
    // An offset that no sequence has takes the nearest one's row, and its score is hidden.
    let (at, last) = (offsets.reshape(&[count]) + (known / 2) as f64, (known - 1) as f64);
    let at = at.less(at.constant(last)).select(at.maximum(at.constant(0.0)), at.constant(last));
    let rows = rows.insert_axis(1).gather(at).reshape(&[count]);
    let by_offset = table.reshape(&[table_rows, heads * depth]).gather(rows);
    let by_head = by_offset.convert(tokens.dtype()).reshape(&[count, heads, depth]);
    let shape = [&[tokens.shape()[0], heads], &offsets.shape()[..], &[depth]].concat();
    let positions = by_head.transpose(&[1, 0, 2]).reshape(&shape[1..]).broadcast_to(&shape);
    tokens.product(positions, [false, true], tokens.dtype())
}

/// From `[…, N, N + M]`, the `[…, N, M]` whose row n starts at column `N − 1 − n`.
///
/// Cut into rows that are one shorter, the elements shift by one from each row to the next.
fn skew(matrices: Tensor<'_>) -> Tensor<'_> {
    let shape = matrices.shape();
    let [ref leading @ .., height, width] = shape[..] else { panic!("a skew of {matrices:?}") };
    let flat = matrices.reshape(&[leading, &[height * width]].concat());
    let flat = flat.slice(leading.len(), height - 1..height * width - 1);
    let shifted = flat.reshape(&[leading, &[height, width - 1]].concat());
    shifted.slice(leading.len() + 1, 0..width - height)
}
