use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use diptych::qa::QaOptions;

use crate::excerpt::describe;
use crate::failure::Usage;
use crate::notices::Progress;
use crate::options::model::ModelArgs;
use crate::options::reading::EncodingArg;
use crate::options::set;
use crate::options::texts::warn_of_file_names;
use crate::stdout;

#[derive(Args)]
pub struct Answer {
    /// The question to answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    question: String,
    /// The context: the text in which to find the answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(required_unless_present = "context_file", conflicts_with = "encoding")]
    context: Option<String>,
    /// A file that holds the context; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "context")]
    context_file: Option<PathBuf>,
    /// Print the answer and the n-best list as JSON, with offsets in code points
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    encoding: EncodingArg,
    #[command(flatten)]
    model: ModelArgs,
}

impl Answer {
    pub fn run(self, offline: bool) -> Result<()> {
        if self.question.trim().is_empty() {
            bail!(Usage("the question is empty\nhelp: give one with --question".into()));
        }
        let context = match self.context_file {
            Some(file) => self.encoding.input(&file).read_to_string()?,
            None => {
                warn_of_file_names(self.context.as_slice(), "to read the file, use --context-file");
                self.context.unwrap_or_default()
            }
        };
        let ModelArgs { model, head, answers, inference } = self.model;
        let encoder = inference.apply(offline)?.keep_packed_weights(true);
        let options = set(answers.options().encoder(encoder), head, QaOptions::head);
        let answerer = options.load_ensemble(model)?;
        // The bar starts after the first batch, when the number of windows is known; a short context needs none.
        let mut progress = None;
        let prediction = answerer.answer_with_progress(&self.question, &context, move |state| {
            if state.windows_done < state.windows_planned {
                let start = || Progress::new("windows", Some(state.windows_planned));
                progress.get_or_insert_with(start).set(state.windows_done);
            }
        })?;
        // The process is about to end, which frees a vocabulary's many strings sooner than dropping them does.
        if inference.needs_no_runtime() {
            std::mem::forget(answerer);
        }
        if self.json {
            stdout::json_lines([prediction])
        } else {
            // `console` lets CLICOLOR_FORCE overrule NO_COLOR.
            let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            let colour = console::colors_enabled() && !is_refused;
            stdout::verbatim(&describe(&prediction, &context, colour))
        }
    }
}
