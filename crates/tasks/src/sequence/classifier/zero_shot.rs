//! Zero-shot classification (Yin et al. 2019): a label's score is how surely a text entails a hypothesis that names it.

use super::model::Classifier;
use crate::model::softmax;

/// The labels of a head that was trained on natural language inference.
#[derive(Clone, Copy, Debug)]
pub struct Entailment {
    entailment: usize,
    contradiction: usize,
}

impl Classifier {
    /// Which labels mean entailment and its opposite, if the head has them and can take pairs.
    #[doc(hidden)]
    pub fn entailment(&self) -> Option<Entailment> {
        let labels = self.labels();
        let find = |start| labels.iter().position(|label| label.to_lowercase().starts_with(start));
        let entailment = find("entail")
            .filter(|_| self.takes_pairs() != Some(false) && self.thresholds().is_none())?;
        let other = if entailment == 0 { labels.len() - 1 } else { 0 };
        Some(Entailment { entailment, contradiction: find("contradict").unwrap_or(other) })
    }
}

impl Entailment {
    /// Each hypothesis's score, from the `logits` of its pair. Unless they `are_independent`, the scores add up to 1.
    pub fn scores(self, logits: &[&[f32]], are_independent: bool) -> Vec<f32> {
        let logit = |logits: &[f32], label: usize| match *logits {
            // A head with one logit for two labels has 0 for the first.
            [second] => [0.0, second][label],
            _ => logits[label],
        };
        if are_independent || logits.len() < 2 {
            let pair = |own| [self.contradiction, self.entailment].map(|label| logit(own, label));
            return logits.iter().map(|own| softmax(&pair(own))[1]).collect();
        }
        softmax(&Vec::from_iter(logits.iter().map(|own| logit(own, self.entailment))))
    }
}
