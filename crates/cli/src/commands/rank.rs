use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use diptych::tasks::{Error, HeadOptions, Ranker};

use crate::failure::Usage;
use crate::options::engine::InferenceArgs;
use crate::options::texts::TextArgs;
use crate::options::{MODEL_HELP, given, refuse_flags, set};
use crate::stdout;

/// Each line repeats its text, so they are not all formatted before the first is printed.
const LINES_AT_ONCE: usize = 64;

#[derive(Args)]
#[command(mut_arg("pairs", |arg| arg.hide(true)))]
pub struct Rank {
    #[arg(long, value_name = "HANDLE", default_value = "cross-encoder/ms-marco-MiniLM-L6-v2")]
    #[arg(help = format!("{MODEL_HELP}. A model that has no head for scoring pairs ranks by the similarity of its embeddings"))]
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
    /// For an embedding model, put this before the query [default: the model's `query` prompt]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    query_prompt: Option<String>,
    /// For an embedding model, put this before each text [default: the model's `document` prompt]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    document_prompt: Option<String>,
    /// The maximum length of the query and a text together, or of each for an embedding model, in tokens [default: the length used in training, or the model's limit]
    #[arg(long, value_name = "N")]
    max_seq_length: Option<NonZeroUsize>,
    #[command(flatten)]
    inference: InferenceArgs,
}

impl Rank {
    pub fn run(self, offline: bool) -> Result<()> {
        let mut options = HeadOptions::new().encoder(self.inference.apply(offline)?);
        options = set(options, self.head.as_ref(), HeadOptions::head);
        options = set(options, self.max_seq_length.map(usize::from), HeadOptions::max_seq_length);
        if self.candidates.source.pairs {
            let remedy = "give single texts, or score pairs with `predict`";
            bail!(Usage(format!("the candidates are pairs\nhelp: {remedy}")));
        }
        let records = self.candidates.open(false)?;
        let progress = self.candidates.source.progress_alone("records");
        let (model, top_k) = (self.load(&options)?, self.top_k.map(usize::from));
        let ranking = match model.rank_records(&self.query, records, top_k, progress) {
            // The file holds pairs. A record that cannot be read is `Error::Data`.
            Err(pairs @ Error::InvalidRecord { .. }) => bail!(Usage::of(pairs)),
            ranking => ranking?,
        };
        ranking.chunks(LINES_AT_ONCE).try_for_each(stdout::json_lines)
    }

    fn load(&self, options: &HeadOptions) -> Result<Ranker> {
        let mut ranker = match options.load_ranker(&self.model)? {
            Ranker::Embedder(ranker) => ranker,
            other => {
                refuse_flags(given!(self: query_prompt, document_prompt), "a cross-encoder")?;
                return Ok(other);
            }
        };
        if let Some(prompt) = &self.query_prompt {
            ranker = ranker.with_query_prompt(prompt)?;
        }
        if let Some(prompt) = &self.document_prompt {
            ranker = ranker.with_document_prompt(prompt)?;
        }
        Ok(Ranker::Embedder(ranker))
    }
}
