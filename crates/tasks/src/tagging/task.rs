//! Training a token head.

use std::path::PathBuf;

use diptych_artifact::{CrfConfig, TokenHeadConfig};
use diptych_data::{TaggedText, parse_number};
use diptych_trainer::step::Example;
use diptych_trainer::{Examples, Prepared, Task, TaskContext, TaskError};
use serde_json::json;

use super::data::Tagged;
use super::spacing::splits_chinese;
use super::{Tagger, TokenHead, tagged_rows};
use crate::error::{Error, Result};
use crate::files::{CHUNK_RECORDS, Files, TRAINING_LENGTH, Tally, collect_chunks, file_setters};
use crate::labels::{Labels, are_alike};
use crate::options::row_length;

/// A tag for each word. Its score is the F1 of whole entities.
#[derive(Clone, Debug)]
#[must_use]
pub struct TagTask {
    files: Files,
    labels: Option<Vec<String>>,
    crf: Option<bool>,
    crf_rate_factor: Option<f64>,
}

impl TagTask {
    /// Trains on the words and tags in this file.
    pub fn new(train: impl Into<PathBuf>) -> Self {
        Self { files: Files::new(train.into()), labels: None, crf: None, crf_rate_factor: None }
    }

    file_setters!();

    /// The tags, in order, in place of those in the training file. A file may give their indices.
    pub fn labels(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { labels: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Whether a CRF scores whole sequences of tags: as the model's own head does, or else no.
    pub fn crf(self, crf: bool) -> Self {
        Self { crf: Some(crf), ..self }
    }

    /// What the learning rate is multiplied by for the CRF's transitions: 1.
    pub fn crf_rate_factor(self, factor: f64) -> Self {
        Self { crf_rate_factor: Some(factor), ..self }
    }

    /// The head for this file, and whether the one that was `trained` can go on to that.
    fn config(&self, train: &Tagged, context: &TaskContext<'_>) -> Result<(TokenHeadConfig, bool)> {
        let trained = context.trained_config::<TokenHead>()?;
        let usual =
            trained.as_ref().and_then(|config| config.max_seq_length).or(Some(TRAINING_LENGTH));
        let length = row_length(
            self.files.max_seq_length,
            usual,
            context.preprocessor(),
            context.backbone(),
        )?;
        let trained = trained.filter(|_| !context.wants_new_head());

        let found = Labels::found(
            train
                .records
                .iter()
                .flat_map(|record| record.tags.iter().flatten())
                .map(|(tag, _)| tag.as_str()),
        );
        let labels = match (&self.labels, &trained) {
            (Some(names), _) => Labels::chosen(names)?.names,
            (None, Some(trained)) if Labels::new(trained.labels.clone()).covers(&found) => {
                trained.labels.clone()
            }
            (None, _) if found.names.first().is_some_and(|name| parse_number(name).is_some()) => {
                let remedy =
                    "name them in the order of their numbers, with --labels or --label-map";
                return Err(Error::file(
                    &train.name,
                    "the tags are numbers, which do not say where an entity begins",
                    remedy,
                ));
            }
            (None, _) => found.names,
        };
        let trained = trained.filter(|trained| are_alike(&trained.labels, &labels));
        let had_crf = trained.map(|trained| trained.crf.is_some());
        let (has_crf, factor) = (self.crf.or(had_crf).unwrap_or(false), self.crf_rate_factor);
        let is_valid = factor.is_none_or(|factor| has_crf && factor > 0.0 && factor.is_finite());
        Error::unless(
            is_valid,
            "crf_rate_factor",
            factor.unwrap_or(1.0),
            "a number above 0, with crf on",
        )?;
        let crf = has_crf.then_some(CrfConfig { rate_factor: factor.unwrap_or(1.0) });
        Ok((
            TokenHeadConfig {
                labels,
                crf,
                splits_chinese: splits_chinese(&train.records),
                max_seq_length: Some(length),
            },
            had_crf == Some(has_crf),
        ))
    }

    fn prepared(&self, context: &TaskContext<'_>) -> Result<Prepared<TokenHead>> {
        let open =
            |file: &PathBuf| Tagged::open_tagged(self.files.input(file), &self.files.columns);
        let mut train = open(&self.files.train)?;
        let (config, keeps) = self.config(&train, context)?;
        let (labels, length) =
            (Labels::new(config.labels.clone()), config.max_seq_length.unwrap_or_default());
        let gold = train.gold_tags(&labels)?;
        let dev = self.files.dev.as_ref().map(open).transpose()?;
        let dev = dev.map(|mut dev| dev.gold_tags(&labels).map(|gold| (dev, gold))).transpose()?;
        let test = self.files.test.as_ref().map(open).transpose()?;
        let test = test
            .map(|mut test| test.gold_tags_if_any(&labels).map(|gold| (test, gold)))
            .transpose()?;

        let (examples, untagged) = examples(&train, &gold, &config, context)?;
        let digest = |data: &Tagged| {
            data.digest(|record| {
                json!([
                    record.text,
                    Vec::from_iter(record.tags.iter().flatten().map(|(tag, _)| tag))
                ])
            })
        };
        let settings = json!({"labels": self.labels, "crf": config.crf.is_some(), "crf_rate_factor": self.crf_rate_factor});
        let description = self.files.describe(
            "tag",
            (digest(&train), dev.as_ref().map(|(dev, _)| digest(dev))),
            length,
            &settings,
        );
        let findings = json!({
            "records": train.records.len(),
            "words": gold.iter().map(Vec::len).sum::<usize>(),
            "words_without_tokens": untagged,
            "windows": examples.len(),
            "labels": config.labels,
        });
        let mut prepared = Prepared::new(config, examples, length)
            .keep_trained_head(keeps)
            .described(description, findings);
        if let Some((dev, gold)) = dev {
            prepared = prepared.dev(move |model, on_progress| {
                let scores =
                    Tagger::new(model, None)?.predict(&dev, Some(&gold), None, on_progress)?;
                Ok(scores.expect("a dev file has tags").evaluation("f1"))
            });
        }
        if let Some((test, gold)) = test {
            prepared = prepared.test(move |model, dir, on_progress| {
                Ok(Tagger::new(model, None)?
                    .predict(&test, gold.as_deref(), Some(dir), on_progress)
                    .map(drop)?)
            });
        }
        Ok(prepared)
    }
}

impl Task for TagTask {
    type Head = TokenHead;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<TokenHead>, TaskError> {
        Ok(self.prepared(context)?)
    }
}

/// An example for each window, so that nothing is cut, and the number of words that have no token.
fn examples(
    train: &Tagged,
    gold: &[Vec<usize>],
    config: &TokenHeadConfig,
    context: &TaskContext<'_>,
) -> Result<(Examples, usize)> {
    let (preprocessor, length) =
        (context.preprocessor(), config.max_seq_length.unwrap_or_default());
    let layout = preprocessor.row_layout()?;
    let (mut tally, mut untagged) = (Tally::default(), 0);
    let read = |(records, gold): (&[TaggedText], &[Vec<usize>])| {
        let tokenized =
            preprocessor.tokenize(&Vec::from_iter(records.iter().map(|record| &record.text)))?;
        let mut examples = Vec::new();
        for ((record, tokens), gold) in records.iter().zip(&tokenized).zip(gold) {
            tally.add(preprocessor, tokens.ids(), false);
            let (rows, without_tokens) = tagged_rows(layout, length, record, tokens, gold);
            untagged += without_tokens;
            for (row, tags) in rows {
                examples.push(Example::new(
                    row.word_ids,
                    row.type_ids,
                    TokenHead::labels_for(config, tags),
                ));
            }
        }
        Ok(examples)
    };
    let examples = collect_chunks(
        train.records.chunks(CHUNK_RECORDS).zip(gold.chunks(CHUNK_RECORDS)).map(read),
        context,
    )?;
    tally.report(&train.name, length);
    if untagged > 0 {
        log::warn!("{}: {untagged} words have no token, and so are not trained on", train.name);
    }
    Ok((examples, untagged))
}
