//! Decides which questions get which kind of negative.

use std::collections::{HashSet, VecDeque};

use diptych_data::QaExample;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::labels::Kept;
use crate::options::CorpusOptions;
use crate::report::Report;
use crate::sampler::{Context, Kind, Pairs, Sampler};

#[derive(Debug)]
pub(crate) struct Negative {
    /// The kept record whose question it asks.
    pub record: usize,
    pub kind: Kind,
    pub context: Context,
}

/// Gives each question the same number of turns at a negative. The kinds use them in order, from the hardest
/// to make to the easiest. A turn that one kind cannot use passes to the next, which keeps the shares.
pub(crate) fn draw(
    kept: &[Kept<'_>],
    passages: &[&QaExample],
    pairs: Pairs<'_>,
    options: &CorpusOptions,
    report: &mut Report,
) -> Vec<Negative> {
    let mut positives =
        Vec::from_iter((0..kept.len()).filter(|&record| !kept[record].labels.spans.is_empty()));
    let wanted = (options.negatives * positives.len() as f64).round() as usize;
    if wanted == 0 {
        return Vec::new();
    }
    let mut random = ChaCha8Rng::seed_from_u64(options.seed);
    positives.shuffle(&mut random);
    let mut sampler = Sampler::new(kept, passages, pairs, options, random);
    let mut turns = VecDeque::from_iter(positives.iter().copied().cycle().take(wanted));

    let shares = [
        (Kind::Deleted, options.deleted_share),
        (Kind::Retrieved, options.retrieved_share),
        (Kind::Random, options.random_share),
    ];
    let mut negatives = Vec::with_capacity(wanted);
    for (index, &(kind, share)) in shares.iter().enumerate().filter(|(_, (_, share))| *share > 0.0)
    {
        let shares_left: f64 = shares[index..].iter().map(|(_, share)| share).sum();
        let quota = ((wanted - negatives.len()) as f64 * share / shares_left).round() as usize;
        let (mut made, mut failed) = take_turns(&mut sampler, kind, quota, &mut turns);
        turns.extend(&failed);
        // If the turns cannot fill the quota, questions get more of them for as long as they succeed.
        let mut extra_turns = VecDeque::from_iter(positives.iter().copied());
        while made.len() < quota && !extra_turns.is_empty() {
            let (extra, failed_too) =
                take_turns(&mut sampler, kind, quota - made.len(), &mut extra_turns);
            extra_turns = extra.iter().map(|negative| negative.record).collect();
            made.extend(extra);
            failed.extend(failed_too);
        }

        let served: HashSet<usize> = made.iter().map(|negative| negative.record).collect();
        let unserved: HashSet<usize> =
            failed.into_iter().filter(|record| !served.contains(record)).collect();
        *kind.count_in(&mut report.negatives) = made.len();
        *kind.count_in(&mut report.negatives_not_possible) = unserved.len();
        if made.len() < quota {
            log::warn!(
                "these records allow only {} of the {quota} {} negatives that were wanted, so the shares are not kept",
                made.len(),
                kind.name()
            );
        }
        negatives.extend(made);
    }
    negatives.sort_by_key(|negative| (negative.record, negative.kind));
    negatives
}

/// Uses turns until there are `quota` negatives. Also gives the turns that made none.
fn take_turns(
    sampler: &mut Sampler<'_>,
    kind: Kind,
    quota: usize,
    turns: &mut VecDeque<usize>,
) -> (Vec<Negative>, Vec<usize>) {
    let (mut made, mut failed) = (Vec::new(), Vec::new());
    while made.len() < quota && !turns.is_empty() {
        let records = Vec::from_iter(turns.drain(..turns.len().min(quota - made.len())));
        for (context, record) in sampler.contexts(kind, &records).into_iter().zip(records) {
            match context {
                Some(context) => made.push(Negative { record, kind, context }),
                None => failed.push(record),
            }
        }
    }
    (made, failed)
}
