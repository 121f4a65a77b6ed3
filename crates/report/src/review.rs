//! What an evaluation found beside its scores.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The most errors that are listed.
const LISTED_MISTAKES: usize = 50;
/// The most characters that are kept of each of an error's texts.
const EXCERPT_CHARACTERS: usize = 500;
/// The most rows and columns of a confusion matrix.
const MATRIX_LABELS: usize = 24;
/// The most labels that a warning names.
const NAMED_LABELS: usize = 10;

/// What went wrong, in a size that does not grow with the data. Checkpoints hold that of the best model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    /// The scores of each type of question.
    pub question_types: Map<String, Value>,
    /// Which labels were taken for which.
    pub confusion: Option<Confusion>,
    /// The worst errors.
    pub mistakes: Mistakes,
    /// The labels that some records have, and that were predicted for none.
    pub never_predicted: Vec<String>,
}

impl Review {
    /// Warns of the labels that were never predicted for the records of `data`.
    pub fn warn(&self, data: &str) {
        let names = self.never_predicted.iter().take(NAMED_LABELS);
        let mut names = Vec::from_iter(names.map(|name| format!("{name:?}")));
        if let Some(more @ 1..) = self.never_predicted.len().checked_sub(NAMED_LABELS) {
            names.push(format!("and {more} more"));
        }
        if !names.is_empty() {
            log::warn!(
                "the model never predicts {} on {data}, which has such records; a rare label may need more \
                 examples, longer training or --class-weights balanced",
                names.join(", ")
            );
        }
    }
}

/// A record that was predicted wrongly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mistake {
    pub(crate) id: String,
    pub(crate) texts: Vec<String>,
    pub(crate) gold: String,
    pub(crate) predicted: String,
    severity: f64,
}

impl Mistake {
    /// The record with this `id` and these `texts`. Those of the greatest `severity` are listed.
    pub fn new<'a>(
        id: &str,
        texts: impl IntoIterator<Item = &'a str>,
        [gold, predicted]: [&str; 2],
        severity: f64,
    ) -> Self {
        let texts = texts.into_iter().map(excerpt).collect();
        Self {
            id: excerpt(id),
            texts,
            gold: excerpt(gold),
            predicted: excerpt(predicted),
            severity,
        }
    }

    /// What to call a record: by its `id`, or else by its `line`.
    pub fn name(id: Option<&str>, line: usize) -> String {
        id.map_or_else(|| format!("line {line}"), str::to_owned)
    }
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The number of errors, and the worst of them. Of equally bad ones the first are kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mistakes {
    pub(crate) count: usize,
    pub(crate) worst: Vec<Mistake>,
}

impl Extend<Mistake> for Mistakes {
    fn extend<I: IntoIterator<Item = Mistake>>(&mut self, mistakes: I) {
        for mistake in mistakes {
            self.count += 1;
            let place = self.worst.partition_point(|other| other.severity >= mistake.severity);
            self.worst.insert(place, mistake);
            self.worst.truncate(LISTED_MISTAKES);
        }
    }
}

/// Counts each pair of a gold label and a predicted one.
#[derive(Clone, Debug, Default)]
pub struct ConfusionCounts(BTreeMap<[usize; 2], usize>);

impl ConfusionCounts {
    /// Counts one case, by the labels' indices.
    pub fn add(&mut self, gold: usize, predicted: usize) {
        *self.0.entry([gold, predicted]).or_default() += 1;
    }

    /// The matrix, unless nothing was counted. Of many labels, it has those that are in the most errors.
    pub fn matrix(&self, names: &[String]) -> Option<Confusion> {
        let mut errors = BTreeMap::<usize, usize>::new();
        for (&[gold, predicted], &count) in &self.0 {
            for label in [gold, predicted] {
                *errors.entry(label).or_default() += if gold == predicted { 0 } else { count };
            }
        }
        let mut labels = Vec::from_iter(errors.keys().copied());
        labels.sort_by_key(|label| Reverse(errors[label]));
        let shown = BTreeSet::from_iter(labels.into_iter().take(MATRIX_LABELS));
        let count = |gold, predicted| self.0.get(&[gold, predicted]).copied().unwrap_or(0);
        let row = |&gold: &usize| shown.iter().map(|&predicted| count(gold, predicted)).collect();
        (!shown.is_empty()).then(|| Confusion {
            labels: shown.iter().map(|&label| excerpt(&names[label])).collect(),
            rows: shown.iter().map(row).collect(),
            left_out: errors.len() - shown.len(),
        })
    }
}

/// A confusion matrix, with a row for each gold label and a column for each predicted one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confusion {
    pub(crate) labels: Vec<String>,
    pub(crate) rows: Vec<Vec<usize>>,
    /// The number of labels that occur, and have no row.
    pub(crate) left_out: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_worst_errors_are_kept_and_all_are_counted() {
        let mut mistakes = Mistakes::default();
        let long = "é".repeat(2 * EXCERPT_CHARACTERS);
        let mistake = |id: u8| Mistake::new(&id.to_string(), [&*long], ["a", "b"], (id / 2).into());
        mistakes.extend((0..200).map(mistake));
        assert_eq!((mistakes.count, mistakes.worst.len()), (200, LISTED_MISTAKES));
        assert_eq!([0, 1, 2].map(|rank| &*mistakes.worst[rank].id), ["198", "199", "196"]);
        assert_eq!(mistakes.worst[0].texts[0].chars().count(), EXCERPT_CHARACTERS + 1);
    }

    #[test]
    fn a_matrix_of_many_labels_has_those_that_are_confused() {
        let names = Vec::from_iter((0..100).map(|label| label.to_string()));
        let mut counts = ConfusionCounts::default();
        (0..100).for_each(|label| counts.add(label, label));
        counts.add(99, 98);
        let Confusion { labels, rows, left_out } = counts.matrix(&names).unwrap();
        assert_eq!((&labels[22..], left_out), (&names[98..], 76));
        assert_eq!([&rows[22][22..], &rows[23][22..]], [[1, 0], [1, 1]]);
    }
}
