//! Texts with any number of labels: which labels a file has, their scores, and their thresholds.

use diptych_rows::{LabelCounts, Labels};
use serde_json::{Map, json};

use super::data::Texts;
use super::prediction::USUAL_THRESHOLD;
use super::targets::as_flags;
use crate::error::{Error, Result};
use crate::metrics::{Counts, Scores, percent};

/// A threshold that is tuned on fewer records with its label would fit their noise.
const LEAST_TUNING_RECORDS: usize = 3;

/// The labels of a training file, where a trained head or a teacher has the `known` ones.
pub(super) fn labels_of(train: &Texts, known: Option<&Labels>) -> Result<Labels> {
    let lists = || train.records.iter().filter_map(|record| record.label_list.as_ref());
    let width = lists().next().and_then(as_flags).map(|flags| flags.len());
    let is_multi_hot =
        lists().all(|list| as_flags(list).is_some_and(|flags| Some(flags.len()) == width));
    let found = match (width.filter(|_| is_multi_hot), lists().next()) {
        (Some(width), _) => match known.filter(|known| known.names.len() == width) {
            Some(known) => known.clone(),
            None => Labels::new((0..width).map(|label| label.to_string()).collect()),
        },
        (None, Some(first))
            if !first.offered.is_empty() && lists().all(|list| list.offered == first.offered) =>
        {
            Labels::new(first.offered.clone())
        }
        _ => Labels::found(
            lists().flat_map(|list| list.chosen.iter().chain(&list.offered)).map(String::as_str),
        ),
    };
    let found = train.own_labels().unwrap_or(found);
    let labels = known.filter(|known| known.covers(&found)).cloned().unwrap_or(found);
    if labels.names.len() < 2 {
        let problem = format!("its records have {} different labels in all", labels.names.len());
        let remedy = "give each record a list of labels, or give each label a column of 1 and 0; --label-column and \
                      --labels choose them (`Columns::label` and `labels` in Rust)";
        return Err(Error::file(&train.name, problem, remedy));
    }
    Ok(labels)
}

/// Warns of the labels of a training file that were probably not meant.
pub(super) fn warn_of_doubts(train: &Texts) {
    let lists = || {
        train.records.iter().filter_map(|record| Some((record.label_list.as_ref()?, record.line)))
    };
    let named = lists().filter(|(list, _)| list.offered.is_empty() && as_flags(list).is_none());
    let named = named.flat_map(|(list, line)| list.chosen.iter().map(move |name| (&**name, line)));
    LabelCounts::new(named)
        .doubts_of_classes(&train.name)
        .iter()
        .for_each(|doubt| log::warn!("{doubt}"));
    for name in lists().next().iter().flat_map(|(first, _)| &first.offered) {
        let count = lists().filter(|(list, _)| list.chosen.contains(name)).count();
        if count == 0 || count == train.records.len() {
            let which = if count == 0 { "no" } else { "every" };
            log::warn!(
                "{}: {which} record has the label {name:?}; if that is no label, list those that are with --labels",
                train.name
            );
        }
    }
}

/// The counts behind scikit-learn's multi-label scores.
#[derive(Debug)]
pub(super) struct MultiLabelCounts {
    pub by_label: Vec<Counts>,
    records: usize,
    exact: usize,
    /// The sum of each record's own F1.
    f1_sum: f64,
}

impl MultiLabelCounts {
    pub fn new(labels: usize) -> Self {
        Self { by_label: vec![Counts::default(); labels], records: 0, exact: 0, f1_sum: 0.0 }
    }

    /// Takes one record's labels, each in order.
    pub fn add(&mut self, predicted: &[usize], gold: &[usize]) {
        let correct = Vec::from_iter(gold.iter().filter(|label| predicted.contains(label)));
        predicted.iter().for_each(|&label| self.by_label[label].predicted += 1);
        gold.iter().for_each(|&label| self.by_label[label].gold += 1);
        correct.iter().for_each(|&&label| self.by_label[label].correct += 1);
        self.records += 1;
        self.exact += usize::from(predicted == gold);
        self.f1_sum +=
            Counts { predicted: predicted.len(), gold: gold.len(), correct: correct.len() }.f1();
    }

