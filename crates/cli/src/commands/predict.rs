use std::io::{IsTerminal, stderr, stdout};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use diptych::data::{Input, TextRecords};
use diptych::encoder::EncoderOptions;
use diptych::output::{PREDICTION_FILES, refuse_to_replace, score_table};
use diptych::qa::metrics::Metric;
use diptych::search::{HITS_FILE, IndexAnswerer};
use diptych::tasks::{HeadKind, HeadOptions, PredictOptions, Predictor, TagScheme};
use serde::Serialize;

use crate::failure::Usage;
use crate::notices::Progress;
use crate::options::columns::ColumnArgs;
use crate::options::job::JobArgs;
use crate::options::model::ModelArgs;
use crate::options::reading::check_exists;
use crate::options::search::IndexArgs;
use crate::options::texts::SourceArgs;
use crate::options::{given, label_names, metric_parser, one_of, refuse_flags, set};
use crate::stdout;

const LABELS: &str = "Labels";

#[derive(Args)]
#[command(mut_arg("input", |arg| arg.help("The file of questions, texts, pairs or words, whichever the head takes. Labels are optional; `-` is standard input")))]
#[command(mut_arg("pairs", |arg| arg.help("Take the texts two at a time: as sentence pairs, or as a question and its context")))]
pub struct Predict {
    #[command(flatten)]
    source: SourceArgs,
    /// The folder to write the predictions to, with metrics.json and report.html if the input has labels [default: JSON lines on standard output]
    #[arg(long, value_name = "DIR", conflicts_with = "texts")]
    out: Option<PathBuf>,
    /// For question answering, the metric to score with, which also decides how "no answer" is written [default: chosen by the input's layout and language]
    #[arg(long, value_parser = metric_parser(), conflicts_with = "texts")]
    metric: Option<Metric>,
    /// For a masked LM head, the number of candidate tokens to list for each mask [default: 5]
    #[arg(long, value_name = "N")]
    top_k: Option<NonZeroUsize>,
    #[command(flatten)]
    index: IndexArgs,
    #[command(flatten)]
    job: JobArgs,
    /// Ignore any labels or tags in the input, and compute no metrics
    #[arg(long, conflicts_with_all = ["label_column", "negative_column", "texts"], help_heading = LABELS)]
    no_labels: bool,
    /// The names that the input's numbered classes or tags stand for, in the order of the numbers [default: from a Parquet file's metadata, or as in training]
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true, help_heading = LABELS)]
    #[arg(conflicts_with_all = ["no_labels", "texts"])]
    labels: Option<Vec<String>>,
    /// A JSON file that maps each class or tag to its number, as in {"O": 0, "B-PER": 1}
    #[arg(long, value_name = "FILE", conflicts_with_all = ["labels", "no_labels", "texts"], help_heading = LABELS)]
    label_map: Option<PathBuf>,
    /// How tags spell out entities. The six named schemes are strict: tags that break their rules make no entity [default: as in training, or lenient]
    #[arg(long, value_name = "SCHEME", help_heading = LABELS)]
    #[arg(value_parser = one_of(TagScheme::ALL.iter().map(|&scheme| (scheme.name(), scheme))))]
    tag_scheme: Option<TagScheme>,
    /// Whether tags are spelled as PER-B, and not as B-PER [default: as in training, or as the tags show]
    #[arg(long, value_name = "BOOL", help_heading = LABELS)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tag_suffix: Option<bool>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    columns: ColumnArgs,
}

impl Predict {
    pub fn run(self, offline: bool) -> Result<()> {
        self.index.check()?;
        if self.index.index.is_some() {
            self.check_flags_for_index()?;
        }
        let inputs = Vec::from_iter(self.source.input.iter().chain(&self.label_map));
        let hits = self.index.index.is_some().then_some(&HITS_FILE);
        for name in PREDICTION_FILES.iter().chain(hits) {
            let refuse = |dir: &PathBuf| refuse_to_replace(dir.join(name), &inputs);
            self.out.iter().try_for_each(refuse).map_err(Usage::of)?;
        }
        let texts = match &self.source.input {
            Some(input) => check_exists(input).map(|()| None)?,
            None => {
                refuse_flags(self.columns.given(), "texts that are given as arguments")?;
                Some(self.source.arguments()?)
            }
        };
        let options = self.options()?;
        let encoder = self.model.inference.apply(offline)?.keep_packed_weights(texts.is_some());
        match self.index.load(&self.model, &encoder)? {
            Some(answerer) => self.answer_from_index(&answerer, texts, &options),
            None => self.run_head(encoder, texts, &options),
        }
    }

    fn answer_from_index(
        &self,
        answerer: &IndexAnswerer,
        texts: Option<TextRecords>,
        options: &PredictOptions,
    ) -> Result<()> {
        if let Some(texts) = texts {
            return Ok(answerer.predict_texts(texts, stdout(), options)?);
        }
        self.predict_file(
            HeadKind::Span,
            |input, progress| answerer.predict_to_writer(input, stdout(), options, progress),
            |input, dir, progress| answerer.predict_to_folder(input, dir, options, progress),
        )
    }

