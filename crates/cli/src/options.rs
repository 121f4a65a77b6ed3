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
pub const MODEL_HELP: &str =
    "A folder, an archive, a URL, or ORG/NAME[@REVISION] on huggingface.co";

/// For each named flag that the user gave, calls the builder's setter of that name.
macro_rules! set_each {
    ($builder:ident, $args:ident: $($name:ident),+) => {
        $(if let Some(value) = $args.$name {
            $builder = $builder.$name(value.into());
        })+
    };
}
pub(crate) use set_each;

/// The names of those flags that the user gave.
macro_rules! given {
    ($args:ident: $($name:ident),+) => {
        [$($args.$name.is_some().then_some(stringify!($name))),+].into_iter().flatten()
    };
}
pub(crate) use given;

/// Refuses the first of `flags`, none of which applies to `what`.
pub fn refuse_flags<'a>(flags: impl IntoIterator<Item = &'a str>, what: &str) -> Result<(), Usage> {
    flags.into_iter().next().map_or(Ok(()), |flag| {
        Err(Usage(format!(
            "--{} does not apply to {what}\nhelp: leave it out",
            flag.replace('_', "-")
        )))
    })
}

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
    /// What computes [default: native on the CPU, pjrt elsewhere unless only tensorflow has CUDA]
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
    /// Refuses what no engine can do.
    pub fn check(&self, offline: bool) -> Result<()> {
        self.checked(offline, EncoderOptions::checked_engine).map(drop)
    }

    /// The options for an encoder. It also holds tokenizing to the number of threads.
    pub fn apply(self, offline: bool) -> Result<EncoderOptions> {
        let options = self.checked(offline, EncoderOptions::checked_engine)?;
        limit_tokenizer_threads(self.threads).map(|()| options)
    }

    /// Likewise, for an encoder that will be trained.
    pub fn apply_for_training(self, offline: bool) -> Result<EncoderOptions> {
        let options = self.checked(offline, EncoderOptions::checked_for_training)?;
        limit_tokenizer_threads(self.threads).map(|()| options)
    }

    fn checked<T>(
        &self,
        offline: bool,
        check: fn(&EncoderOptions) -> Result<T, diptych::encoder::Error>,
    ) -> Result<EncoderOptions> {
        let mut options = EncoderOptions::new()
            .device(self.device)
            .precision(self.precision)
            .offline(offline)
            .install_runtime(true);
        options = set(options, self.engine, EncoderOptions::engine);
        options = set(options, self.plugin.as_ref(), EncoderOptions::plugin);
        options = set(options, self.threads.map(usize::from), EncoderOptions::threads);
        check(&options).map_err(|error| Usage(error.to_string()))?;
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

/// A model, one of its heads, and how to run it. What is unset is as the model remembers it, or the default.
#[derive(Args)]
pub struct ModelArgs {
    #[arg(long, value_name = "HANDLE", default_value = DEFAULT_QA_MODEL)]
    #[arg(help = format!("{MODEL_HELP}; give it several times to average the models' logits"))]
    pub model: Vec<PathBuf>,
    /// The head to use, of a model that has several
    #[arg(long, value_name = "NAME")]
    pub head: Option<String>,
    #[command(flatten)]
    pub windows: WindowArgs,
    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Windows and answers (a trained model remembers its own)")]
pub struct WindowArgs {
    /// Tokens in a row or a window [default: 384 for questions; other heads train at 128]
    #[arg(long, value_name = "N")]
    pub max_seq_length: Option<NonZeroUsize>,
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
    /// Read a paragraph's `title` before its context
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    use_title: Option<bool>,
}

impl ModelArgs {
    pub fn load(self, offline: bool) -> Result<QuestionAnswerer> {
        let options = self.windows.options().encoder(self.engine.apply(offline)?);
        Ok(set(options, self.head, QaOptions::head).load_ensemble(self.model)?)
    }
}

impl WindowArgs {
    /// The flags that were given, and are for question answering alone.
    pub fn given_for_questions(&self) -> impl Iterator<Item = &'static str> + use<> {
        given!(self: doc_stride, doc_overlap, max_query_length, max_answer_length, n_best_size)
            .chain(given!(self: allow_no_answer, null_score_diff_threshold, use_title))
    }

    pub fn options(&self) -> QaOptions {
        let mut options = QaOptions::new();
        set_each!(options, self: max_seq_length, doc_stride, doc_overlap, max_query_length, max_answer_length);
        set_each!(options, self: n_best_size, allow_no_answer, null_score_diff_threshold, use_title);
        options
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
