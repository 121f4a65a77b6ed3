//! Scores the classes, label lists or numbers in a file of predictions, which any program may have written.

use std::sync::Arc;

use diptych_artifact::{SequenceHeadConfig, SequenceInput, SequenceOutput};
use diptych_data::{Columns, Input, parse_number};
use diptych_rows::Labels;
use serde_json::Value;

use super::classifier::item;
use super::data::{Labelled, Texts};
use super::multi_label::labels_of;
use super::prediction::{Classification, Meaning};
use super::scorer::{ClassScorer, mistake};
use crate::error::{Error, Result};
use crate::metrics::Assessment;
use crate::model::argmax;
use crate::reported::{Reported, spelling};

/// The logit that stands for a label that is only known to have been predicted. Its opposite stands for the others.
const CERTAIN: f32 = 20.0;

/// Scores the `predictions` for the records of `input`, whose numbered labels may have these `names`.
pub(crate) fn score_reported_labels(
    input: Input,
    columns: &Columns,
    names: Option<&[String]>,
    predictions: &Reported,
) -> Result<Assessment> {
    let first = predictions.first();
    let listed = first
        .get("probabilities")
        .and_then(Value::as_object)
        .map(|it| Vec::from_iter(it.keys().cloned()));
    let is_multi_label = first.contains_key("labels");
    let columns = match is_multi_label {
        true => columns.clone().multi_label(listed.as_deref().or(names).unwrap_or_default()),
        false => columns.clone(),
    };
    let texts = Texts::open(input, &columns)?;
    let key = if is_multi_label { "labels" } else { "label" };
    let spellings = |line: &serde_json::Map<_, _>| match line.get(key) {
        Some(Value::Array(labels)) if is_multi_label => {
            labels.iter().map(spelling).collect::<Option<Vec<_>>>()
        }
        label => Some(vec![spelling(label?).filter(|_| !is_multi_label)?]),
    };
    let predicted = Vec::from_iter(predictions.all().filter_map(spellings).flatten());
    let gold = || texts.records.iter().filter_map(|record| record.label.as_deref());
    let all = || predicted.iter().map(String::as_str).chain(gold());
    let has_fraction = |label: &str| parse_number(label).is_some_and(|it| it.fract() != 0.0);
    let is_score = !is_multi_label
        && listed.is_none()
        && names.is_none()
        && (first.contains_key("logits") || all().any(has_fraction))
        && predicted.iter().all(|label| parse_number(label).is_some());
    let is_guessed = listed.is_none() && names.is_none() && !is_score;
    let labels = match listed.or(names.map(<[_]>::to_vec)).or(texts.own_names.clone()) {
        Some(labels) => labels,
        None if is_multi_label => {
            let own = labels_of(&texts, None)?.names;
            Labels::found(own.iter().chain(&predicted).map(String::as_str)).names
        }
        None => Labels::found(all()).names,
    };
    if is_guessed && texts.own_names.is_none() {
        let own = if is_multi_label { labels_of(&texts, None)? } else { Labels::found(gold()) };
        if let Some(label) = predicted.iter().find(|label| own.find(label).is_none()) {
            log::warn!(
                "{} predicts {label:?}, which no record of {} has; if it stands for another label, list the names in the \
                 order of their numbers with --labels",
                predictions.name(),
                texts.name
            );
        }
    }
    let output = match (is_multi_label, is_score) {
        (true, _) => SequenceOutput::MultiLabel { labels, thresholds: Vec::new() },
        (_, true) => SequenceOutput::Score,
        _ => {
            let is_scored = |label: &String| {
                Some(&first.get("probabilities")?[label])
                    .filter(|&it| Some(it) == first.get("score"))
            };
            let positive = labels
                .iter()
                .rposition(|label| is_scored(label).is_some())
                .filter(|_| labels.len() == 2);
            SequenceOutput::Classes { labels, positive }
        }
    };
    let config = SequenceHeadConfig::new(SequenceInput::PooledOutput, output);
    let (gold, meaning) =
        (Labelled::read(texts, &config, names, true)?, Arc::new(Meaning::of(&config.output)));

    let (mut scorer, mut has_odds) = (ClassScorer::new(&config), true);
    let records = Vec::from_iter(
        gold.examples().map(|(record, _)| (record.index, record.id.as_deref(), record.line)),
    );
    for ((record, target), (line, fields)) in
        gold.examples().zip(predictions.aligned(&gold.texts.name, &records)?)
    {
        let refuse = |problem: String| {
            Error::record(
                predictions.name(),
                line,
                problem,
                "give each record a prediction of one kind",
            )
        };
        let spellings = spellings(fields)
            .ok_or_else(|| refuse(format!("there is no `{key}` like the first record's")))?;
        let logits = if is_score {
            vec![parse_number(&spellings[0]).unwrap_or_default() as f32]
        } else {
            let classes =
                spellings.iter().map(|label| meaning.labels.index(label, predictions.name(), line));
            let classes = classes.collect::<Result<Vec<_>, _>>()?;
            let count = meaning.labels.names.len();
            let own = fields
                .get("logits")
                .and_then(|it| serde_json::from_value::<Vec<f32>>(it.clone()).ok());
            let own = own.map(|own| if own.len() == 1 { vec![0.0, own[0]] } else { own });
            let own = own
                .filter(|own| !is_multi_label && own.len() == count && argmax(own) == classes[0]);
            has_odds &= own.is_some();
            own.unwrap_or_else(|| {
                (0..count)
                    .map(|it| if classes.contains(&it) { CERTAIN } else { -CERTAIN })
                    .collect()
            })
        };
        if logits.iter().any(|logit| !logit.is_finite()) {
            return Err(refuse("a number is too large".into()));
        } else if *target == super::targets::Target::Order {
            let remedy = "score the model itself, with --model, since only it can compare the two second texts";
            return Err(Error::record(
                &gold.texts.name,
                record.line,
                "the record has a negative, and no label",
                remedy,
            ));
        }
        let found = Classification::new(&meaning, &logits);
        scorer.push(target, &found, None);
        scorer.mistakes.extend(mistake(&item(record.clone(), target.clone()), &found, None));
    }
    let Assessment { scores, review } = scorer.finish().expect("every record is labelled");
    Ok(Assessment { scores: if has_odds { scores } else { scores.without("auc") }, review })
}