    fn run_head(
        &self,
        encoder: EncoderOptions,
        texts: Option<TextRecords>,
        options: &PredictOptions,
    ) -> Result<()> {
        let (predictor, kind) = self.load(encoder)?;
        if let Some(texts) = texts {
            return Ok(predictor.predict_texts(texts, stdout(), options)?);
        }
        self.predict_file(
            kind,
            |input, progress| predictor.predict_to_writer(input, stdout(), options, progress),
            |input, dir, progress| predictor.predict_to_folder(input, dir, options, progress),
        )
    }

    /// Runs the one of the two jobs that `--out` calls for, and reports its progress and its scores.
    fn predict_file<M: Serialize, E: Into<anyhow::Error>>(
        &self,
        kind: HeadKind,
        to_stdout: impl FnOnce(Input, &mut dyn FnMut(usize)) -> Result<Option<M>, E>,
        to_folder: impl FnOnce(Input, &Path, &mut dyn FnMut(usize, usize)) -> Result<Option<M>, E>,
    ) -> Result<()> {
        let input = self.source.file().expect("there is a file where there are no texts");
        let unit = if kind == HeadKind::Span { "questions" } else { "records" };
        let Some(dir) = &self.out else {
            let metrics =
                to_stdout(input, &mut self.source.progress(unit, None)).map_err(E::into)?;
            // Standard output has a line for each record, and nothing else.
            match metrics {
                Some(metrics) if stderr().is_terminal() => {
                    log::info!("the scores are\n{}", score_table(&metrics).trim_end())
                }
                Some(metrics) => log::info!("the scores are {}", serde_json::to_string(&metrics)?),
                None => {}
            }
            return Ok(());
        };
        let (mut progress, mut count) = (None, 0);
        let metrics = to_folder(input, dir, &mut |done, total| {
            count = total;
            progress.get_or_insert_with(|| Progress::new(unit, Some(total))).set(done);
        });
        drop(progress);
        let metrics = metrics.map_err(E::into)?;
        match kind {
            HeadKind::Span => {
                log::info!("the answers to {count} questions are in {}", dir.display())
            }
            _ => log::info!("the predictions are in {}", dir.display()),
        }
        metrics.map_or(Ok(()), stdout::scores)
    }

    fn load(&self, encoder: EncoderOptions) -> Result<(Predictor, HeadKind)> {
        let ModelArgs { model, head, answers, .. } = &self.model;
        let mut options = HeadOptions::new().encoder(encoder);
        options = set(options, head.as_ref(), HeadOptions::head);
        options = set(options, self.tag_scheme, HeadOptions::tag_scheme);
        options = set(options, self.tag_suffix, HeadOptions::tag_suffix);
        let model =
            options.open(&model[0])?.averaged_with(&model[1..]).answering(&answers.options());
        let kind = model.kind();
        self.check_flags(kind)?;
        Ok((model.load()?, kind))
    }

    fn options(&self) -> Result<PredictOptions> {
        let columns = self.columns.columns();
        let columns = if self.no_labels { columns.without_labels() } else { columns };
        let map = self.label_map.as_ref().map(|file| self.source.reading.encoding.input(file));
        let labels = label_names(self.labels.as_deref(), map)?;
        let mut options = PredictOptions::new().columns(columns).resume(self.job.resume);
        options = set(options, self.metric, PredictOptions::metric);
        options = set(options, self.top_k.map(usize::from), PredictOptions::top_k);
        options = set(options, labels, PredictOptions::labels);
        Ok(set(options, self.job.shard, PredictOptions::shard))
    }

    /// Refuses a flag that would have no effect on questions without contexts.
    fn check_flags_for_index(&self) -> Result<(), Usage> {
        let is_taken = |flag: &&str| {
            matches!(*flag, "text_column" | "label_column" | "id_column" | "input_format")
        };
        let flags = given!(self: top_k, labels, label_map, tag_scheme, tag_suffix)
            .chain(self.source.pairs.then_some("pairs"))
            .chain(self.columns.given().filter(|flag| !is_taken(flag)));
        refuse_flags(flags, "questions that are answered from an index")
    }

    /// Refuses a flag that would have no effect on this kind of head.
    fn check_flags(&self, kind: HeadKind) -> Result<()> {
        let head = format!("a {kind} head");
        let (tags, has_labels) =
            (kind == HeadKind::Token, matches!(kind, HeadKind::Sequence | HeadKind::Token));
        refuse_flags(given!(self: top_k).filter(|_| kind != HeadKind::MaskedLm), &head)?;
        refuse_flags(given!(self: labels, label_map).filter(|_| !has_labels), &head)?;
        refuse_flags(given!(self: tag_scheme, tag_suffix).filter(|_| !tags), &head)?;
        refuse_flags(
            self.source.pairs.then_some("pairs").filter(|_| tags || kind == HeadKind::MaskedLm),
            &head,
        )?;
        if kind == HeadKind::Span {
            if self.source.input.is_none() && !self.source.pairs {
                let remedy = "add --pairs, and follow each question by its context; or give an --index, or another --model";
                bail!(Usage(format!(
                    "the model answers questions, which need contexts\nhelp: {remedy}"
                )));
            }
            return Ok(self.columns.check_for_questions()?);
        }
        refuse_flags(self.model.answers.given_for_questions().chain(given!(self: metric)), &head)?;
        let message = "only models that answer questions are averaged\nhelp: give --model once";
        ensure!(self.model.model.len() == 1, Usage(message.into()));
        Ok(())
    }
}
