//! Training a sequence head.

use std::collections::BTreeMap;
use std::path::PathBuf;

use diptych_artifact::{SequenceHeadConfig, SequenceInput, SequenceOutput};
use diptych_data::{LabelledText, parse_number};
use diptych_encoder::Feature;
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{Examples, Prepared, Task, TaskContext, TaskError};
use serde::Serialize;
use serde_json::json;

use super::data::{self, Labelled, Texts};
use super::prediction::Meaning;
use super::{Classifier, SequenceHead};
use crate::error::{Error, Result};
use crate::files::{CHUNK_RECORDS, Files, TRAINING_LENGTH, Tally, collect_chunks, file_setters};
use crate::labels::{Labels, are_alike};
use crate::options::row_length;

const DEFAULT_MARGIN: f64 = 0.5;

/// What the user chose, under the names of a job file.
#[derive(Clone, Debug, Default, Serialize)]
struct Choices {
    labels: Option<Vec<String>>,
    positive_label: Option<String>,
    regression: Option<bool>,
    margin: Option<f64>,
}

macro_rules! sequence_task {
    ($(#[$doc:meta])* $task:ident, $name:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $task {
            files: Files,
            choices: Choices,
        }

        impl $task {
            /// Trains on the records in this file.
            pub fn new(train: impl Into<PathBuf>) -> Self {
                Self { files: Files::new(train.into()), choices: Choices::default() }
            }

            file_setters!();

            /// The labels, in order, in place of those in the training file. A file may give their indices.
            pub fn labels(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
                self.choices.labels = Some(names.into_iter().map(Into::into).collect());
                self
            }

            /// Of two labels, the one that means yes, where their names do not tell.
            pub fn positive_label(mut self, name: impl Into<String>) -> Self {
                self.choices.positive_label = Some(name.into());
                self
            }

            /// Whether labels are scores to predict: yes if all are numbers and any has a fraction.
            pub fn regression(mut self, regression: bool) -> Self {
                self.choices.regression = Some(regression);
                self
            }
        }

        impl Task for $task {
            type Head = SequenceHead;

            fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<SequenceHead>, TaskError> {
                Ok(prepare($name, &self.files, &self.choices, context)?)
            }
        }
    };
}

sequence_task! {
    /// A label or a score for a text or a pair. Its score is the accuracy, or Spearman's correlation.
    ClassifyTask, "classify"
}

sequence_task! {
    /// How well two texts go together, from labelled pairs, or from a better and a worse second text.
    MatchTask, "match"
}

impl MatchTask {
    /// How far the probability of `text_b` should exceed that of `text_b_neg`: 0.5.
    pub fn margin(mut self, margin: f64) -> Self {
        self.choices.margin = Some(margin);
        self
    }
}

