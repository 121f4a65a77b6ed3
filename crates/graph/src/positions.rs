//! What attention reads of its tables of relative positions.
//!
//! P = the longest sequence's tokens, A = heads. A key lies 1 − P to P − 1 tokens after its query.

use std::ops::Range;

use diptych_ops::{DisentangledPositions, RelativeBias};

use crate::{DType, Tensor};

/// The bias for each offset of a key from its query: `[A, 2P − 1]`.
pub(crate) fn bias_by_offset<'g>(
    bias: &RelativeBias,
    table: Tensor<'g>,
    longest: usize,
) -> Tensor<'g> {
    let buckets = offsets(longest).map(|offset| bias.bucket(offset) as f64);
    table.gather(table.graph().vector(DType::I32, buckets)).transpose(&[1, 0])
}

/// The rows of a table of disentangled positions that a launch needs. No other row is projected.
pub(crate) struct UsedRows {
    /// Each row once, from that of the least offset on.
    pub rows: Vec<f64>,
    /// For each offset, the index of its row in `rows`.
    pub by_offset: Vec<f64>,
}

impl UsedRows {
    pub fn new(positions: &DisentangledPositions, longest: usize) -> Self {
        let (mut rows, mut by_offset) = (Vec::new(), Vec::new());
        for row in offsets(longest).map(|offset| positions.row(offset) as f64) {
            if rows.last() != Some(&row) {
                rows.push(row);
            }
            by_offset.push((rows.len() - 1) as f64);
        }
        Self { rows, by_offset }
    }
}

fn offsets(longest: usize) -> Range<isize> {
    1 - longest as isize..longest as isize
}
