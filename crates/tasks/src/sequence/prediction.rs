//! What a sequence head's logits say.

use std::sync::Arc;

use diptych_artifact::{ScoreActivation, SequenceOutput};
use diptych_rows::Labels;
use serde_json::{Map, Value, json};

use crate::model::{argmax, softmax};
use crate::output::number;

/// The threshold of a label that has none of its own.
pub(super) const USUAL_THRESHOLD: f32 = 0.5;

/// What a head's logits mean.
#[derive(Debug)]
pub(super) struct Meaning {
    /// Empty for a head that gives a score.
    pub labels: Labels,
    pub positive: Option<usize>,
    /// What a checkpoint applies to a score.
    pub activation: Option<ScoreActivation>,
    /// Each label's threshold, if a text may have any number of labels.
    pub thresholds: Option<Vec<f32>>,
}

impl Meaning {
    pub fn of(output: &SequenceOutput) -> Self {
        let (names, positive) = match output {
            SequenceOutput::Classes { labels, positive } => (labels.clone(), *positive),
            SequenceOutput::Relevance { labels, .. } => (labels.to_vec(), Some(1)),
            SequenceOutput::Score => (Vec::new(), None),
            SequenceOutput::MultiLabel { labels, thresholds } => {
                let own = |label| thresholds.get(label).copied().unwrap_or(USUAL_THRESHOLD);
                let thresholds = Some((0..labels.len()).map(own).collect());
                return Self {
                    labels: Labels::new(labels.clone()),
                    positive: None,
                    activation: None,
                    thresholds,
                };
            }
        };
        let labels = Labels::new(names);
        Self {
            positive: positive.or(labels.positive()),
            labels,
            activation: None,
            thresholds: None,
        }
    }

    pub fn is_score(&self) -> bool {
        self.labels.names.is_empty()
    }
}

/// What a [`Classifier`](crate::Classifier) says of one text or pair.
#[derive(Clone, Debug)]
pub struct Classification {
    meaning: Arc<Meaning>,
    logits: Vec<f32>,
    probabilities: Vec<f32>,
}

impl Classification {
    pub(super) fn new(meaning: &Arc<Meaning>, logits: &[f32]) -> Self {
        let probabilities = match *logits {
            _ if meaning.is_score() => Vec::new(),
            _ if meaning.thresholds.is_some() => {
                logits.iter().map(|&it| ScoreActivation::Sigmoid.apply(it)).collect()
            }
            [yes] => softmax(&[0.0, yes]),
            _ => softmax(logits),
        };
        Self { meaning: Arc::clone(meaning), logits: logits.to_vec(), probabilities }
    }

    /// The likeliest label, unless the model gives a score alone.
    pub fn label(&self) -> Option<&str> {
        self.meaning.labels.names.get(self.class()).map(String::as_str)
    }

    /// The labels that are predicted. A multi-label model gives each whose probability is above its threshold, in the
    /// order of [`Classifier::labels`](crate::Classifier::labels). Any other gives [`Self::label`].
    pub fn labels(&self) -> Vec<&str> {
        self.classes().into_iter().map(|class| self.meaning.labels.names[class].as_str()).collect()
    }

    /// A regression's prediction, after any activation that its checkpoint names, or the probability of the label that means yes, if one of two does.
    pub fn score(&self) -> Option<f32> {
        if self.meaning.is_score() {
            let logit = self.logits[0];
            Some(self.meaning.activation.map_or(logit, |activation| activation.apply(logit)))
        } else {
            Some(self.probabilities[self.meaning.positive?])
        }
    }

    /// Each label with its probability, in the order of [`Classifier::labels`](crate::Classifier::labels).
    pub fn probabilities(&self) -> impl Iterator<Item = (&str, f32)> {
        self.meaning.labels.names.iter().map(String::as_str).zip(self.probabilities.iter().copied())
    }

    /// The head's outputs.
    pub fn logits(&self) -> &[f32] {
        &self.logits
    }

    pub(super) fn class(&self) -> usize {
        argmax(&self.probabilities)
    }

    /// The indices of [`Self::labels`].
    pub(super) fn classes(&self) -> Vec<usize> {
        let all = 0..self.probabilities.len();
        match &self.meaning.thresholds {
            Some(thresholds) => {
                all.filter(|&class| self.probabilities[class] > thresholds[class]).collect()
            }
            None => all.filter(|&class| class == self.class()).collect(),
        }
    }

    pub(super) fn probability(&self, class: usize) -> f32 {
        self.probabilities[class]
    }

    pub(super) fn meaning(&self) -> &Meaning {
        &self.meaning
    }

    /// The log-odds, or the score itself. It rises with the score, and still tells apart probabilities that round to 1.
    #[doc(hidden)]
    pub fn odds(&self) -> f64 {
        match (&self.logits[..], self.meaning.positive) {
            (&[first, second], Some(1)) => f64::from(second - first),
            (&[first, second], _) => f64::from(first - second),
            _ => self.logits[0].into(),
        }
    }

    pub(super) fn to_json(&self) -> Value {
        let score = || self.score().map_or(Value::Null, number);
        let mut line = match self.meaning.thresholds {
            Some(_) => json!({"labels": self.labels()}),
            None => json!({"label": self.label().map_or_else(score, Value::from)}),
        };
        if let Some(score) = self.score() {
            line["score"] = number(score);
        }
        if !self.meaning.is_score() {
            line["probabilities"] = Map::from_iter(
                self.probabilities().map(|(label, share)| (label.to_owned(), number(share))),
            )
            .into();
        }
        line["logits"] = self.logits.iter().copied().map(number).collect();
        line
    }
}
