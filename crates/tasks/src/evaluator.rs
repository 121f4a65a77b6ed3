//! Scoring on labelled data, for every task: a file of predictions, or a model.

use std::path::{Path, PathBuf};

use diptych_artifact::results::{self, RECORDS, Scored};
use diptych_data::{Columns, DataSource, Input, NullOdds, PredictedTexts, QaDataset, ReadOptions};
use diptych_encoder::Embedder;
use diptych_qa::metrics::{Evaluation, Metric};
use diptych_report::Page;

use serde_json::json;

use crate::embedding::assess_embedder;
use crate::error::{Error, Result};
use crate::metrics::Assessment;
use crate::options::HeadOptions;
use crate::predictor::{Metrics, PredictOptions, Predictor};
use crate::reported::Reported;
use crate::sequence::score_reported_labels;
use crate::tagging::{TagChoices, TagScheme, score_reported_tags};

const NOT_ANSWERS: &str = "what is scored is not a file of answers";

/// Scores predictions or a model on labelled data, whatever the task. A setting that the task cannot use is an error.
///
/// ```no_run
/// use diptych_tasks::Evaluator;
///
/// let metrics = Evaluator::new("dev.tsv").score_predictions("out/predictions.jsonl")?;
/// println!("{}", serde_json::to_string(&metrics)?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Evaluator {
    data: DataSource,
    reading: ReadOptions,
    columns: Columns,
    labels: Option<Vec<String>>,
    tags: TagChoices,
    metric: Option<Metric>,
    null_odds: Option<DataSource>,
    question_tag: Option<String>,
    out: Option<PathBuf>,
}

impl Evaluator {
    /// Scores against the labels in this file, or in memory.
    pub fn new(data: impl Into<DataSource>) -> Self {
        let (reading, columns, labels, tags, metric, null_odds, question_tag, out) =
            Default::default();
        Self {
            data: data.into(),
            reading,
            columns,
            labels,
            tags,
            metric,
            null_odds,
            question_tag,
            out,
        }
    }

    /// The files' encoding, and whether their bad records are skipped.
    pub fn reading(self, reading: ReadOptions) -> Self {
        Self { reading, ..self }
    }