fn prepare(
    task: &str,
    files: &Files,
    choices: &Choices,
    context: &TaskContext<'_>,
) -> Result<Prepared<SequenceHead>> {
    let read = |file: &PathBuf| Texts::open(files.input(file), &files.columns);
    let (is_match, mut train) = (task == "match", read(&files.train)?);
    train.check_pairs(is_match.then_some(true))?;
    let trained = context.trained_config::<SequenceHead>()?;
    let remembered = trained.as_ref().and_then(|config| config.max_seq_length);
    let usual = remembered.or(Some(TRAINING_LENGTH));
    let length =
        row_length(files.max_seq_length, usual, context.preprocessor(), context.backbone())?;

    let trained = trained
        .filter(|config| !context.wants_new_head() && config.pairs != Some(!train.has_pairs()));
    let (output, keeps) = choose_output(
        &mut train,
        choices,
        is_match,
        trained.as_ref().map(|config| &config.output),
    )?;
    let input = match trained {
        Some(config) if keeps => config.input,
        _ if context.backbone().features.contains(&Feature::PooledOutput) => {
            SequenceInput::PooledOutput
        }
        _ => SequenceInput::FirstToken { activation: context.backbone().classifier_activation },
    };
    let config = SequenceHeadConfig {
        input,
        output,
        pairs: Some(train.has_pairs()),
        max_seq_length: Some(length),
    };
    let meaning = Meaning::of(&config.output);
    let open = |file: &Option<PathBuf>, must_score| {
        file.as_ref().map(|file| Labelled::new(read(file)?, &config, must_score)).transpose()
    };
    let (dev, test) = (open(&files.dev, true)?, open(&files.test, false)?);

    let is_pairwise = matches!(config.output, SequenceOutput::Relevance { margin: Some(_), .. });
    let (examples, findings) =
        examples(&mut train, (!is_pairwise).then_some(&meaning), length, context)?;
    let digests = (train.content_digest(), dev.as_ref().map(|dev| dev.texts.content_digest()));
    let description = files.describe(task, digests, length, &json!(choices));
    let mut prepared = Prepared::new(config, examples, length)
        .keep_trained_head(keeps)
        .described(description, findings);
    if let Some(dev) = dev {
        // A margin teaches an order, and no threshold.
        let deciding = match dev.gold {
            Some(_) if meaning.is_score() => "spearman",
            Some(_) if is_pairwise => "auc",
            _ => "accuracy",
        };
        let mut tally = Tally::default();
        data::rows(
            context.preprocessor(),
            &Vec::from_iter(dev.texts.records.iter().map(data::item)),
            length,
            &mut tally,
        )?;
        tally.report(&dev.texts.name, length);
        prepared = prepared.dev(move |model, on_progress| {
            let (_, scores, _) = Classifier::new(model, None)?.predict(&dev, on_progress)?;
            Ok(scores.expect("a dev file is labelled").evaluation(deciding))
        });
    }
    if let Some(test) = test {
        prepared = prepared.test(move |model, dir, on_progress| {
            Ok(Classifier::new(model, None)?.write(&test, dir, on_progress).map(drop)?)
        });
    }
    Ok(prepared)
}

/// What the head should give for this file, and whether a head that gave `trained` can go on to that.
fn choose_output(
    train: &mut Texts,
    choices: &Choices,
    is_match: bool,
    trained: Option<&SequenceOutput>,
) -> Result<(SequenceOutput, bool)> {
    let has_one_logit =
        matches!(trained, Some(SequenceOutput::Score | SequenceOutput::Relevance { .. }));
    let unset = |name, is_set: bool, reason| {
        Error::unless(!is_set, name, "set", format!("nothing, since {reason}"))
    };
    let names_labels = choices.labels.is_some() || choices.positive_label.is_some();
    if is_match && train.has_negatives() {
        unset(
            "a label option",
            names_labels || choices.regression.is_some(),
            "the file has `text_b_neg`",
        )?;
        let margin = choices.margin.unwrap_or(DEFAULT_MARGIN);
        Error::unless(
            margin > 0.0 && margin < 1.0,
            "margin",
            margin,
            "above 0 and below 1, as probabilities are",
        )?;
        return Ok((
            SequenceOutput::Relevance {
                labels: ["0", "1"].map(String::from),
                margin: Some(margin),
            },
            has_one_logit,
        ));
    }
    unset("margin", choices.margin.is_some(), "the file has no `text_b_neg`")?;

    let spellings = train.spellings()?;
    let found = || Labels::found(spellings.iter().map(String::as_str));
    let is_regression = match choices.regression {
        Some(chosen) => chosen,
        None => !names_labels && are_scores(&spellings, &train.name)?,
    };
    if is_regression {
        unset("a label's name", names_labels, "labels are scores")?;
        log::info!("{}: the labels are scores, so this is a regression", train.name);
        return Ok((SequenceOutput::Score, matches!(trained, Some(SequenceOutput::Score))));
    }

    let known = trained.map(Meaning::of);
    let labels = match (&choices.labels, &known) {
        (Some(names), _) => Labels::chosen(names)?,
        (None, Some(known)) if known.labels.covers(&found()) => known.labels.clone(),
        (None, _) => found(),
    };
    if labels.names.len() < 2 {
        let problem = format!("every record has the label {:?}", labels.names[0]);
        return Err(Error::file(&train.name, problem, "give records of at least two labels"));
    }
    if choices.labels.is_none() && ["-1", "0"].iter().all(|name| labels.find(name).is_some()) {
        log::warn!(
            "{}: -1 is taken as a class; if it marks records with no label, leave it out of --labels and add --skip-invalid",
            train.name
        );
    }
    let same = known.filter(|known| are_alike(&known.labels.names, &labels.names));
    let positive = match &choices.positive_label {
        Some(name) => {
            let index = labels.find(name).filter(|_| labels.names.len() == 2);
            Error::unless(index.is_some(), "positive_label", name, "one of exactly two labels")?;
            index
        }
        None => same.as_ref().and_then(|known| known.positive).or(labels.positive()),
    };
    Ok(match positive {
        // A cross-encoder goes on with its one logit.
        Some(yes) if is_match && has_one_logit => (
            SequenceOutput::Relevance {
                labels: [1 - yes, yes].map(|index| labels.names[index].clone()),
                margin: None,
            },
            true,
        ),
        _ => (
            SequenceOutput::Classes { labels: labels.names, positive },
            same.is_some() && !has_one_logit,
        ),
    })
}

