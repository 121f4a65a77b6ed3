use super::report::BestThreshold;

/// What answering one question would change, against abstaining.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) null_odds: f64,
    pub(super) gain: f64,
}

/// A search among candidates, given the number of unanswerable questions and of all.
pub(super) type Search = fn(Vec<Candidate>, usize, usize) -> BestThreshold;

/// SQuAD 2.0's search. It starts from abstaining everywhere, which gets `unanswerable` questions
/// right, and answers one more at a time by rising odds. The score is a share of `total` questions.
pub(super) fn official(
    mut candidates: Vec<Candidate>,
    unanswerable: usize,
    total: usize,
) -> BestThreshold {
    candidates.sort_by(|a, b| a.null_odds.total_cmp(&b.null_odds));
    let mut sum = unanswerable as f64;
    let (mut best_sum, mut threshold) = (sum, 0.0);
    for candidate in &candidates {
        sum += candidate.gain;
        if sum > best_sum {
            (best_sum, threshold) = (sum, candidate.null_odds);
        }
    }
    BestThreshold { score: 100.0 * best_sum / total as f64, threshold }
}

/// The [`official`] search, but questions with equal odds are answered together, and the threshold for abstaining
/// everywhere is below them all, where the official one is 0.
pub(super) fn attainable(
    mut candidates: Vec<Candidate>,
    unanswerable: usize,
    total: usize,
) -> BestThreshold {
    candidates.sort_by(|a, b| a.null_odds.total_cmp(&b.null_odds));
    let below_all = candidates.first().map_or(0.0, |lowest| (lowest.null_odds - 1.0).min(0.0));
    let together = candidates.chunk_by(|a, b| a.null_odds == b.null_odds).map(|equal| Candidate {
        null_odds: equal[0].null_odds,
        gain: equal.iter().map(|candidate| candidate.gain).sum(),
    });
    let best = official(together.collect(), unanswerable, total);
    let always_abstains = official(Vec::new(), unanswerable, total);
    if best == always_abstains { BestThreshold { threshold: below_all, ..best } } else { best }
}