    /// How the labelled file is laid out, where it does not show that.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// The names that the file's numbered classes or tags stand for, in the order of the numbers.
    pub fn labels(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { labels: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// How tags spell out entities: as a model was trained, or else leniently.
    pub fn tag_scheme(mut self, scheme: TagScheme) -> Self {
        self.tags.scheme = Some(scheme);
        self
    }

    /// The metric for answers, in place of the one that suits the file's layout and language.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    /// With a file of answers: each one's odds of having no answer, from which the best threshold is also found.
    pub fn null_odds(self, file: impl Into<DataSource>) -> Self {
        Self { null_odds: Some(file.into()), ..self }
    }

    /// With a file of answers: scores only the questions whose `type` starts with `tag`.
    pub fn question_tag(self, tag: impl Into<String>) -> Self {
        Self { question_tag: Some(tag.into()), ..self }
    }

    /// Also writes `metrics.json` and `report.html` in this folder. A model with a head writes its predictions too.
    pub fn out(self, dir: impl Into<PathBuf>) -> Self {
        Self { out: Some(dir.into()), ..self }
    }

    /// Scores a file of predictions, whose first record shows the task.
    ///
    /// Answers go by their questions' ids. Any other prediction has a `label`, which is a class, a number or a list of
    /// tags, or else a list of `labels`. Those go by their `index` if they have one, and otherwise by their order.
    pub fn score_predictions(&self, predictions: impl Into<DataSource>) -> Result<Metrics> {
        let predictions = predictions.into();
        self.check_out(predictions.path())?;
        let predictions = predictions.repeatable()?;
        let Some(reported) = Reported::read(&predictions, &self.reading)? else {
            return self.score_answers(&predictions);
        };
        self.refuse_answer_settings()?;
        Error::if_set(self.metric.is_some(), "metric", NOT_ANSWERS)?;
        let (input, names) = (self.input(&self.data), self.labels.as_deref());
        self.conclude(if reported.has_tags() {
            score_reported_tags(input, &self.columns, (names, self.tags), &reported)?
        } else {
            Error::if_set(
                self.tags.scheme.is_some(),
                "tag_scheme",
                "the predictions are not tags",
            )?;
            score_reported_labels(input, &self.columns, names, &reported)?
        })
    }

    /// Loads a model and scores its head. If it has none, it scores its embeddings. `on_progress` takes the records or
    /// the texts that are done, and their total if that is known.
    pub fn score_model(
        &self,
        handle: impl AsRef<Path>,
        options: &HeadOptions,
        mut on_progress: impl FnMut(usize, Option<usize>),
    ) -> Result<Metrics> {
        self.refuse_answer_settings()?;
        self.check_out(None)?;
        let (handle, engine) = (handle.as_ref(), &options.encoder);
        let heads = diptych_hub::fetch_parts(&engine.hub(), handle, |folder| {
            Ok::<_, diptych_encoder::Error>(folder.head_names())
        })?;
        if heads.is_empty() && options.head.is_none() {
            Error::if_set(
                options.max_seq_length.is_some(),
                "max_seq_length",
                "an embedder has its own",
            )?;
            return self.score_embedder(&engine.load_embedder(handle)?, on_progress);
        }
        let options = self.tags.scheme.into_iter().fold(options.clone(), HeadOptions::tag_scheme);
        let (predictor, input) = (options.open(handle)?.load()?, self.input(&self.data));
        if let Predictor::MaskFiller(filler) = &predictor {
            self.refuse_label_settings("the head fills masks")?;
            return self
                .conclude(filler.assess(input, &self.columns, &mut |done, all| {
                    on_progress(done, Some(all))
                })?);
        }
        let predicting = self
            .metric
            .into_iter()
            .fold(PredictOptions::new().columns(self.columns.clone()), PredictOptions::metric);
        let predicting = self.labels.clone().into_iter().fold(predicting, PredictOptions::labels);
        let name = input.name().to_owned();
        let metrics = match &self.out {
            Some(dir) => predictor.predict_to_folder(input, dir, &predicting, |done, all| {
                on_progress(done, Some(all))
            }),
            None => predictor.predict_to_writer(input, std::io::sink(), &predicting, |done| {
                on_progress(done, None)
            }),
        };
        let remedy = "give every record a label, or choose its column with --label-column (`Columns::label` in Rust)";
        metrics?
            .ok_or_else(|| Error::file(&name, "it is not labelled, so it cannot be scored", remedy))
    }

    /// Scores embeddings: by Spearman's correlation on scored pairs, and by retrieval on pairs, triplets or questions.
    /// `on_progress` takes the texts that are done, and their total.
    pub fn score_embedder(
        &self,
        embedder: &Embedder,
        mut on_progress: impl FnMut(usize, Option<usize>),
    ) -> Result<Metrics> {
        self.refuse_answer_settings()?;
        self.refuse_label_settings("embeddings are scored")?;
        self.check_out(None)?;
        let file = (&self.data, &self.reading, &self.columns);
        self.conclude(assess_embedder(embedder, file, &mut |done, all| {
            on_progress(done, Some(all))
        })?)
    }

    fn score_answers(&self, predictions: &DataSource) -> Result<Metrics> {
        Error::if_set(
            self.labels.is_some() || self.tags.scheme.is_some(),
            "labels or tag_scheme",
            "the predictions are answers",
        )?;
        let dataset = QaDataset::read_with(self.input(&self.data), &self.columns)?;
        let predicted = PredictedTexts::read(self.input(predictions))?;
        let null_odds =
            self.null_odds.as_ref().map(|file| NullOdds::read(self.input(file))).transpose()?;
        let evaluation =
            self.metric.into_iter().fold(Evaluation::new(&dataset, &predicted), Evaluation::metric);
        let evaluation = null_odds.iter().fold(evaluation, Evaluation::null_odds);
        let (report, review) = self
            .question_tag
            .as_deref()
            .into_iter()
            .fold(evaluation, Evaluation::tag)
            .run_with_review()?;
        let scores = json!(report);
        let page = || Page::of_predictions(dataset.name(), &scores, &review).to_html();
        self.save(|| Scored { metrics: format!("{scores:#}"), report: page() })?;
        Ok(Metrics::Answers(report))
    }

    fn input(&self, file: &DataSource) -> Input {
        file.input().options(&self.reading).unhurried()
    }

    fn refuse_answer_settings(&self) -> Result<()> {
        Error::if_set(self.null_odds.is_some(), "null_odds", NOT_ANSWERS)?;
        Error::if_set(self.question_tag.is_some(), "tag", NOT_ANSWERS)
    }

    fn refuse_label_settings(&self, reason: &str) -> Result<()> {
        let is_set = self.labels.is_some() || self.tags.scheme.is_some() || self.metric.is_some();
        Error::if_set(is_set, "labels, tag_scheme or metric", reason)
    }

    /// Refuses a folder in which the results would replace the labelled data, or the `predictions`.
    fn check_out(&self, predictions: Option<&Path>) -> Result<()> {
        let Some(dir) = &self.out else { return Ok(()) };
        let is_scores =
            |path: &&Path| path.ends_with(results::METRICS) || path.ends_with(results::REPORT);
        let mut inputs = self.data.path().into_iter().chain(predictions.filter(is_scores));
        inputs
            .find(|input| results::holds(dir, input))
            .map_or(Ok(()), |path| Err(Error::OutputIsInput { path: path.into() }))
    }

    fn conclude(&self, assessment: Assessment) -> Result<Metrics> {
        let name = self.data.input().name().to_owned();
        assessment.review.warn(&name);
        self.save(|| assessment.files(&name))?;
        Ok(Metrics::Labels(assessment.scores))
    }

    fn save(&self, files: impl FnOnce() -> Scored) -> Result<()> {
        Ok(self
            .out
            .as_ref()
            .map_or(Ok(()), |dir| results::replace_scores(&dir.join(RECORDS), Some(files())))?)
    }
}
