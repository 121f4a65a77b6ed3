//! The usual scores, in percent, as scikit-learn and SciPy compute them.

use diptych_artifact::results::Scored;
use diptych_report::{Page, Review};
use diptych_trainer::Evaluation;
use serde::Serialize;
use serde_json::{Map, Value, json};

/// Scores that only `metrics.json` has, since they would crowd the logs and the chart.
const UNLOGGED: [&str; 10] = [
    "macro_precision",
    "macro_recall",
    "weighted_precision",
    "weighted_recall",
    "weighted_f1",
    "micro_precision",
    "micro_recall",
    "samples_f1",
    "hamming_loss",
    "map@100",
];

/// How well predictions agree with labels. In JSON it is what `metrics.json` holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Scores(Map<String, Value>);

impl Scores {
    /// A score by its name, such as `accuracy`.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.as_f64()
    }

    pub(crate) fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.to_owned(), json!(value));
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.0.shift_remove(name);
        self
    }

    /// Adds the means of the types' scores under this `weight`, as `NAME_precision`, `NAME_recall` and `NAME_f1`.
    pub(crate) fn with_average(
        self,
        name: &str,
        types: &[Counts],
        weight: fn(&Counts) -> usize,
    ) -> Self {
        let total = types.iter().map(weight).sum::<usize>().max(1) as f64;
        let mean = |score: fn(Counts) -> f64| {
            types.iter().fold(0.0, |sum, counts| sum + weight(counts) as f64 * score(*counts))
                / total
        };
        self.with(&format!("{name}_precision"), mean(Counts::precision))
            .with(&format!("{name}_recall"), mean(Counts::recall))
            .with(&format!("{name}_f1"), mean(Counts::f1))
    }
}

/// A file's scores, with what went wrong in it.
#[derive(Clone, Debug)]
pub(crate) struct Assessment {
    pub scores: Scores,
    pub review: Review,
}

impl Assessment {
    /// What the trainer needs: the score that is `deciding`, then the other fractional ones. Anything that was tuned
    /// is in `head_config`, which is otherwise null.
    pub fn evaluation(self, deciding: &str, head_config: Value) -> Evaluation {
        let Self { scores, review } = self;
        let others = (scores.0.iter())
            .filter(|(name, value)| value.is_f64() && !UNLOGGED.contains(&name.as_str()))
            .filter_map(|(name, value)| Some((name, value.as_f64()?)));
        let first = Evaluation::new(deciding, scores.get(deciding).unwrap_or(f64::NAN));
        others
            .fold(first, |evaluation, (name, score)| evaluation.with(name, score))
            .detailed(json!(scores), head_config)
            .reviewed(review)
    }

    /// The content of `metrics.json` and `report.html`, for the data called `name`.
    pub fn files(&self, name: &str) -> Scored {
        let scores = json!(self.scores);
        Scored {
            metrics: format!("{scores:#}"),
            report: Page::of_predictions(name, &scores, &self.review).to_html(),
        }
    }
}

/// How often something was predicted, was true, and was both.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub predicted: usize,
    pub gold: usize,
    pub correct: usize,
}

impl Counts {
    /// The counts of all the `types` together, from which micro averages follow.
    pub fn total(types: &[Self]) -> Self {
        let sum = |count: fn(&Self) -> usize| types.iter().map(count).sum();
        Self {
            predicted: sum(|it| it.predicted),
            gold: sum(|it| it.gold),
            correct: sum(|it| it.correct),
        }
    }

    pub fn precision(self) -> f64 {
        percent(self.correct, self.predicted)
    }

    pub fn recall(self) -> f64 {
        percent(self.correct, self.gold)
    }

    pub fn f1(self) -> f64 {
        percent(2 * self.correct, self.predicted + self.gold)
    }

    pub fn scores(self) -> Scores {
        Scores::default()
            .with("precision", self.precision())
            .with("recall", self.recall())
            .with("f1", self.f1())
            .with("support", self.gold)
    }
}

/// The labels that are true of something, and were predicted for nothing.
pub(crate) fn never_predicted<'a>(
    counts: impl IntoIterator<Item = (&'a String, &'a Counts)>,
) -> Vec<String> {
    let missed = counts.into_iter().filter(|(_, counts)| counts.gold > 0 && counts.predicted == 0);
    missed.map(|(label, _)| label.clone()).collect()
}

pub(crate) fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// The counts of each class.
#[derive(Debug)]
pub(crate) struct ClassCounts(pub Vec<Counts>);

impl ClassCounts {
    pub fn new(classes: usize) -> Self {
        Self(vec![Counts::default(); classes])
    }

    pub fn add(&mut self, predicted: usize, gold: usize) {
        self.0[predicted].predicted += 1;
        self.0[gold].gold += 1;
        self.0[gold].correct += usize::from(predicted == gold);
    }

