use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::tasks::HeadOptions;
use serde::Serialize;

use crate::failure::Usage;
use crate::options::{EngineArgs, MODEL_HELP, set};
use crate::output::Output;
use crate::records::{CHUNK_RECORDS, TextArgs};

#[derive(Args)]
#[command(mut_arg("pairs", |arg| arg.hide(true)))]
pub struct Rank {
    #[arg(long, value_name = "HANDLE", default_value = "cross-encoder/ms-marco-MiniLM-L6-v2", help = MODEL_HELP)]
    model: PathBuf,
    /// The head to use, of a model that has several
    #[arg(long, value_name = "NAME")]
    head: Option<String>,
    /// What the texts are compared with
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    query: String,
    #[command(flatten)]
    candidates: TextArgs,
    /// List only the best N
    #[arg(long, value_name = "N")]
    top_k: Option<NonZeroUsize>,
    /// Tokens in a row of the query and a text [default: as in training, or the model's limit]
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
        let options = set(
            HeadOptions::new().encoder(self.engine.apply(offline)?),
            self.head,
            HeadOptions::head,
        );
        let options =
            set(options, self.max_seq_length.map(usize::from), HeadOptions::max_seq_length);
        let (mut texts, mut indices) = (Vec::new(), Vec::new());
        self.candidates.open()?.for_each_chunk(CHUNK_RECORDS, true, |records| {
            if records.iter().any(|record| record.text_b.is_some()) {
                return Err(Usage("the candidates are pairs\nhelp: give single texts, or score pairs with `predict`".into()).into());
            }
            texts.extend(records.iter().map(|record| record.text.clone()));
            indices.extend(records.iter().map(|record| record.index));
            Ok(())
        })?;
        let ranking = options.load_classifier(&self.model)?.rank(&self.query, &texts)?;
        let best = ranking.iter().take(self.top_k.map_or(usize::MAX, usize::from));
        Output::Stdout.json_lines(best.map(|found| Line {
            index: indices[found.index],
            score: found.score,
            text: &texts[found.index],
        }))
    }
}
