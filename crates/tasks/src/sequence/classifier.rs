//! Predicting with a sequence head.

use std::path::Path;
use std::sync::Arc;

use diptych_data::{Columns, Input};
use diptych_encoder::HeadedModel;
use diptych_rows::{RowBuilder, Text};
use diptych_trainer::OnProgress;

use super::data::{Gold, Labelled, Texts, texts_of};
use super::head::SequenceHead;
use super::prediction::{Classification, Meaning, Ranked};
use crate::error::{Error, Result};
use crate::metrics::{self, Scores};
use crate::model::{CHUNK_RECORDS, logits, row_length, warn};
use crate::options::HeadOptions;
use crate::output::PredictionFile;

impl HeadOptions {
    /// Loads a model that classifies, scores or ranks, from any handle.
    pub fn load_classifier(&self, handle: impl AsRef<Path>) -> Result<Classifier> {
        Classifier::new(self.load(handle.as_ref())?, self.max_seq_length)
    }
}

/// A model that gives a label or a score for a text or a pair, and so can rank candidates too.
///
/// A row that is too long is cut, and a warning says how many were.
#[derive(Debug)]
pub struct Classifier {
    model: HeadedModel<SequenceHead>,
    meaning: Arc<Meaning>,
    length: usize,
}

impl Classifier {
    /// Loads a model from any handle. [`HeadOptions`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self> {
        HeadOptions::new().load_classifier(handle)
    }

    pub(crate) fn new(model: HeadedModel<SequenceHead>, length: Option<usize>) -> Result<Self> {
        let config = &model.head().config;
        let length =
            row_length(length, config.max_seq_length, model.preprocessor(), model.backbone())?;
        Ok(Self { meaning: Arc::new(Meaning::of(&config.output)), model, length })
    }

    /// The names of the labels. A model that gives a score alone has none.
    pub fn labels(&self) -> &[String] {
        &self.meaning.labels.names
    }

    /// Classifies each text.
    pub fn classify(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Classification>> {
        self.run_strings(false, &Text::list(texts))
    }

    /// Classifies each pair.
    pub fn classify_pairs(
        &self,
        pairs: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Result<Vec<Classification>> {
        let pairs = pairs.iter().zip(1..);
        let pairs = pairs.map(|((a, b), line)| Text::new(a.as_ref(), Some(b.as_ref()), line));
        self.run_strings(true, &Vec::from_iter(pairs))
    }

    /// Orders `candidates` by how well each goes with `query`, the best first.
    pub fn rank(&self, query: &str, candidates: &[impl AsRef<str>]) -> Result<Vec<Ranked>> {
        if !self.meaning.is_score() && self.meaning.positive.is_none() {
            return Err(Error::Unsupported {
                request: "rank",
                reason: format!(
                    "it is not known which of its labels means a match: {}",
                    self.labels().join(", ")
                ),
                remedy: "train on two labels and name it with --positive-label (`positive_label` in Rust), or compare the probabilities yourself",
            });
        }
        let pairs = Vec::from_iter(candidates.iter().map(|candidate| (query, candidate)));
        let mut found = Vec::from_iter(self.classify_pairs(&pairs)?.into_iter().enumerate());
        found.sort_by(|(_, a), (_, b)| b.odds().total_cmp(&a.odds()));
        let ranked = |(index, found): (usize, Classification)| Ranked {
            index,
            score: found.score().unwrap_or_default(),
        };
        Ok(found.into_iter().map(ranked).collect())
    }

    /// Writes `predictions.jsonl` for a file, and `metrics.json` if it is labelled.
    /// `on_progress` takes the records that are done, and their total.
    pub fn predict_to_folder(
        &self,
        input: impl Into<Input>,
        columns: &Columns,
        dir: impl AsRef<Path>,
        mut on_progress: impl FnMut(usize, usize),
    ) -> Result<Option<Scores>> {
        let labelled =
            Labelled::new(Texts::open(input, columns)?, &self.model.head().config, false)?;
        self.predict(&labelled, Some(dir.as_ref()), &mut on_progress)
    }

    /// Scores the file if it is labelled, and writes the predictions if there is a `dir`.
    pub(super) fn predict(
        &self,
        Labelled { texts: Texts { name, records, .. }, gold }: &Labelled,
        dir: Option<&Path>,
        on_progress: OnProgress<'_>,
    ) -> Result<Option<Scores>> {
        let file = dir.map(|dir| PredictionFile::create(dir, name)).transpose()?;
        let mut builder = RowBuilder::new(self.model.preprocessor(), self.length, Some(name));
        let found =
            self.run(&texts_of(records, gold.as_ref()), &mut builder, &mut |done, total| {
                on_progress(done * records.len() / total, records.len())
            })?;
        let scores = gold.as_ref().map(|gold| self.score(&found, gold));
        if let Some(mut file) = file {
            warn(&builder);
            for (record, found) in records.iter().zip(found) {
                file.push(record.index, record.id.as_deref(), found.to_json())?;
            }
            file.finish(scores.as_ref())?;
        }
        Ok(scores)
    }

    fn score(&self, found: &[Classification], gold: &Gold) -> Scores {
        let odds = Vec::from_iter(found.iter().map(Classification::odds));
        match gold {
            Gold::Classes(classes) => {
                let predicted = found.iter().map(Classification::class);
                let pairs = Vec::from_iter(predicted.zip(classes.iter().copied()));
                let scores = metrics::of_classes(&pairs, self.labels(), self.meaning.positive);
                let Some(positive) = self.meaning.positive else { return scores };
                let is_positive = Vec::from_iter(classes.iter().map(|&class| class == positive));
                scores.with("auc", metrics::area_under_curve(&odds, &is_positive))
            }
            Gold::Scores(scores) => {
                metrics::of_numbers(&odds, &Vec::from_iter(scores.iter().copied().map(f64::from)))
            }
            Gold::Order => {
                let (better, worse) = odds.split_at(odds.len() / 2);
                let ordered = better.iter().zip(worse).filter(|(better, worse)| better > worse);
                let accuracy = metrics::percent(ordered.count(), better.len());
                Scores::default().with("accuracy", accuracy).with("total", better.len())
            }
        }
    }

    fn run_strings(&self, are_pairs: bool, texts: &[Text<'_>]) -> Result<Vec<Classification>> {
        if self.model.head().config.pairs == Some(!are_pairs) {
            let (request, other) = match are_pairs {
                true => ("take pairs", "single texts"),
                false => ("take single texts", "pairs"),
            };
            let (reason, remedy) =
                (format!("it was trained on {other}"), "give it what it was trained on");
            return Err(Error::Unsupported { request, reason, remedy });
        }
        let mut builder = RowBuilder::new(self.model.preprocessor(), self.length, None);
        let found = self.run(texts, &mut builder, &mut |_, _| {})?;
        warn(&builder);
        Ok(found)
    }

    fn run(
        &self,
        texts: &[Text<'_>],
        builder: &mut RowBuilder<'_>,
        on_progress: OnProgress<'_>,
    ) -> Result<Vec<Classification>> {
        let mut found = Vec::with_capacity(texts.len());
        for chunk in texts.chunks(CHUNK_RECORDS) {
            on_progress(found.len(), texts.len());
            let logits = logits(&self.model, &builder.truncated_rows(chunk)?)?;
            let rows = logits.values.chunks(logits.width);
            found.extend(rows.map(|logits| Classification::new(&self.meaning, logits)));
        }
        on_progress(found.len(), texts.len());
        Ok(found)
    }
}