/// Whether any label has a fraction. Most must be numbers, so that a stray `n/a` is named, and is not made a class.
fn are_scores(spellings: &[String], file: &str) -> Result<bool> {
    let numbers = Vec::from_iter(
        spellings.iter().filter_map(|spelling| Some((spelling, parse_number(spelling)?))),
    );
    let fractions = Vec::from_iter(numbers.iter().filter(|(_, number)| number.fract() != 0.0));
    let Some((first, _)) = fractions.first().filter(|_| 2 * numbers.len() > spellings.len()) else {
        return Ok(false);
    };
    if 3 * fractions.len() < numbers.len()
        && fractions.iter().all(|(spelling, _)| spelling.contains(','))
    {
        let problem =
            format!("among whole numbers, the label `{first}` may be a score or two classes");
        return Err(Error::file(
            file,
            problem,
            "add --regression for scores, or give each record one class",
        ));
    }
    Ok(true)
}

/// The file's examples, and what `data_report.json` says of them. With no `meaning` they are pairwise.
fn examples(
    train: &mut Texts,
    meaning: Option<&Meaning>,
    length: usize,
    context: &TaskContext<'_>,
) -> Result<(Examples, serde_json::Value)> {
    let gold = meaning.map(|meaning| train.gold(meaning)).transpose()?.unwrap_or_default();
    let mut counts = BTreeMap::new();
    for label in &gold {
        if let (Label::Index(class), Some(meaning)) = (label, meaning) {
            *counts.entry(&meaning.labels.names[*class as usize]).or_insert(0) += 1;
        }
    }
    // A mistyped label is a class of its own, which shows in its count.
    if let Some((name, count)) = counts.iter().min_by_key(|&(_, count)| count) {
        let (file, labels) = (&train.name, counts.len());
        log::info!(
            "{file}: of {labels} labels, the rarest is {name:?}, in {count} of {} records",
            gold.len()
        );
    }
    let (mut gold, mut tally) = (gold.iter().cloned(), Tally::default());
    let mut read = |records: &[LabelledText]| -> Result<Vec<Example>> {
        let worse = records.iter().filter(|_| meaning.is_none()).map(data::worse_item);
        let items = Vec::from_iter(records.iter().map(data::item).chain(worse));
        let mut rows = data::rows(context.preprocessor(), &items, length, &mut tally)?;
        let mut worse = rows.split_off(records.len()).into_iter();
        Ok(Vec::from_iter(rows.into_iter().map(|row| {
            let example =
                Example::new(row.word_ids, row.type_ids, gold.next().into_iter().collect());
            worse
                .next()
                .into_iter()
                .fold(example, |example, row| example.with_second(row.word_ids, row.type_ids))
        })))
    };
    let examples = collect_chunks(train.records.chunks(CHUNK_RECORDS).map(&mut read), context)?;
    tally.report(&train.name, length);
    Ok((examples, json!({"records": train.records.len(), "rows_cut": tally.cut, "labels": counts})))
}
