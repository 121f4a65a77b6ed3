//! Shares a budget of tokens among segments.

use crate::Truncator;

/// How many tokens each segment keeps.
pub(crate) fn kept_lengths(truncator: Truncator, lengths: &[usize], budget: usize) -> Vec<usize> {
    if truncator == Truncator::Waterfall {
        waterfall(lengths, budget)
    } else {
        round_robin(lengths, budget)
    }
}

fn waterfall(lengths: &[usize], mut budget: usize) -> Vec<usize> {
    let keep = |&length: &usize| {
        let kept = length.min(budget);
        budget -= kept;
        kept
    };
    lengths.iter().map(keep).collect()
}

/// The result of giving each segment one token in turn, in closed form: short segments fit whole, the others share the
/// rest equally, and the earliest of those get the odd tokens.
fn round_robin(lengths: &[usize], mut budget: usize) -> Vec<usize> {
    let mut ascending = lengths.to_vec();
    ascending.sort_unstable();
    for (whole, &length) in ascending.iter().enumerate() {
        let sharing = lengths.len() - whole;
        let (share, mut odd) = (budget / sharing, budget % sharing);
        if length > share {
            let keep = |&length: &usize| {
                let extra = usize::from(length > share && odd > 0);
                odd -= extra;
                length.min(share) + extra
            };
            return lengths.iter().map(keep).collect();
        }
        budget -= length;
    }
    lengths.to_vec()
}
