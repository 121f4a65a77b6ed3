//! Training a sequence head.

use std::collections::BTreeMap;
use std::path::PathBuf;

use diptych_artifact::{SequenceHeadConfig, SequenceInput};
use diptych_data::LabelledText;
use diptych_encoder::Feature;
use diptych_rows::{Labels, RowBuilder, Text};
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{Examples, Prepared, Task, TaskContext, TaskError};
use serde_json::json;

use super::classifier::Classifier;
use super::data::{Labelled, Texts};
use super::head::{SequenceHead, is_pairwise};
use super::outputs::{Choices, OutputChoice};
use super::prediction::Meaning;
use super::targets::Target;
use crate::error::{Error, Result};
use crate::files::{Files, collect_chunks, file_setters};
use crate::labelled::training_data;
use crate::model::{CHUNK_RECORDS, warn};

/// The key of `data_report.json` that says whether classes stay as they are spelled.
const AS_SPELLED: &str = "labels_as_spelled";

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
                diptych_trainer::register_error_kind(Error::kind);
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
    let mut train = Texts::open(files.input(&files.train), &files.columns)?;
    let is_match = task == "match";
    train.check_pairs(is_match.then_some(true))?;
    let trained = context.trained_config::<SequenceHead>()?;
    let length =
        files.length(trained.as_ref().and_then(|config| config.max_seq_length), context)?;

    let trained = trained
        .filter(|config| !context.wants_new_head() && config.pairs != Some(!train.has_pairs()));
    let as_spelled = context.resumed_findings().is_none_or(|findings| findings[AS_SPELLED] == true);
    train.own_names.take_if(|_| !as_spelled);
    let trained_output = trained.as_ref().map(|config| &config.output);
    let (output, keeps) = OutputChoice { choices, is_match, trained: trained_output, as_spelled }
        .for_file(&mut train)?;
    let backbone = context.backbone();
    let input = match (trained, backbone.prediction_head) {
        (Some(config), _) if keeps => config.input,
        (_, Some(head)) => SequenceInput::PredictionHead { pooling: head.pooling },
        _ if backbone.features.contains(&Feature::PooledOutput) => SequenceInput::PooledOutput,
        _ => SequenceInput::FirstToken { activation: backbone.classifier_activation },
    };
    let pairs = Some(train.has_pairs());
    let data = training_data(&train.columns);
    let mut config = SequenceHeadConfig {
        pairs,
        max_seq_length: Some(length),
        data,
        ..SequenceHeadConfig::new(input, output)
    };
    let names = choices.labels.as_deref();
    let train = Labelled::read(train, &config, names, true)?;
    config.data.label_names = train.texts.names_of_numbers.clone();
    let labelled = |input, needs_labels| {
        let mut texts = Texts::open(input, &files.columns(needs_labels))?;
        texts.own_names.take_if(|_| !as_spelled);
        Labelled::read(texts, &config, names, needs_labels)
    };
    let dev = files.open(&files.dev, |input| labelled(input, true))?;
    let test = files.open(&files.test, |input| labelled(input, false))?;

    let (meaning, is_pairwise) = (Meaning::of(&config.output), is_pairwise(&config));
    let (examples, mut findings) = examples(&train, &meaning.labels, length, context)?;
    findings[AS_SPELLED] = as_spelled.into();
    let digest = |file: &Labelled| file.texts.content_digest();
    let digests = (digest(&train), dev.as_ref().map(digest));
    let description = files.describe(task, digests, length, &json!(choices));
    let mut prepared = Prepared::new(config, examples, length)
        .keep_trained_head(keeps)
        .described(description, findings);
    if let Some(dev) = dev {
        let deciding = match dev.examples().next() {
            Some((_, Target::Score(_))) => "spearman",
            // A margin teaches an order, and no threshold.
            Some((_, Target::Class(_))) if is_pairwise => "auc",
            _ => "accuracy",
        };
        // The dev file's faults are told now, and not at each evaluation.
        let mut builder = RowBuilder::new(context.preprocessor(), length, Some(&dev.texts.name));
        builder.truncated_rows(&Vec::from_iter(dev.texts.records.iter().map(Text::from)))?;
        warn(&builder.report);
        prepared = prepared.dev(move |model, on_progress| {
            let scores = Classifier::new(model, None)?.predict(&dev, None, on_progress)?;
            Ok(scores.expect("a dev file is labelled").evaluation(deciding))
        });
    }
    if let Some(test) = test {
        prepared = prepared.test(move |model, dir, on_progress| {
            Ok(Classifier::new(model, None)?.predict(&test, Some(dir), on_progress).map(drop)?)
        });
    }
    Ok(prepared)
}

/// The file's examples, and what `data_report.json` says of them.
fn examples(
    train: &Labelled,
    labels: &Labels,
    length: usize,
    context: &TaskContext<'_>,
) -> Result<(Examples, serde_json::Value)> {
    let (file, records) = (&train.texts.name, Vec::from_iter(train.examples()));
    let mut counts = BTreeMap::new();
    for (_, target) in &records {
        if let &Target::Class(class) = target {
            *counts.entry(&labels.names[class]).or_insert(0) += 1;
        }
    }
    // A mistyped label is a class of its own, which shows in its count.
    match counts.iter().min_by_key(|&(_, count)| count) {
        Some((name, _)) if counts.len() == 1 => log::warn!(
            "{file}, line {}: every record from here on has the label {name:?}, so the model can learn no other. This may be a test file with placeholders, or the start of a sorted one",
            records[0].0.line
        ),
        Some((name, count)) => log::info!(
            "{file}: of {} labels, the rarest is {name:?}, in {count} of {} records",
            counts.len(),
            records.len()
        ),
        None => {}
    }
    let mut builder = RowBuilder::new(context.preprocessor(), length, Some(file));
    let read = |chunk: &[(&LabelledText, Target)]| -> Result<Vec<Example>> {
        let ordered = chunk.iter().filter(|(_, target)| *target == Target::Order);
        let worse = ordered
            .map(|&(record, _)| Text { text_b: record.text_b_neg.as_deref(), ..record.into() });
        let texts = chunk.iter().map(|&(record, _)| Text::from(record)).chain(worse);
        let mut rows = builder.truncated_rows(&Vec::from_iter(texts))?;
        let mut worse_rows = rows.split_off(chunk.len()).into_iter();
        let examples = rows.into_iter().zip(chunk).map(|(row, &(_, target))| {
            let labels = match target {
                Target::Class(class) => vec![Label::Index(class as i32)],
                Target::Score(score) => vec![Label::Score(score)],
                Target::Order | Target::Hidden | Target::Unlabelled => Vec::new(),
            };
            let example = Example::new(row.word_ids, row.type_ids, labels);
            match worse_rows.next() {
                Some(worse) => example.with_second(worse.word_ids, worse.type_ids),
                None => example,
            }
        });
        Ok(examples.collect())
    };
    let examples = collect_chunks(records.chunks(CHUNK_RECORDS).map(read), context)?;
    warn(&builder.report);
    let rows_cut = builder.report.rows_cut();
    Ok((examples, json!({"records": records.len(), "rows_cut": rows_cut, "labels": counts})))
}
