use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use diptych::data::{NullOdds, PredictedTexts, QaDataset};
use diptych::qa::metrics::{Evaluation, Metric};

use crate::failure::Usage;
use crate::options::{metric_parser, set};
use crate::output::Output;
use crate::reading::ReadArgs;

#[derive(Args)]
pub struct Evaluate {
    /// The labelled questions; `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The answers by question id, such as a predictions.json
    #[arg(long, value_name = "FILE")]
    predictions: PathBuf,
    /// The metric [default: by the file's layout and language]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    /// A null_odds.json, with which to search for the best no-answer threshold
    #[arg(long, value_name = "FILE")]
    null_odds: Option<PathBuf>,
    /// Score only the questions whose `type` starts with this, as in DuReader checklist
    #[arg(long)]
    tag: Option<String>,
    #[command(flatten)]
    reading: ReadArgs,
}

impl Evaluate {
    pub fn run(self) -> Result<()> {
        let files = [&self.input, &self.predictions].into_iter().chain(&self.null_odds);
        if files.filter(|&file| file == Path::new("-")).count() > 1 {
            return Err(Usage(
                "only one file can come from standard input\nhelp: name the others".into(),
            )
            .into());
        }
        let dataset = QaDataset::read(self.reading.input(&self.input))?;
        let predicted = PredictedTexts::read(self.reading.input(&self.predictions))?;
        let null_odds = self
            .null_odds
            .as_ref()
            .map(|file| NullOdds::read(self.reading.input(file)))
            .transpose()?;
        let mut evaluation =
            set(Evaluation::new(&dataset, &predicted), self.metric, Evaluation::metric);
        evaluation = set(evaluation, null_odds.as_ref(), Evaluation::null_odds);
        evaluation = set(evaluation, self.tag.as_deref(), Evaluation::tag);
        Output::Stdout.json_lines([evaluation.run()?])
    }
}