    /// The scores, if anything was counted. `macro_f1` is over the labels that were predicted or true.
    pub fn scores(&self, labels: &[String], positive: Option<usize>) -> Option<Scores> {
        let Self(counts) = self;
        let total =
            Some(counts.iter().map(|counts| counts.gold).sum()).filter(|&total| total > 0)?;
        let occurring = Vec::from_iter(
            labels.iter().zip(counts).filter(|(_, counts)| counts.predicted + counts.gold > 0),
        );
        let f1_sum = occurring.iter().map(|(_, counts)| counts.f1()).sum::<f64>();
        let mut scores = Scores::default()
            .with("accuracy", percent(counts.iter().map(|counts| counts.correct).sum(), total))
            .with("macro_f1", f1_sum / occurring.len() as f64);
        if let Some(positive) = positive {
            scores = scores.with("f1", counts[positive].f1());
        }
        let by_label = Map::from_iter(
            occurring.into_iter().map(|(label, counts)| (label.clone(), json!(counts.scores()))),
        );
        Some(scores.with("total", total).with("labels", by_label))
    }
}

pub(crate) fn of_numbers(predicted: &[f64], gold: &[f64]) -> Scores {
    let squares: f64 =
        predicted.iter().zip(gold).map(|(predicted, gold)| (predicted - gold).powi(2)).sum();
    Scores::default()
        .with("pearson", correlation(predicted, gold))
        .with("spearman", correlation(&ranks(predicted), &ranks(gold)))
        .with("mse", squares / gold.len() as f64)
        .with("total", gold.len())
}

/// The area under the ROC curve: the chance that a positive outscores a negative, or 50 if either is lacking.
pub(crate) fn area_under_curve(scores: &[f64], is_positive: &[bool]) -> f64 {
    let positives = is_positive.iter().filter(|&&positive| positive).count() as f64;
    let pairs = positives * (scores.len() as f64 - positives);
    let rank_sum: f64 = ranks(scores)
        .iter()
        .zip(is_positive)
        .filter(|&(_, &positive)| positive)
        .map(|(rank, _)| rank)
        .sum();
    if pairs > 0.0 {
        100.0 * (rank_sum - positives * (positives - 1.0) / 2.0) / pairs
    } else {
        50.0
    }
}

/// Pearson's correlation, or 0 if either side is constant.
fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let [a, b] = [a, b].map(|values| {
        // Taking off the first value keeps a constant exactly 0.
        let mean = values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64;
        Vec::from_iter(values.iter().map(|value| value - values[0] - mean))
    });
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let spread = (dot(&a, &a) * dot(&b, &b)).sqrt();
    if spread > 0.0 { 100.0 * dot(&a, &b) / spread } else { 0.0 }
}

/// Each value's rank from 0. Equal values share the mean of theirs.
pub(crate) fn ranks(values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut ranks, mut below) = (vec![0.0; values.len()], 0);
    for equals in order.chunk_by(|&a, &b| values[a] == values[b]) {
        equals
            .iter()
            .for_each(|&index| ranks[index] = below as f64 + (equals.len() - 1) as f64 / 2.0);
        below += equals.len();
    }
    ranks
}

#[cfg(test)]
pub(crate) mod tests {
    use serde::de::DeserializeOwned;

    use super::*;

    /// A part of what `scripts/record_task_metrics.py` recorded.
    pub fn recorded<T: DeserializeOwned>(name: &str) -> T {
        let text = std::fs::read(diptych_proptests::repository_path("fixtures/tasks/metrics.json"))
            .unwrap();
        serde_json::from_value(serde_json::from_slice::<Value>(&text).unwrap()[name].take())
            .unwrap()
    }

    pub fn assert_agree(scores: &Scores, expected: &Map<String, Value>) {
        for (name, expected) in expected {
            assert!(
                (scores.get(name).unwrap() - expected.as_f64().unwrap()).abs() < 1e-9,
                "{name}: {scores:?}"
            );
        }
    }

    type Cases<T> = Vec<(Vec<T>, Vec<T>, Map<String, Value>)>;

    #[test]
    fn scores_are_those_of_scikit_learn_and_scipy() {
        let labels = Vec::from_iter((0..5).map(|label| label.to_string()));
        for (predicted, gold, expected) in recorded::<Cases<usize>>("classes") {
            let mut counts = ClassCounts::new(labels.len());
            predicted
                .into_iter()
                .zip(gold)
                .for_each(|(predicted, gold)| counts.add(predicted, gold));
            assert_agree(&counts.scores(&labels, Some(1)).unwrap(), &expected);
        }
        for (predicted, gold, expected) in recorded::<Cases<f64>>("numbers") {
            let area =
                area_under_curve(&predicted, &Vec::from_iter(gold.iter().map(|&gold| gold > 2.0)));
            assert_agree(&of_numbers(&predicted, &gold).with("auc", area), &expected);
        }
    }
}
