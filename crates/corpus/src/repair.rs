//! The span with the best F1 against an answer, exactly, in O(n log n) for a context of n units.
//!
//! F1 is the ratio 2 × shared / (span + answer). Dinkelbach's method (1967) turns the search for the
//! best ratio into a few searches for the best difference, 2 × shared − F1 × (span + answer), each
//! with the best F1 so far. That difference is a sum over the span's units, in which a unit is shared
//! if it is among the first of its kind, as many as the answer has. Moving the span's start changes
//! that for two units, so a tree of prefix sums finds each start's best end in O(log n).

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use diptych_segmentation::units;

/// The threshold is taken in millionths, so that all arithmetic is exact.
const MILLION: i64 = 1_000_000;

/// The bytes of the span of `context` with the highest F1 against `answer`, if that is above `min_f1`.
///
/// F1 counts words, punctuation marks and Chinese characters, in any order and whatever their case.
/// Of equal spans the earliest wins, and then the shortest.
pub fn closest_span(context: &str, answer: &str, min_f1: f64) -> Option<Range<usize>> {
    let mut wanted = HashMap::new();
    units(answer).for_each(|unit| *wanted.entry(unit.key).or_insert(0) += 1);
    let (keys, bytes): (Vec<_>, Vec<_>) = units(context).map(|unit| (unit.key, unit.bytes)).unzip();
    let answer_length = wanted.values().sum::<usize>() as i64;

    let mut f1 = ((min_f1.clamp(0.0, 1.0) * MILLION as f64).round() as i64, MILLION);
    let mut is_above_threshold = false;
    loop {
        let (numerator, denominator) = f1;
        let (span, sum) = best_sum(&keys, &wanted, 2 * denominator - numerator, -numerator)?;
        // A difference of 0 means that the F1 so far is the best, and that this span is the first with it.
        if sum <= numerator * answer_length {
            return is_above_threshold.then(|| bytes[span.start].start..bytes[span.end - 1].end);
        }
        let length = span.len() as i64;
        f1 = ((sum + numerator * length) / denominator, length + answer_length);
        is_above_threshold = true;
    }
}

/// The span with the greatest positive sum, when a shared unit is worth `shared` and another `other`.
fn best_sum(
    keys: &[u64],
    wanted: &HashMap<u64, usize>,
    shared: i64,
    other: i64,
) -> Option<(Range<usize>, i64)> {
    let mut tree = PrefixSums::new(keys.len());
    let mut places: HashMap<u64, VecDeque<usize>> = HashMap::new();
    let mut best = None;
    for (start, key) in keys.iter().enumerate().rev() {
        tree.set(start, if wanted.contains_key(key) { shared } else { other });
        let Some(&count) = wanted.get(key) else { continue };
        let places = places.entry(*key).or_default();
        places.push_front(start);
        if places.len() > count {
            tree.set(places.pop_back().expect("it has more than `count`"), other);
        }
        let (end, sum) = tree.best_prefix();
        if sum >= best.as_ref().map_or(1, |(_, best)| *best) {
            best = Some((start..end, sum));
        }
    }
    best
}

/// Numbers that start at 0, as a binary tree whose nodes hold a sum and the greatest sum of a prefix.
struct PrefixSums(Vec<(i64, i64)>);

impl PrefixSums {
    fn new(length: usize) -> Self {
        Self(vec![(0, 0); 2 * length.next_power_of_two()])
    }

    fn set(&mut self, index: usize, value: i64) {
        let mut node = self.0.len() / 2 + index;
        self.0[node] = (value, value);
        while node > 1 {
            node /= 2;
            let (left, right) = (self.0[2 * node], self.0[2 * node + 1]);
            self.0[node] = (left.0 + right.0, left.1.max(left.0 + right.1));
        }
    }

    /// The length and the sum of the shortest prefix with the greatest sum.
    fn best_prefix(&self) -> (usize, i64) {
        let (mut node, leaves) = (1, self.0.len() / 2);
        while node < leaves {
            node = 2 * node + usize::from(self.0[2 * node].1 < self.0[node].1);
        }
        (node - leaves + 1, self.0[1].1)
    }
}
