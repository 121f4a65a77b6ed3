//! Okapi BM25, with exact results in little time for each passage.
//!
//! A rare term lists its passages. A common one has a weight for every passage, and that weight rounded
//! up to a byte. A search adds up the bytes, which is fast and bounds each score, and then looks up the
//! true weights only of the passages that could be among the best.

use std::collections::HashMap;

use diptych_segmentation::{terms, units};
use rayon::prelude::*;

const K1: f64 = 1.5;
const B: f64 = 0.75;
/// A term in over half of the passages has this share of the mean idf, in place of a negative one.
const COMMON_IDF_SHARE: f64 = 0.25;
/// Among a handful of passages the mean idf is itself negative.
const LEAST_COMMON_IDF: f64 = 0.01;
/// A term is common if it is in more than one of this many passages.
const COMMON_ONE_IN: usize = 16;
/// A byte counts a common term's weight in these steps. An idf is below ln 2³², so such a weight is
/// below 2.5 × 0.25 × 22.2, or 222 steps.
const STEP: f32 = 1.0 / 16.0;
/// The passages that are tokenized at once.
const BLOCK: usize = 1024;
/// The passages whose bounds are compared at once.
const LANES: usize = 64;

/// An index of passages. Its terms are words, and pairs of neighbouring Chinese characters.
#[derive(Debug)]
pub struct Bm25 {
    passage_count: usize,
    terms: HashMap<u64, Weights>,
}

#[derive(Debug)]
enum Weights {
    Rare(Vec<(u32, f32)>),
    Common(Common),
}

#[derive(Debug)]
struct Common {
    weights: Vec<f32>,
    steps: Vec<u8>,
    greatest: f32,
}

/// For each passage, the sum of a query's rare terms and a bound on that of its common ones.
struct Scratch {
    rare_sums: Vec<f32>,
    bounds: Vec<u16>,
}

impl Bm25 {
    /// Indexes the passages, with k₁ = 1.5 and b = 0.75.
    pub fn new(passages: &[&str]) -> Self {
        let (mut counts, mut lengths) = (HashMap::<u64, Vec<(u32, f32)>>::new(), Vec::new());
        for block in passages.chunks(BLOCK) {
            let sorted_terms = |passage: &&str| {
                let mut terms = term_keys(passage);
                terms.sort_unstable();
                terms
            };
            for terms in block.par_iter().map(sorted_terms).collect::<Vec<_>>() {
                for run in terms.chunk_by(u64::eq) {
                    counts
                        .entry(run[0])
                        .or_default()
                        .push((lengths.len() as u32, run.len() as f32));
                }
                lengths.push(terms.len() as f64);
            }
        }

        let count = passages.len();
        let idf = |frequency: usize| {
            ((count - frequency) as f64 + 0.5).ln() - (frequency as f64 + 0.5).ln()
        };
        // Summed in a fixed order, which a hash map's is not.
        let mut frequencies = Vec::from_iter(counts.values().map(Vec::len));
        frequencies.sort_unstable();
        let mean_idf =
            frequencies.iter().map(|&frequency| idf(frequency)).sum::<f64>() / counts.len() as f64;
        let mean_length = lengths.iter().sum::<f64>() / count as f64;
        let weigh = |(term, mut list): (u64, Vec<(u32, f32)>)| {
            let idf = Some(idf(list.len()))
                .filter(|&idf| idf >= 0.0)
                .unwrap_or((COMMON_IDF_SHARE * mean_idf).max(LEAST_COMMON_IDF));
            for (passage, weight) in &mut list {
                let (frequency, length) = (f64::from(*weight), lengths[*passage as usize]);
                *weight = (idf * frequency * (K1 + 1.0)
                    / (frequency + K1 * (1.0 - B + B * length / mean_length)))
                    as f32;
            }
            (term, Weights::new(list, count))
        };
        Self { passage_count: count, terms: counts.into_iter().map(weigh).collect() }
    }

    /// For each query, its `count` best passages with a score above 0, as an index and that score. The
    /// best comes first, and the earlier of two equals.
    pub fn best(&self, queries: &[&str], count: usize) -> Vec<Vec<(usize, f32)>> {
        let scratch = || Scratch {
            rare_sums: vec![0.0; self.passage_count],
            bounds: vec![0; self.passage_count],
        };
        queries
            .par_iter()
            .with_min_len(64)
            .map_init(scratch, |scratch, query| self.search(query, count, scratch))
            .collect()
    }

