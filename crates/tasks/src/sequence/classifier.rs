use std::path::Path;
use std::sync::Arc;

use diptych_data::{Columns, Input};
use diptych_encoder::HeadedModel;
use diptych_trainer::OnProgress;
use diptych_trainer::step::Label;

use super::data::{self, Item, Labelled, Texts};
use super::prediction::Meaning;
use super::{Classification, Ranked, SequenceHead};
use crate::error::{Error, Result};
use crate::files::{CHUNK_RECORDS, Tally};
use crate::logits::logits;
use crate::metrics::{self, Scores};
use crate::options::{HeadOptions, row_length};
use crate::output::PredictionFile;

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
        self.run_strings(false, &Vec::from_iter(texts.iter().map(|text| (text.as_ref(), None))))
    }

    /// Classifies each pair.
    pub fn classify_pairs(
        &self,
        pairs: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Result<Vec<Classification>> {
        self.run_strings(
            true,
            &Vec::from_iter(
                pairs.iter().map(|(first, second)| (first.as_ref(), Some(second.as_ref()))),
            ),
        )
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
                remedy: "train on two labels and name it with --positive-label, or compare the probabilities yourself",
            });
        }
        let pairs = Vec::from_iter(candidates.iter().map(|candidate| (query, candidate)));
        let mut found = Vec::from_iter(self.classify_pairs(&pairs)?.into_iter().enumerate());
        found.sort_by(|(_, a), (_, b)| b.odds().total_cmp(&a.odds()));
        Ok(found
            .iter()
            .map(|(index, found)| Ranked {
                index: *index,
                score: found.score().unwrap_or_default(),
            })
            .collect())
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
        self.write(&labelled, dir.as_ref(), &mut on_progress)
    }

    pub(super) fn write(
        &self,
        data: &Labelled,
        dir: &Path,
        on_progress: OnProgress<'_>,
    ) -> Result<Option<Scores>> {
        let mut file = PredictionFile::create(dir, &data.texts.name)?;
        let (found, scores, tally) = self.predict(data, on_progress)?;
        tally.report(&data.texts.name, self.length);
        for (record, found) in data.texts.records.iter().zip(found) {
            file.push(record.index, record.id.as_deref(), found.to_json())?;
        }
        file.finish(scores.as_ref())?;
        Ok(scores)
    }

    pub(super) fn predict(
        &self,
        data: &Labelled,
        on_progress: OnProgress<'_>,
    ) -> Result<(Vec<Classification>, Option<Scores>, Tally)> {
        let (records, mut tally) = (&data.texts.records, Tally::default());
        let compares = data.compares;
        let worse = records.iter().filter(|_| compares).map(data::worse_item);
        let items = Vec::from_iter(records.iter().map(data::item).chain(worse));
        let mut found = self.run(&items, &mut tally, &mut |done, total| {
            on_progress(done * records.len() / total, records.len())
        })?;
        let worse = found.split_off(records.len());
        let scores =
            data.gold.as_ref().map(|gold| self.score(&found, gold)).or(compares.then(|| {
                let ordered = found
                    .iter()
                    .zip(&worse)
                    .filter(|(better, worse)| better.odds() > worse.odds())
                    .count();
                Scores::default()
                    .with("accuracy", metrics::percent(ordered, found.len()))
                    .with("total", found.len())
            }));
        Ok((found, scores, tally))
    }

    fn score(&self, found: &[Classification], gold: &[Label]) -> Scores {
        let (mut classes, mut numbers) = (Vec::new(), Vec::new());
        for (found, gold) in found.iter().zip(gold) {
            match *gold {
                Label::Index(class) => classes.push((found.class(), class as usize)),
                Label::Score(score) => numbers.push(score.into()),
                _ => unreachable!("a sequence has a class or a score"),
            }
        }
        let odds = Vec::from_iter(found.iter().map(Classification::odds));
        if self.meaning.is_score() {
            return metrics::of_numbers(&odds, &numbers);
        }
        let scores = metrics::of_classes(&classes, self.labels(), self.meaning.positive);
        let Some(positive) = self.meaning.positive else { return scores };
        scores.with(
            "auc",
            metrics::area_under_curve(
                &odds,
                &Vec::from_iter(classes.iter().map(|&(_, gold)| gold == positive)),
            ),
        )
    }

    fn run_strings(&self, are_pairs: bool, items: &[Item<'_>]) -> Result<Vec<Classification>> {
        if self.model.head().config.pairs == Some(!are_pairs) {
            let (request, other) = if are_pairs {
                ("take pairs", "single texts")
            } else {
                ("take single texts", "pairs")
            };
            let reason = format!("it was trained on {other}");
            return Err(Error::Unsupported {
                request,
                reason,
                remedy: "give it what it was trained on",
            });
        }
        let mut tally = Tally::default();
        let found = self.run(items, &mut tally, &mut |_, _| {})?;
        tally.report("the texts", self.length);
        Ok(found)
    }

    fn run(
        &self,
        items: &[Item<'_>],
        tally: &mut Tally,
        on_progress: OnProgress<'_>,
    ) -> Result<Vec<Classification>> {
        let mut found = Vec::with_capacity(items.len());
        for chunk in items.chunks(CHUNK_RECORDS) {
            on_progress(found.len(), items.len());
            let logits = logits(
                &self.model,
                &data::rows(self.model.preprocessor(), chunk, self.length, tally)?,
            )?;
            found.extend(
                logits
                    .values
                    .chunks(logits.width)
                    .map(|logits| Classification::new(&self.meaning, logits)),
            );
        }
        on_progress(found.len(), items.len());
        Ok(found)
    }
}
