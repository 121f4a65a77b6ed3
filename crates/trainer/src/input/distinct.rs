//! Batches in which no text occurs twice, since with in-batch negatives a second copy would be a false negative.
//!
//! The order is that of sentence-transformers' `NoDuplicatesBatchSampler`. Checkpoints rely on it, so it never changes.

use std::collections::{HashSet, VecDeque};

use super::shuffle::Shuffle;

/// A batch is closed once it has passed over this many examples, so that data with few different texts takes linear time.
const MOST_SKIPPED: usize = 4096;

/// A hash of each sequence of each example.
#[derive(Debug)]
pub(super) struct TextKeys(pub Vec<Vec<u64>>);

impl TextKeys {
    /// The examples' indices in each batch of one epoch. Every example is in one, and the last ones may be short.
    pub fn epoch(
        &self,
        size: usize,
        seed: Option<u64>,
        epoch: u64,
    ) -> impl Iterator<Item = Vec<u64>> {
        let count = self.0.len() as u64;
        let shuffle = seed.map(|seed| Shuffle::new(count, seed, epoch));
        let order = (0..count).map(|place| shuffle.as_ref().map_or(place, |it| it.index(place)));
        let mut waiting = VecDeque::from_iter(order);
        std::iter::from_fn(move || {
            let (mut batch, mut skipped, mut taken) =
                (Vec::new(), Vec::new(), HashSet::<u64>::new());
            while batch.len() < size && skipped.len() < MOST_SKIPPED {
                let Some(index) = waiting.pop_front() else { break };
                let keys = &self.0[index as usize];
                if keys.iter().any(|key| taken.contains(key)) {
                    skipped.push(index);
                } else {
                    taken.extend(keys);
                    batch.push(index);
                }
            }
            skipped.into_iter().rev().for_each(|index| waiting.push_front(index));
            (!batch.is_empty()).then_some(batch)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skipped_example_is_tried_first_for_the_next_batch() {
        let keys = TextKeys([[1, 9], [2, 9], [3, 8], [9, 7], [4, 6], [5, 5]].map(Vec::from).into());
        assert_eq!(Vec::from_iter(keys.epoch(2, None, 0)), [[0, 2], [1, 4], [3, 5]]);
    }

    #[test]
    fn every_example_comes_once_however_few_the_texts() {
        let keys = TextKeys((0..6000).map(|index| vec![100 + index, index % 3]).collect());
        let batches = Vec::from_iter(keys.epoch(8, Some(1), 2));
        let positives =
            |batch: &Vec<u64>| HashSet::<_>::from_iter(batch.iter().map(|it| it % 3)).len();
        assert!(batches.iter().all(|batch| positives(batch) == batch.len()));
        let mut all = batches.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..6000));
    }
}
