use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use diptych::data::{Input, QaDataset};
use diptych::hub::Hub;
use diptych::qa::metrics::Metric;
use diptych::tasks::HeadOptions;
use diptych_artifact::layout::{MASKED_LM, SEQUENCE, SPAN, TOKEN};
use diptych_artifact::results::FILES;

use crate::columns::ColumnArgs;
use crate::failure::Usage;
use crate::notices::Progress;
use crate::options::{ModelArgs, given, metric_parser, refuse_flags, set};
use crate::output::{Output, refuse_to_replace};
use crate::reading::ReadArgs;

const DEFAULT_TOP_K: usize = 5;

#[derive(Args)]
pub struct Predict {
    /// Questions, texts, pairs or words, as the head takes them; labels are optional; `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The folder for the predictions, and for metrics.json if the input has labels
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// For questions: the metric, which also decides how "no answer" is spelled [default: by the file's layout and language]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    /// For masks: the candidates to list [default: 5]
    #[arg(long, value_name = "N")]
    top_k: Option<NonZeroUsize>,
    /// Read no labels or tags, and so give no scores, whatever columns the file has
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
        for name in FILES {
            refuse_to_replace(Some(&self.out.join(name)), [&*self.input])?;
        }
        // A mistyped path or flag is told before a model is downloaded.
        if self.input != Path::new("-") && !self.input.exists() {
            Input::new(&self.input).read_to_string()?;
        }
        self.model.engine.check(offline)?;
        let model = Hub::new().offline(offline).resolve(&self.model.model[0])?;
        let head = model.head(&model.choose_head(self.model.head.as_deref(), None)?)?;
        if head.kind() != MASKED_LM {
            refuse_flags(given!(self: top_k), &format!("a {} head", head.kind()))?;
        }
        match head.kind() {
            SPAN => self.answer(offline),
            kind @ (SEQUENCE | TOKEN | MASKED_LM) => self.label(kind, offline),
            _ => Err(diptych::encoder::Error::unknown_kind(&head).into()),
        }
    }

    fn answer(self, offline: bool) -> Result<()> {
        refuse_flags(
            self.columns.given().chain(self.no_labels.then_some("no_labels")),
            "questions",
        )?;
        let dataset = QaDataset::read(self.reading.input(&self.input))?;
        let answerer = self.model.load(offline)?;
        let count = dataset.examples().len();
        let mut progress = Progress::new("questions", Some(count));
        let report =
            answerer.predict_to_folder(&dataset, &self.out, self.metric, move |state| {
                progress.set(state.questions_done)
            })?;
        log::info!("wrote the answers to {count} questions in {}", self.out.display());
        Output::Stdout.json_lines(report)
    }

    fn label(self, kind: &str, offline: bool) -> Result<()> {
        let ModelArgs { model, head, windows, engine } = self.model;
        refuse_flags(
            windows.given_for_questions().chain(given!(self: metric)),
            &format!("a {kind} head"),
        )?;
        let [model] = &model[..] else {
            return Err(Usage(
                "only models that answer questions are averaged\nhelp: give --model once".into(),
            )
            .into());
        };
        let options =
            set(HeadOptions::new().encoder(engine.apply(offline)?), head, HeadOptions::head);
        let options =
            set(options, windows.max_seq_length.map(usize::from), HeadOptions::max_seq_length);
        let columns = self.columns.into_columns();
        let columns = &if self.no_labels { columns.without_labels() } else { columns };
        let (input, out, mut progress) = (self.reading.input(&self.input), &self.out, None);
        let show = move |done, total| {
            progress.get_or_insert_with(|| Progress::new("records", Some(total))).set(done)
        };
        let scores = match kind {
            SEQUENCE => {
                options.load_classifier(model)?.predict_to_folder(input, columns, out, show)?
            }
            TOKEN => options.load_tagger(model)?.predict_to_folder(input, columns, out, show)?,
            _ => {
                let count = self.top_k.map_or(DEFAULT_TOP_K, usize::from);
                options
                    .load_mask_filler(model)?
                    .predict_to_folder(input, columns, out, count, show)
                    .map(|()| None)?
            }
        };
        log::info!("wrote the predictions in {}", out.display());
        Output::Stdout.json_lines(scores)
    }
}