    /// The sums are all zero, before and after.
    fn search(
        &self,
        query: &str,
        count: usize,
        Scratch { rare_sums, bounds }: &mut Scratch,
    ) -> Vec<(usize, f32)> {
        let (mut touched, mut common) = (Vec::new(), Vec::new());
        bounds.fill(0);
        for weights in term_keys(query).iter().filter_map(|term| self.terms.get(term)) {
            match weights {
                Weights::Rare(list) => {
                    for &(passage, weight) in list {
                        let sum = &mut rare_sums[passage as usize];
                        if *sum == 0.0 {
                            touched.push(passage as usize);
                        }
                        *sum += weight;
                    }
                }
                Weights::Common(term) => {
                    common.push(term);
                    bounds
                        .iter_mut()
                        .zip(&term.steps)
                        .for_each(|(bound, &steps)| *bound = bound.saturating_add(steps.into()));
                }
            }
        }

        let mut best = Best { count, ranked: Vec::new() };
        let score = |passage: usize| {
            common.iter().fold(rare_sums[passage], |sum, term| sum + term.weights[passage])
        };
        // The cast saturates as the bounds do. Rounding it down is the margin for the sums' own rounding.
        let steps_needed = |best: &Best, rare_sum: f32| ((best.least() - rare_sum) / STEP) as u16;
        for &passage in &touched {
            if bounds[passage] >= steps_needed(&best, rare_sums[passage]) {
                best.offer(passage, score(passage));
            }
        }
        let greatest = common.iter().map(|term| term.greatest).sum();
        for (first, bounds) in (0..).step_by(LANES).zip(bounds.chunks(LANES)) {
            // This ends the search early where many passages tie.
            if !best.would_take(first, greatest) {
                break;
            }
            let needed = steps_needed(&best, 0.0).max(1);
            if bounds.iter().fold(false, |any, &bound| any | (bound >= needed)) {
                let others = (first..)
                    .zip(bounds)
                    .filter(|&(passage, &bound)| bound >= needed && rare_sums[passage] == 0.0);
                others.for_each(|(passage, _)| best.offer(passage, score(passage)));
            }
        }
        touched.into_iter().for_each(|passage| rare_sums[passage] = 0.0);
        best.ranked
    }
}

impl Weights {
    fn new(mut list: Vec<(u32, f32)>, passage_count: usize) -> Self {
        if list.len() * COMMON_ONE_IN <= passage_count {
            list.shrink_to_fit();
            return Self::Rare(list);
        }
        let mut weights = vec![0.0; passage_count];
        list.iter().for_each(|&(passage, weight)| weights[passage as usize] = weight);
        let steps = weights.iter().map(|weight| (weight / STEP).ceil() as u8).collect();
        Self::Common(Common {
            greatest: weights.iter().copied().fold(0.0, f32::max),
            weights,
            steps,
        })
    }
}

/// The best passages so far.
struct Best {
    count: usize,
    ranked: Vec<(usize, f32)>,
}

impl Best {
    /// No lower score can enter.
    fn least(&self) -> f32 {
        self.last().map_or(0.0, |(_, score)| score)
    }

    fn would_take(&self, passage: usize, score: f32) -> bool {
        score > 0.0 && self.last().is_none_or(|last| outranks((passage, score), last))
    }

    fn offer(&mut self, passage: usize, score: f32) {
        if self.would_take(passage, score) {
            let rank = self.ranked.partition_point(|&other| outranks(other, (passage, score)));
            self.ranked.insert(rank, (passage, score));
            self.ranked.truncate(self.count);
        }
    }

    /// The one to beat, once all places are taken.
    fn last(&self) -> Option<(usize, f32)> {
        self.ranked.last().copied().filter(|_| self.ranked.len() == self.count)
    }
}

fn outranks((passage, score): (usize, f32), (other, other_score): (usize, f32)) -> bool {
    score > other_score || score == other_score && passage < other
}

fn term_keys(text: &str) -> Vec<u64> {
    let units = Vec::from_iter(units(text));
    terms(&units).map(|term| term.iter().fold(0, |key, unit| key << 32 | unit.key)).collect()
}
