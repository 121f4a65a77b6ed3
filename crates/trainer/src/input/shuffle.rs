//! A seeded permutation that is computed a position at a time, so that it needs no memory and a
//! resumed job can start anywhere in it. Checkpoints rely on it, so it never changes.

use diptych_graph::split_mix;

const ROUNDS: u64 = 8;
/// A Feistel network on very few bits reaches few of the permutations.
const MIN_HALF_BITS: u32 = 4;

/// One epoch's order.
pub(crate) struct Shuffle {
    count: u64,
    half_bits: u32,
    key: u64,
}

impl Shuffle {
    pub fn new(count: u64, seed: u64, epoch: u64) -> Self {
        let half_bits = count.next_power_of_two().ilog2().div_ceil(2).max(MIN_HALF_BITS);
        Self { count, half_bits, key: split_mix(split_mix(seed) ^ epoch) }
    }

    /// The index at `position`. The network permutes a larger range, and is applied again until it
    /// lands inside this one (Black and Rogaway 2002).
    pub fn index(&self, position: u64) -> u64 {
        let mut index = self.feistel(position);
        while index >= self.count {
            index = self.feistel(index);
        }
        index
    }

    fn feistel(&self, value: u64) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        let (mut left, mut right) = (value >> self.half_bits, value & mask);
        for round in 0..ROUNDS {
            (left, right) = (right, left ^ (split_mix(self.key ^ (round << 32 | right)) & mask));
        }
        left << self.half_bits | right
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn order(count: u64, seed: u64, epoch: u64) -> Vec<u64> {
        let shuffle = Shuffle::new(count, seed, epoch);
        (0..count).map(|position| shuffle.index(position)).collect()
    }

    #[test]
    fn every_index_comes_once() {
        for count in [1, 2, 3, 255, 256, 257, 1000, 5000] {
            let mut order = order(count, 7, count);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..count), "{count}");
        }
    }

    #[test]
    fn every_order_is_about_as_likely() {
        let mut counts = HashMap::new();
        for epoch in 0..2400 {
            *counts.entry(order(4, 1, epoch)).or_insert(0.0) += 1.0;
        }
        let chi_square: f64 =
            counts.values().map(|count| (count - 100.0_f64).powi(2) / 100.0).sum();
        // The 99.9th percentile for 23 degrees of freedom.
        assert!(counts.len() == 24 && chi_square < 49.7, "{chi_square}");
    }

    #[test]
    fn neighbours_end_up_far_apart() {
        let gaps: u64 = order(9000, 42, 0).windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum();
        // Two uniform draws lie a third of the range apart.
        assert!((gaps / 9000).abs_diff(3000) < 100, "{gaps}");
    }
}
