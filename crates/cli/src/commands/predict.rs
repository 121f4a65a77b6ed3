use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::data::QaDataset;
use diptych::qa::metrics::Metric;

use crate::notices::Progress;
use crate::options::{QaModelArgs, metric_parser};
use crate::output::{Output, refuse_to_replace};

const FILES: [&str; 4] =
    ["predictions.json", "nbest_predictions.json", "null_odds.json", "metrics.json"];

#[derive(Args)]
pub struct Predict {
    /// Questions: SQuAD-style JSON, or JSON Lines, CSV or TSV with `id`, `question` and `context`; `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The folder for predictions.json, nbest_predictions.json, null_odds.json and metrics.json
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The metric, which also decides how "no answer" is spelled [default: by the file's layout and language]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    #[command(flatten)]
    model: QaModelArgs,
}

impl Predict {
    pub fn run(self, offline: bool) -> Result<()> {
        for name in FILES {
            refuse_to_replace(Some(&self.out.join(name)), [&*self.input])?;
        }
        let dataset = QaDataset::read(&self.input)?;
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
}
