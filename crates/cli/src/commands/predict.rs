use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use diptych::data::Input;
use diptych::output::{PREDICTION_FILES, refuse_to_replace};
use diptych::qa::metrics::Metric;
use diptych::tasks::{HeadKind, HeadOptions, PredictOptions};

use crate::failure::Usage;
use crate::notices::Progress;
use crate::options::columns::ColumnArgs;
use crate::options::model::ModelArgs;
use crate::options::reading::ReadArgs;
use crate::options::{given, metric_parser, refuse_flags, set};
use crate::stdout;

#[derive(Args)]
pub struct Predict {
    /// The file of questions, texts, pairs or words, whichever the head takes. Labels are optional; `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The folder to write the predictions to, with metrics.json if the input has labels
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// For question answering, the metric to score with, which also decides how "no answer" is written [default: chosen by the input's layout and language]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    /// For a masked LM head, the number of candidate tokens to list for each mask [default: 5]
    #[arg(long, value_name = "N")]
    top_k: Option<NonZeroUsize>,
    /// Ignore any labels or tags in the input, and compute no metrics
    #[arg(long, conflicts_with_all = ["label_column", "negative_column"])]
    no_labels: bool,
    #[command(flatten)]
    reading: ReadArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    columns: ColumnArgs,
}

impl Predict {
    pub fn run(self, offline: bool) -> Result<()> {
        for name in PREDICTION_FILES {
            refuse_to_replace(self.out.join(name), [&self.input]).map_err(Usage::of)?;
        }
        // A mistyped path is reported before a model is downloaded.
        if self.input != Path::new("-") && !self.input.exists() {
            Input::new(&self.input).read_to_string()?;
        }
        let ModelArgs { model, head, answers, engine } = &self.model;
        let mut options = HeadOptions::new().encoder(engine.apply(offline)?);
        options = set(options, head.as_ref(), HeadOptions::head);
        let model =
            options.open(&model[0])?.averaged_with(&model[1..]).answering(&answers.options());
        let kind = model.kind();
        self.check_flags(kind)?;

        let columns = self.columns.columns();
        let columns = if self.no_labels { columns.without_labels() } else { columns };
        let mut options =
            set(PredictOptions::new().columns(columns), self.metric, PredictOptions::metric);
        options = set(options, self.top_k.map(usize::from), PredictOptions::top_k);
        let unit = if kind == HeadKind::Span { "questions" } else { "records" };
        let (input, mut progress, mut count) = (self.reading.input(&self.input), None, 0);
        let metrics =
            model.load()?.predict_to_folder(input, &self.out, &options, |done, total| {
                count = total;
                progress.get_or_insert_with(|| Progress::new(unit, Some(total))).set(done);
            })?;
        drop(progress);
        match kind {
            HeadKind::Span => {
                log::info!("wrote the answers to {count} questions in {}", self.out.display())
            }
            _ => log::info!("wrote the predictions in {}", self.out.display()),
        }
        stdout::json_lines(metrics)
    }

    /// Refuses a flag that would have no effect on this kind of head.
    fn check_flags(&self, kind: HeadKind) -> Result<()> {
        let head = format!("a {kind} head");
        refuse_flags(given!(self: top_k).filter(|_| kind != HeadKind::MaskedLm), &head)?;
        if kind == HeadKind::Span {
            let flags = self.columns.given().chain(self.no_labels.then_some("no_labels"));
            return Ok(refuse_flags(flags, "questions")?);
        }
        refuse_flags(self.model.answers.given_for_questions().chain(given!(self: metric)), &head)?;
        let message = "only models that answer questions are averaged\nhelp: give --model once";
        ensure!(self.model.model.len() == 1, Usage(message.into()));
        Ok(())
    }
}
