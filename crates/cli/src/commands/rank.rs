use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use diptych::tasks::HeadOptions;
use serde::Serialize;

use crate::failure::Usage;
use crate::options::engine::EngineArgs;
use crate::options::texts::TextArgs;
use crate::options::{MODEL_HELP, set};
use crate::stdout;

#[derive(Args)]
#[command(mut_arg("pairs", |arg| arg.hide(true)))]
pub struct Rank {
    #[arg(long, value_name = "HANDLE", default_value = "cross-encoder/ms-marco-MiniLM-L6-v2", help = MODEL_HELP)]
    model: PathBuf,
    /// The head to use, if the model has several
    #[arg(long, value_name = "NAME")]
    head: Option<String>,
    /// The query that each text is scored against
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    query: String,
    #[command(flatten)]
    candidates: TextArgs,
    /// List only the N texts that score highest
    #[arg(long, value_name = "N")]
    top_k: Option<NonZeroUsize>,
    /// The maximum length of the query and a text together, in tokens [default: the length used in training, or the model's limit]
    #[arg(long, value_name = "N")]
    max_seq_length: Option<NonZeroUsize>,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Serialize)]
struct Line<'a> {
    index: usize,
    score: f32,
    text: &'a str,
}

impl Rank {
    pub fn run(self, offline: bool) -> Result<()> {
        let mut options = HeadOptions::new().encoder(self.engine.apply(offline)?);
        options = set(options, self.head, HeadOptions::head);
        options = set(options, self.max_seq_length.map(usize::from), HeadOptions::max_seq_length);
        let mut source = self.candidates.open()?;
        let records = source.by_ref().collect::<Result<Vec<_>, _>>()?;
        if records.is_empty() {
            log::warn!("{} has no records", source.file().unwrap_or("the input"));
        } else if records.iter().any(|record| record.text_b.is_some()) {
            let remedy = "give single texts, or score pairs with `predict`";
            bail!(Usage(format!("the candidates are pairs\nhelp: {remedy}")));
        }
        let texts = Vec::from_iter(records.iter().map(|record| &record.text));
        let ranking = options.load_classifier(&self.model)?.rank(&self.query, &texts)?;
        let best = ranking.iter().take(self.top_k.map_or(usize::MAX, usize::from));
        stdout::json_lines(best.map(|found| Line {
            index: records[found.index].index,
            score: found.score,
            text: texts[found.index],
        }))
    }
}
