use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::excerpt::describe;
use crate::failure::Usage;
use crate::notices::Progress;
use crate::options::ModelArgs;
use crate::output::Output;
use crate::reading::EncodingArg;

#[derive(Args)]
pub struct Answer {
    /// The question
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    question: String,
    /// The text that holds the answer
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        required_unless_present = "context_file",
        conflicts_with = "encoding"
    )]
    context: Option<String>,
    /// A file with that text; `-` is standard input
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
            return Err(
                Usage("the question is empty\nhelp: give one with --question".into()).into()
            );
        }
        let context = match self.context_file {
            Some(file) => self.encoding.read(&file)?,
            None => self.context.unwrap_or_default(),
        };
        let answerer = self.model.load(offline)?;
        // The bar starts after the first batch, when the number of windows is known; a short context needs none.
        let mut progress = None;
        let prediction = answerer.answer_with_progress(&self.question, &context, move |state| {
            if state.windows_done < state.windows_planned {
                let start = || Progress::new("windows", Some(state.windows_planned));
                progress.get_or_insert_with(start).set(state.windows_done);
            }
        })?;
        if self.json {
            Output::Stdout.json_lines([prediction])
        } else {
            // `console` lets CLICOLOR_FORCE overrule NO_COLOR.
            let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            let colour = console::colors_enabled() && !is_refused;
            Output::Stdout.bytes(describe(&prediction, &context, colour).as_bytes())
        }
    }
}
