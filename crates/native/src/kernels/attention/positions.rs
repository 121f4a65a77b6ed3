//! Tables that depend on positions alone, which all of a model's layers and sequences share.

use std::sync::Arc;

use diptych_ops::{DisentangledPositions, RelativeBias, Rotary};

use super::rotary::Rotations;
use crate::memo::Memo;

/// The fewest positions in a table.
const MIN_CAPACITY: usize = 128;

/// One model's tables. The last part of each key is the table's [`capacity`].
#[derive(Default)]
pub(crate) struct PositionCache {
    /// By the head's width too.
    rotations: Memo<(Rotary, usize, usize), Rotations>,
    /// By the slot of the biases and their `max_distance`.
    biases: Memo<(usize, usize, usize), Vec<ByOffset<f32>>>,
    /// By the number of rows and their `max_distance`.
    rows: Memo<(usize, Option<usize>, usize), ByOffset<u32>>,
}

/// Tables double in size, so that all the smaller ones together take less memory than the largest.
fn capacity(length: usize) -> usize {
    length.next_power_of_two().max(MIN_CAPACITY)
}

impl PositionCache {
    pub(super) fn rotations(
        &self,
        rotary: Rotary,
        head_width: usize,
        positions: usize,
    ) -> Arc<Rotations> {
        let capacity = capacity(positions);
        let compute = || Rotations::new(&rotary.frequencies(head_width), capacity);
        self.rotations.get(&(rotary, head_width, capacity), compute)
    }

    /// Each head's biases for a sequence of this length, given the values of `bias`'s table.
    pub(super) fn biases(
        &self,
        bias: &RelativeBias,
        values: &[f32],
        length: usize,
    ) -> Arc<Vec<ByOffset<f32>>> {
        let (heads, capacity) = (bias.table.width, capacity(length));
        self.biases.get(&(bias.table.slot, bias.max_distance, capacity), || {
            let buckets = ByOffset::new(capacity, |offset| bias.bucket(offset));
            let of_head = |head| ByOffset {
                values: buckets.values.iter().map(|bucket| values[bucket * heads + head]).collect(),
            };
            (0..heads).map(of_head).collect()
        })
    }

    /// The row of the relative embeddings for each pair in a sequence of this length.
    pub(super) fn rows(
        &self,
        positions: &DisentangledPositions,
        length: usize,
    ) -> Arc<ByOffset<u32>> {
        let capacity = capacity(length);
        let compute = || ByOffset::new(capacity, |at| positions.row(at) as u32);
        self.rows.get(&(positions.table.rows, positions.max_distance, capacity), compute)
    }
}

/// A value for each offset of a key from its query, with offset 0 in the middle.
pub(super) struct ByOffset<T> {
    values: Vec<T>,
}

impl<T> ByOffset<T> {
    fn new(reach: usize, value: impl Fn(isize) -> T) -> Self {
        let reach = reach as isize;
        Self { values: (-reach..=reach).rev().map(value).collect() }
    }

    /// The values for `key` and each query from `query` on.
    #[inline(always)]
    pub fn starting_at(&self, query: usize, key: usize) -> &[T] {
        &self.values[self.values.len() / 2 + query - key..]
    }
}
