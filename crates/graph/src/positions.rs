//! The ways in which attention takes positions into account. Both are computed ahead of its node.
//!
//! R = rows, L = tokens in a row, A = heads, D = a head's width.

use diptych_ops::{RelativeBias, Rotary};

use crate::{DType, Tensor};

/// Turns queries and keys, which are `[R, L, A, D]`, by the tokens' `positions`.
pub(crate) fn rotate<'g>(
    rotary: Rotary,
    positions: Tensor<'g>,
    heads: [Tensor<'g>; 2],
) -> [Tensor<'g>; 2] {
    let shape = heads[0].shape();
    let (depth, half) = (shape[3], shape[3] / 2);
    let frequencies = rotary.frequencies(depth).into_iter().map(f64::from);
    let angles = positions.to_f32().reshape(&[shape[0], shape[1], 1, 1])
        * positions.graph().vector(DType::F32, frequencies); // [R, L, 1, D/2]
    let (cos, sin) = (angles.cos(), angles.sin());
    heads.map(|heads| {
        let [x, y] = [0..half, half..depth].map(|columns| heads.slice(3, columns).to_f32());
        Tensor::concat(&[x * cos - y * sin, y * cos + x * sin], 3).convert(heads.dtype())
    })
}

/// The bias of each query and key in a row: `[A, L, L]`.
///
/// A sequence's tokens are neighbours in their row, so their offsets do not depend on the packing.
pub(crate) fn relative_bias<'g>(
    bias: &RelativeBias,
    table: Tensor<'g>,
    length: usize,
) -> Tensor<'g> {
    let (heads, period) = (bias.table.width, 2 * length);
    let buckets = (1 - length as isize..=length as isize).map(|offset| bias.bucket(offset) as f64);
    let by_offset = table.gather(table.graph().vector(DType::I32, buckets)).transpose(&[1, 0]); // [A, 2L]
    // Repeated, and cut into rows that are one shorter, the offsets shift by one from each row to the
    // next. A gather of all L × L would need a slow scatter for its gradient.
    let repeated = by_offset.broadcast_axes(&[0, 2], &[heads, length, period]);
    let flat =
        repeated.reshape(&[heads, length * period]).slice(1, length - 1..length * period - 1);
    flat.reshape(&[heads, length, period - 1]).slice(2, 0..length)
}
