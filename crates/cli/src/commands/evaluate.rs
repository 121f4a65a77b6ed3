use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{ArgGroup, Args};
use diptych::qa::metrics::Metric;
use diptych::tasks::{Evaluator, HeadOptions, Metrics, TagScheme};

use crate::notices::Progress;
use crate::options::columns::ColumnArgs;
use crate::options::engine::InferenceArgs;
use crate::options::reading::{ReadArgs, check_exists, check_standard_input};
use crate::options::{MODEL_HELP, label_names, metric_parser, one_of, refuse_flags, set};
use crate::stdout;

const ANSWERS: &str = "Answers";
const LABELS: &str = "Labels";

#[derive(Args)]
#[command(group(ArgGroup::new("scored").required(true).args(["predictions", "model"])))]
pub struct Evaluate {
    /// The labelled file: questions with their answers, texts with labels, tags or scores, or pairs for an embedder; `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The predictions to score, as `predict` writes them: predictions.json of answers by question id, or predictions.jsonl with a `label` or `labels` for each record
    #[arg(long, value_name = "FILE")]
    predictions: Option<PathBuf>,
    #[arg(long, value_name = "HANDLE", help = format!("{MODEL_HELP}. Its head is scored, or its embeddings if it has none"))]
    model: Option<PathBuf>,
    /// The head to score, if the model has several
    #[arg(long, value_name = "NAME", conflicts_with = "predictions")]
    head: Option<String>,
    /// Score the model's embeddings although it has a head: by Spearman's correlation on scored pairs, and otherwise by retrieval
    #[arg(long, conflicts_with_all = ["predictions", "head"])]
    embeddings: bool,
    /// For embeddings: read only the pairs, and pass over any score, label or negative
    #[arg(long, conflicts_with_all = ["predictions", "head", "label_column", "negative_column"])]
    no_labels: bool,
    /// A folder to write metrics.json and report.html to
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The metric to score answers with [default: chosen by the input's layout and language]
    #[arg(long, value_parser = metric_parser(), help_heading = ANSWERS)]
    metric: Option<Metric>,
    /// The null_odds.json that `predict` writes; with it, the best no-answer threshold is also reported
    #[arg(long, value_name = "FILE", conflicts_with = "model", help_heading = ANSWERS)]
    null_odds: Option<PathBuf>,
    /// Score only the questions whose `type` starts with TAG, as in the DuReader checklist data set
    #[arg(long, conflicts_with = "model", help_heading = ANSWERS)]
    tag: Option<String>,
    /// The names that the input's numbered classes or tags stand for, in the order of the numbers
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true, help_heading = LABELS)]
    labels: Option<Vec<String>>,
    /// How tags spell out entities. The six named schemes are strict [default: as the model was trained, or lenient]
    #[arg(long, value_name = "SCHEME", help_heading = LABELS)]
    #[arg(value_parser = one_of(TagScheme::ALL.iter().map(|&scheme| (scheme.name(), scheme))))]
    tag_scheme: Option<TagScheme>,
    #[command(flatten)]
    reading: ReadArgs,
    #[command(flatten)]
    columns: ColumnArgs,
    #[command(flatten)]
    inference: InferenceArgs,
}

impl Evaluate {
    pub fn run(self, offline: bool) -> Result<()> {
        check_standard_input(
            [&self.input].into_iter().chain(&self.predictions).chain(&self.null_odds),
        )?;
        let evaluator = self.evaluator()?;
        let metrics = match (&self.predictions, &self.model) {
            (Some(predictions), _) => {
                refuse_flags(self.inference.given_for_models(), "saved predictions")?;
                evaluator.score_predictions(predictions)?
            }
            (None, model) => self.score_model(
                &evaluator,
                model.as_ref().expect("clap requires one of the two"),
                offline,
            )?,
        };
        if let Metrics::Answers(_) = metrics {
            self.columns.check_for_questions()?;
        }
        if let Some(dir) = &self.out {
            log::info!("the report is {}", dir.join("report.html").display());
        }
        stdout::scores(metrics)
    }

    fn evaluator(&self) -> Result<Evaluator> {
        let columns = self.columns.columns();
        let columns = if self.no_labels { columns.without_labels() } else { columns };
        let mut evaluator =
            Evaluator::new(&self.input).reading(self.reading.options()).columns(columns);
        evaluator = set(evaluator, label_names(self.labels.as_deref(), None)?, Evaluator::labels);
        evaluator = set(evaluator, self.tag_scheme, Evaluator::tag_scheme);
        evaluator = set(evaluator, self.metric, Evaluator::metric);
        evaluator = set(evaluator, self.null_odds.as_ref(), Evaluator::null_odds);
        evaluator = set(evaluator, self.tag.as_ref(), Evaluator::question_tag);
        Ok(set(evaluator, self.out.as_ref(), Evaluator::out))
    }

    fn score_model(&self, evaluator: &Evaluator, model: &Path, offline: bool) -> Result<Metrics> {
        check_exists(&self.input)?;
        let (encoder, mut progress) = (self.inference.apply(offline)?, None);
        let on_progress =
            |done, total| progress.get_or_insert_with(|| Progress::new("texts", total)).set(done);
        Ok(if self.embeddings {
            evaluator.score_embedder(&encoder.load_embedder(model)?, on_progress)?
        } else {
            let options =
                set(HeadOptions::new().encoder(encoder), self.head.as_ref(), HeadOptions::head);
            evaluator.score_model(model, &options, on_progress)?
        })
    }
}
