//! Options that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use diptych::encoder::{Device, EncoderOptions, Engine, Precision};
use diptych::qa::metrics::Metric;
use diptych::qa::{QaOptions, QuestionAnswerer};

use crate::failure::Usage;

pub const DEFAULT_QA_MODEL: &str = "distilbert/distilbert-base-cased-distilled-squad";
pub const MODEL_HELP: &str = "A folder, a .tar.gz, a URL, or ORG/NAME[@REVISION] on huggingface.co";

/// Parses one of `names`, which the help then lists.
pub fn one_of<T>(names: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    one_of(["squad", "cmrc", "dureader"])
}

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// What computes [default: native on the CPU, pjrt elsewhere]
    #[arg(long, value_parser = one_of::<Engine>(Engine::ALL.iter().map(|engine| engine.name())))]
    engine: Option<Engine>,
    /// Where it computes
    #[arg(long, default_value = "cpu", value_parser = one_of::<Device>(Device::ALL.iter().map(|device| device.name())))]
    device: Device,
    /// The element type of matrix products
    #[arg(long, default_value = "f32", value_parser = one_of::<Precision>(Precision::ALL.iter().map(|p| p.name())))]
    precision: Precision,
    /// Threads on the CPU [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// A PJRT plugin's library, in place of the one found for the device
    #[arg(long, value_name = "PATH")]
    plugin: Option<PathBuf>,
}

impl EngineArgs {
    /// The options for an encoder. It also holds tokenizing to the number of threads.
    pub fn apply(self, offline: bool) -> Result<EncoderOptions> {
        let mut options = EncoderOptions::new()
            .device(self.device)
            .precision(self.precision)
            .offline(offline)
            .install_runtime(true);
        options = set(options, self.engine, EncoderOptions::engine);
        options = set(options, self.plugin, EncoderOptions::plugin);
        options = set(options, self.threads.map(usize::from), EncoderOptions::threads);
        options.checked_engine().map_err(|error| Usage(error.to_string()))?;
        limit_tokenizer_threads(self.threads)?;
        Ok(options)
    }
}

pub fn limit_tokenizer_threads(threads: Option<NonZeroUsize>) -> Result<()> {
    if let (Some(threads), Ok(cores)) = (threads, std::thread::available_parallelism())
        && threads < cores
    {
        rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global()?;
    }
    Ok(())
}

/// A question-answering model and how to run it. What is unset is as the model remembers it, or the default.
#[derive(Args)]
pub struct QaModelArgs {
    #[arg(long, value_name = "HANDLE", default_value = DEFAULT_QA_MODEL, help = MODEL_HELP)]
    model: PathBuf,
    #[command(flatten)]
    windows: WindowArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Windows and answers (a trained model remembers its own)")]
struct WindowArgs {
    /// Tokens in a window, question included [default: 384]
    #[arg(long, value_name = "N")]
    max_seq_length: Option<NonZeroUsize>,
    /// The step from one window to the next, in tokens [default: 128, or less to fit]
    #[arg(long, value_name = "N", conflicts_with = "doc_overlap")]
    doc_stride: Option<NonZeroUsize>,
    /// In place of a step, the tokens that neighbouring windows share
    #[arg(long, value_name = "N")]
    doc_overlap: Option<usize>,
    /// Tokens kept of a question [default: 64]
    #[arg(long, value_name = "N")]
    max_query_length: Option<NonZeroUsize>,
    /// The most tokens in an answer [default: 30]
    #[arg(long, value_name = "N")]
    max_answer_length: Option<NonZeroUsize>,
    /// Candidate answers to list [default: 20]
    #[arg(long, value_name = "N")]
    n_best_size: Option<NonZeroUsize>,
    /// Let the model say that the context holds no answer
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_no_answer: Option<bool>,
    /// Give no answer when its score beats the best span's by more than this [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = finite)]
    null_score_diff_threshold: Option<f64>,
}

impl QaModelArgs {
    pub fn load(self, offline: bool) -> Result<QuestionAnswerer> {
        let windows = self.windows;
        let mut options = QaOptions::new().encoder(self.engine.apply(offline)?);
        options = set(options, windows.max_seq_length.map(usize::from), QaOptions::max_seq_length);
        options = set(options, windows.doc_stride.map(usize::from), QaOptions::doc_stride);
        options = set(options, windows.doc_overlap, QaOptions::doc_overlap);
        options =
            set(options, windows.max_query_length.map(usize::from), QaOptions::max_query_length);
        options =
            set(options, windows.max_answer_length.map(usize::from), QaOptions::max_answer_length);
        options = set(options, windows.n_best_size.map(usize::from), QaOptions::n_best_size);
        options = set(options, windows.allow_no_answer, QaOptions::allow_no_answer);
        options =
            set(options, windows.null_score_diff_threshold, QaOptions::null_score_diff_threshold);
        Ok(options.load(self.model)?)
    }
}

/// Calls a builder's `setter` if the user gave a value.
pub fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or("expected a number, such as -1.5")
}
