use super::report::BestThreshold;

/// What answering one question would change, against abstaining.
#[derive(Clone, Copy)]
pub(super) struct Stake {
    pub(super) null_odds: f64,
    pub(super) gain: f64,
}

/// SQuAD 2.0's search. It starts from abstaining everywhere, which gets `unanswerable` questions
/// right, and answers one more at a time by rising odds.
pub(super) fn search(mut stakes: Vec<Stake>, unanswerable: usize) -> BestThreshold {
    stakes.sort_by(|a, b| a.null_odds.total_cmp(&b.null_odds));
    let mut sum = unanswerable as f64;
    let (mut best_sum, mut threshold) = (sum, 0.0);
    for stake in &stakes {
        sum += stake.gain;
        if sum > best_sum {
            (best_sum, threshold) = (sum, stake.null_odds);
        }
    }
    BestThreshold { score: 100.0 * best_sum / stakes.len() as f64, threshold }
}
