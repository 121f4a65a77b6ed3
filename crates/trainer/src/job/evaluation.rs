//! What an evaluation found, and the score by which it is ranked.

use std::collections::BTreeMap;

use diptych_report::Review;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The scores of which less is better, by the last part of their names.
const COSTS: [&str; 4] = ["loss", "mse", "perplexity", "hamming_loss"];

/// What an evaluation found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Evaluation {
    /// What makes a model the best; higher is better.
    pub(super) score: f64,
    /// What the logs show.
    pub(super) scores: BTreeMap<String, f64>,
    /// What `metrics.json` holds.
    pub(super) report: Value,
    /// The head's config, if something in it was tuned on the dev data.
    pub(super) head_config: Value,
    /// What went wrong, by the name of the task. The only task has an empty name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) reviews: BTreeMap<String, Review>,
}

impl Evaluation {
    /// The score that makes a model the best, by being higher. Tasks that train together are averaged,
    /// and Diptych's own give percentages.
    pub fn new(name: &str, score: f64) -> Self {
        let (scores, head_config, reviews) = Default::default();
        Self { score, scores, report: json!({}), head_config, reviews }.with(name, score)
    }

    /// Another score, for the logs and `metrics.json`. One that is not finite is left out.
    pub fn with(mut self, name: &str, score: f64) -> Self {
        if score.is_finite() {
            self.scores.insert(name.to_owned(), score);
            self.report[name] = score.into();
        }
        self
    }

    /// The score that makes a model the best. Higher is better, so one of which less is better is negated.
    pub fn score(&self) -> f64 {
        self.score
    }

    /// A score by its name in `metrics.json`, such as `f1`. A slash leads into an object, as in `labels/spam/recall`.
    pub fn get(&self, name: &str) -> Option<f64> {
        numbers(&self.report).into_iter().find(|(known, _)| known == name).map(|(_, score)| score)
    }

    /// Replaces what `metrics.json` holds, and the head's config unless that is null.
    #[doc(hidden)]
    pub fn detailed(self, report: Value, head_config: Value) -> Self {
        Self { report, head_config, ..self }
    }

    /// Adds what `report.html` shows beside the scores.
    #[doc(hidden)]
    pub fn reviewed(self, review: Review) -> Self {
        Self { reviews: BTreeMap::from([(String::new(), review)]), ..self }
    }

    /// Makes the score called `name` the one that ranks it, and says whether it has such a score.
    pub(super) fn select(&mut self, name: &str) -> bool {
        let Some(score) = self.get(name) else { return false };
        self.scores.insert(name.to_owned(), score);
        self.score = if is_cost(name) { -score } else { score };
        true
    }

    /// The names that [`Self::select`] takes, for a message. Of those within objects, one stands for all.
    pub(super) fn score_names(&self) -> String {
        let names = numbers(&self.report).into_iter().map(|(name, _)| name);
        let (nested, mut plain): (Vec<_>, Vec<_>) =
            names.partition(|name| name.contains("labels/"));
        plain.extend(nested.into_iter().take(1).map(|name| name + " and the like"));
        plain.join(", ")
    }
}

/// Whether less is better of the score called `name`.
pub(super) fn is_cost(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|last| COSTS.contains(&last))
}

/// Each fractional number within `value`, with its path. Whole numbers are counts, and not scores.
fn numbers(value: &Value) -> Vec<(String, f64)> {
    let within = |(name, value): (&String, &Value)| match value.as_f64().filter(|_| value.is_f64())
    {
        Some(number) => vec![(name.clone(), number)],
        None => Vec::from_iter(
            numbers(value).into_iter().map(|(path, it)| (format!("{name}/{path}"), it)),
        ),
    };
    value.as_object().into_iter().flatten().flat_map(within).collect()
}