    /// The scores, if anything was counted. A score that would divide by 0 is 0, and `macro` is over every label.
    pub fn scores(&self, labels: &[String]) -> Option<Scores> {
        let Self { by_label, records, exact, f1_sum } = self;
        let all = Counts::total(by_label);
        let wrong = all.predicted + all.gold - 2 * all.correct;
        let each = labels
            .iter()
            .zip(by_label)
            .map(|(label, counts)| (label.clone(), json!(counts.scores())));
        (*records > 0).then(|| {
            Scores::default()
                .with("micro_precision", all.precision())
                .with("micro_recall", all.recall())
                .with("micro_f1", all.f1())
                .with_average("macro", by_label, |_| 1)
                .with_average("weighted", by_label, |counts| counts.gold)
                .with("samples_f1", f1_sum / *records as f64)
                .with("accuracy", percent(*exact, *records))
                .with("hamming_loss", percent(wrong, records * labels.len()))
                .with("total", records)
                .with("labels", Map::from_iter(each))
        })
    }
}

/// The threshold that gives one label its best F1, given each record's probability of it and whether it has it. It is
/// half way between two records, so that another engine's rounding moves none across it.
pub(super) fn tuned_threshold(mut records: Vec<(f32, bool)>) -> f32 {
    let gold = records.iter().filter(|(_, has_label)| *has_label).count();
    let f1_of = |predicted: &[(f32, bool)]| {
        Counts {
            predicted: predicted.len(),
            gold,
            correct: predicted.iter().filter(|(_, it)| *it).count(),
        }
        .f1()
    };
    records.sort_by(|a, b| b.0.total_cmp(&a.0));
    let usual = f1_of(&records[..records.partition_point(|&(it, _)| it > USUAL_THRESHOLD)]);
    let (mut best, mut correct) = ((usual, USUAL_THRESHOLD), 0);
    for (index, &(probability, has_label)) in records.iter().enumerate() {
        correct += usize::from(has_label);
        let threshold = probability.midpoint(records.get(index + 1).map_or(0.0, |next| next.0));
        let f1 = Counts { predicted: index + 1, gold, correct }.f1();
        if gold >= LEAST_TUNING_RECORDS && threshold < probability && f1 > best.0 {
            best = (f1, threshold);
        }
    }
    best.1
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::metrics::tests::{assert_agree, recorded};

    #[test]
    fn scores_are_those_of_scikit_learn() {
        type Case = (Vec<Vec<usize>>, Vec<Vec<usize>>, Map<String, Value>);
        let labels = Vec::from_iter((0..6).map(|label| label.to_string()));
        for (predicted, gold, expected) in recorded::<Vec<Case>>("label_lists") {
            let mut counts = MultiLabelCounts::new(labels.len());
            predicted.iter().zip(&gold).for_each(|(predicted, gold)| counts.add(predicted, gold));
            assert_agree(&counts.scores(&labels).unwrap(), &expected);
        }
    }

    #[test]
    fn a_threshold_moves_only_for_a_gain_on_enough_records() {
        let rare = [(0.4, true), (0.375, true), (0.25, true), (0.125, false), (0.1, false)];
        assert_eq!(tuned_threshold(rare.into()), 0.1875);
        assert_eq!(tuned_threshold(rare[1..].into()), USUAL_THRESHOLD);
        assert_eq!(
            tuned_threshold(vec![(0.9, true), (0.8, true), (0.7, true), (0.1, false)]),
            USUAL_THRESHOLD
        );
        // Records of one probability cannot be told apart.
        assert_eq!(
            tuned_threshold(vec![(0.25, true), (0.25, true), (0.25, true), (0.25, false)]),
            0.125
        );
    }
}
