//! The flags that choose a model and a head, and say how questions are answered.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::ArgPredicate;
use diptych::encoder::EncoderOptions;
use diptych::qa::{QaOptions, QuestionAnswerer};
use diptych::search::DEFAULT_READER;

use super::engine::InferenceArgs;
use super::{MODEL_HELP, given, set, set_each};
use crate::failure::Usage;

const DEFAULT_N_BEST_SIZE: usize = 20;
const DEFAULT_QA_MODEL: &str = "distilbert/distilbert-base-cased-distilled-squad";

#[derive(Args)]
pub struct ModelArgs {
    #[arg(long, value_name = "HANDLE", default_value = DEFAULT_QA_MODEL)]
    #[arg(
        default_value_if("index", ArgPredicate::IsPresent, DEFAULT_READER),
        hide_default_value = true
    )]
    #[arg(help = format!("{MODEL_HELP}. Repeat it for an ensemble, which averages the models' logits [default: {DEFAULT_QA_MODEL}, or with --index {DEFAULT_READER}]"))]
    pub model: Vec<PathBuf>,
    /// The head to use, if the model has several
    #[arg(long, value_name = "NAME")]
    pub head: Option<String>,
    #[command(flatten)]
    pub answers: AnswerArgs,
    #[command(flatten)]
    pub inference: InferenceArgs,
}

#[derive(Args)]
#[command(
    next_help_heading = "Windows and answers (a fine-tuned model's own settings replace these defaults)"
)]
pub struct AnswerArgs {
    /// The maximum sequence length, in tokens [default: 384 for questions; for other heads, the length used in training]
    #[arg(long, value_name = "N")]
    max_seq_length: Option<NonZeroUsize>,
    #[command(flatten)]
    windows: WindowArgs,
    /// The maximum length of an answer, in tokens [default: 30]
    #[arg(long, value_name = "N")]
    max_answer_length: Option<NonZeroUsize>,
    /// The number of candidate answers in the n-best list [default: 20]
    #[arg(long, value_name = "N")]
    n_best_size: Option<NonZeroUsize>,
    /// Let the model say that the context holds no answer, as in SQuAD 2.0 [default: false, or with --index, whether the model was trained to]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_no_answer: Option<bool>,
    /// Give no answer if the no-answer score exceeds the best span's score by more than X [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = finite)]
    null_score_diff_threshold: Option<f64>,
}

// How a question and a long context are cut into sliding windows.
#[derive(Args)]
pub struct WindowArgs {
    /// The step from the start of one sliding window to the next, in tokens [default: 128, less if windows are shorter, and more for long windows of ModernBERT and the like]
    #[arg(long, value_name = "N", conflicts_with = "doc_overlap")]
    doc_stride: Option<NonZeroUsize>,
    /// The number of tokens that neighbouring windows share; an alternative to --doc-stride
    #[arg(long, value_name = "N")]
    doc_overlap: Option<usize>,
    /// The maximum length of a question, in tokens; a longer one is truncated [default: 64]
    #[arg(long, value_name = "N")]
    max_query_length: Option<NonZeroUsize>,
    /// Put each paragraph's `title` before its context
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    use_title: Option<bool>,
}

impl ModelArgs {
    pub fn load_reader(&self, encoder: EncoderOptions) -> Result<QuestionAnswerer> {
        let options = self.answers.options().encoder(encoder);
        Ok(set(options, self.head.as_ref(), QaOptions::head).load_ensemble(&self.model)?)
    }
}

impl AnswerArgs {
    /// Makes the n-best list long enough to show `count` answers, unless its size was given.
    pub fn list_at_least(&mut self, count: NonZeroUsize) -> Result<(), Usage> {
        match self.n_best_size {
            Some(size) if size < count => Err(Usage(
                "--top-k is more than --n-best-size\nhelp: leave --n-best-size out".into(),
            )),
            Some(_) => Ok(()),
            None => {
                self.n_best_size = Some(count).filter(|count| count.get() > DEFAULT_N_BEST_SIZE);
                Ok(())
            }
        }
    }

    /// The flags that were given, and are for question answering alone.
    pub fn given_for_questions(&self) -> impl Iterator<Item = &'static str> + use<> {
        let own = given!(self: max_answer_length, n_best_size, allow_no_answer, null_score_diff_threshold);
        self.windows.given().chain(own)
    }

    pub fn options(&self) -> QaOptions {
        let mut options = self.windows.options();
        set_each!(options, self: max_seq_length, max_answer_length, n_best_size);
        set_each!(options, self: allow_no_answer, null_score_diff_threshold);
        options
    }
}

impl WindowArgs {
    pub fn given(&self) -> impl Iterator<Item = &'static str> + use<> {
        given!(self: doc_stride, doc_overlap, max_query_length, use_title)
    }

    pub fn options(&self) -> QaOptions {
        let mut options = QaOptions::new();
        set_each!(options, self: doc_stride, doc_overlap, max_query_length, use_title);
        options
    }
}

fn finite(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or("expected a number, such as -1.5")
}
