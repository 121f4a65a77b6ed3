//! The ways in which attention takes positions into account.
//!
//! R = rows, L = tokens in a row, A = heads, D = a head's width.

use diptych_ops::{RelativeBias, Rotary};

use crate::{DType, Tensor};

/// Turns `heads`, which are `[R, L, A, D]`, by the tokens' `positions`.
pub(crate) fn rotate<'g>(rotary: Rotary, positions: Tensor<'g>, heads: Tensor<'g>) -> Tensor<'g> {
    let shape = heads.shape();
    let (depth, half) = (shape[3], shape[3] / 2);
    let frequencies = rotary.frequencies(depth).into_iter().map(f64::from);
    let angles = positions.to_f32().reshape(&[shape[0], shape[1], 1, 1])
        * positions.graph().vector(DType::F32, frequencies); // [R, L, 1, D/2]
    let (cos, sin) = (angles.cos(), angles.sin());
    let [x, y] = [0..half, half..depth].map(|columns| heads.slice(3, columns).to_f32());
    Tensor::concat(&[x * cos - y * sin, y * cos + x * sin], 3).convert(heads.dtype())
}

/// The bias for each offset of a key from its query, in sequences of up to P tokens: `[A, 2P − 1]`.
pub(crate) fn bias_by_offset<'g>(
    bias: &RelativeBias,
    table: Tensor<'g>,
    longest: usize,
) -> Tensor<'g> {
    let buckets = (1 - longest as isize..longest as isize).map(|offset| bias.bucket(offset) as f64);
    table.gather(table.graph().vector(DType::I32, buckets)).transpose(&[1, 0])
}

/// The bias of each query and key in a row of `length` tokens, `[A, L, L]`, from the bias by offset.
///
/// A sequence's tokens are neighbours in their row, so their offsets do not depend on the packing.
pub(crate) fn bias_by_pair(by_offset: Tensor<'_>, length: usize) -> Tensor<'_> {
    let (heads, longest) = (by_offset.shape()[0], by_offset.shape()[1].div_ceil(2));
    let zeros = |count| by_offset.constant(0.0).broadcast_to(&[heads, count]);
    // The offsets from 1 − L to L. Those that no sequence has are 0.
    let reach = longest.min(length);
    let reached = by_offset.slice(1, longest - reach..longest + reach - 1);
    let parts = [zeros(length - reach), reached, zeros(length - reach + 1)];
    // Repeated, and cut into rows that are one shorter, the offsets shift by one from each row to the
    // next. A gather of all L × L would need a slow scatter for its gradient.
    let period = 2 * length;
    let repeated = Tensor::concat(&parts, 1).broadcast_axes(&[0, 2], &[heads, length, period]);
    let flat =
        repeated.reshape(&[heads, length * period]).slice(1, length - 1..length * period - 1);
    flat.reshape(&[heads, length, period - 1]).slice(2, 0..length)
}
