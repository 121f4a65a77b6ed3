//! What all the metrics share.

/// One question's exact match and F1, from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Score {
    pub exact: f64,
    pub f1: f64,
}

impl Score {
    pub fn all_or_nothing(right: bool) -> Self {
        Self { exact: right.into(), f1: right.into() }
    }

    /// Of `predicted` and `gold` units, `overlap` agree.
    pub fn from_overlap(exact: bool, overlap: usize, predicted: usize, gold: usize) -> Self {
        let (precision, recall) = (overlap as f64 / predicted as f64, overlap as f64 / gold as f64);
        let f1 = if overlap == 0 { 0.0 } else { 2.0 * precision * recall / (precision + recall) };
        Self { exact: exact.into(), f1 }
    }

    /// The best of each measure, which may come from different gold answers.
    pub fn best(scores: impl Iterator<Item = Self>) -> Self {
        scores
            .fold(Self::default(), |a, b| Self { exact: a.exact.max(b.exact), f1: a.f1.max(b.f1) })
    }
}

/// White space as the official scripts' Python sees it, which includes four separators.
pub(super) fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\u{1C}'..='\u{1F}').contains(&character)
}
