use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use diptych::encoder::EncoderOptions;
use diptych::search::IndexAnswerer;

use crate::excerpt::{describe, describe_sourced};
use crate::failure::Usage;
use crate::notices::Progress;
use crate::options::model::ModelArgs;
use crate::options::reading::EncodingArg;
use crate::options::search::{IndexArgs, check_query};
use crate::options::texts::warn_of_file_names;
use crate::options::{given, refuse_flags};
use crate::stdout;

#[derive(Args)]
#[command(mut_arg("show_hits", |arg| arg.requires("json").help("Add the passages that were read to the JSON, as `hits`")))]
#[command(group(ArgGroup::new("source").args(["context", "context_file", "index"]).required(true)))]
pub struct Answer {
    /// The question to answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    question: String,
    /// The context: the text in which to find the answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "encoding")]
    context: Option<String>,
    /// A file that holds the context; `-` is standard input
    #[arg(long, value_name = "FILE")]
    context_file: Option<PathBuf>,
    /// Print the answer and the n-best list as JSON, with offsets in code points
    #[arg(long)]
    json: bool,
    /// With --index, show the runners-up too: N answers in all, each with its source [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "json")]
    top_k: Option<NonZeroUsize>,
    #[command(flatten)]
    index: IndexArgs,
    #[command(flatten)]
    encoding: EncodingArg,
    #[command(flatten)]
    model: ModelArgs,
}

impl Answer {
    pub fn run(mut self, offline: bool) -> Result<()> {
        if self.question.trim().is_empty() {
            bail!(Usage("the question is empty\nhelp: give one with --question".into()));
        }
        self.index.check()?;
        if self.index.index.is_some() {
            check_query(&self.question, "question")?;
            refuse_flags(self.encoding.given(), "an index, whose documents are already read")?;
            self.top_k.into_iter().try_for_each(|count| self.model.answers.list_at_least(count))?;
        } else {
            refuse_flags(given!(self: top_k), "a command without --index")?;
        }
        let encoder = self.model.inference.apply(offline)?.keep_packed_weights(true);
        match self.index.load(&self.model, &encoder)? {
            Some(answerer) => self.answer_from_index(answerer),
            None => self.answer_from_context(encoder),
        }
    }

    fn answer_from_index(&self, answerer: IndexAnswerer) -> Result<()> {
        let prediction = answerer.answer(&self.question)?;
        self.release(answerer);
        if self.json {
            return stdout::json_lines([prediction]);
        }
        let count = self.top_k.map_or(1, usize::from);
        stdout::verbatim(&describe_sourced(&prediction, count, has_colour()))
    }

    fn answer_from_context(&self, encoder: EncoderOptions) -> Result<()> {
        let context = match &self.context_file {
            Some(file) => self.encoding.input(file).read_to_string()?,
            None => {
                warn_of_file_names(self.context.as_slice(), "to read the file, use --context-file");
                self.context.clone().unwrap_or_default()
            }
        };
        let answerer = self.model.load_reader(encoder)?;
        // The bar starts after the first batch, when the number of windows is known; a short context needs none.
        let mut progress = None;
        let prediction = answerer.answer_with_progress(&self.question, &context, move |state| {
            if state.windows_done < state.windows_planned {
                let start = || Progress::new("windows", Some(state.windows_planned));
                progress.get_or_insert_with(start).set(state.windows_done);
            }
        })?;
        self.release(answerer);
        if self.json {
            stdout::json_lines([prediction])
        } else {
            stdout::verbatim(&describe(&prediction, &context, has_colour()))
        }
    }

    /// The process is about to end, which frees a vocabulary's many strings sooner than dropping them does.
    fn release<T>(&self, answerer: T) {
        if self.model.inference.needs_no_runtime() {
            std::mem::forget(answerer);
        }
    }
}

fn has_colour() -> bool {
    // `console` lets CLICOLOR_FORCE overrule NO_COLOR.
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    console::colors_enabled() && !is_refused
}
