//! The flags that say how an index is searched.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::RangedU64ValueParser;
use diptych::encoder::EncoderOptions;
use diptych::search::{
    DEFAULT_RERANKER, IndexAnswerer, MAX_QUERY_BYTES, MAX_TOP_K, SearchOptions, Searcher,
};

use super::model::ModelArgs;
use super::{given, refuse_flags, set, set_each};
use crate::failure::Usage;

const HEADING: &str = "Searching an index";

#[derive(Args)]
pub struct SearchArgs {
    #[arg(long, value_name = "HANDLE", help_heading = HEADING)]
    #[arg(num_args = 0..=1, default_missing_value = DEFAULT_RERANKER)]
    #[arg(help = format!("Score the best passages again with a cross-encoder, which is slower and more accurate. With no HANDLE it is {DEFAULT_RERANKER}"))]
    pub reranker: Option<PathBuf>,
    /// The number of passages that the reranker scores for each query [default: 20]
    #[arg(long, value_name = "N", requires = "reranker", help_heading = HEADING)]
    #[arg(value_parser = passage_count())]
    pub rerank_depth: Option<usize>,
    /// Where the index's embedder is now, if it has moved. Another model is refused [default: where it was when the index was built]
    #[arg(long, value_name = "HANDLE", help_heading = HEADING)]
    pub embedder: Option<PathBuf>,
    /// Match words alone, and load no embedder, even if the index has vectors
    #[arg(long, conflicts_with = "embedder", help_heading = HEADING)]
    pub lexical_only: bool,
}

impl SearchArgs {
    pub fn given(&self) -> impl Iterator<Item = &'static str> + use<> {
        given!(self: reranker, rerank_depth, embedder)
            .chain(self.lexical_only.then_some("lexical_only"))
    }

    /// Whether `searcher`, which was opened with these flags, has an embedder or a reranker.
    pub fn runs_a_model(&self, searcher: &Searcher) -> bool {
        self.reranker.is_some() || (searcher.has_vectors() && !self.lexical_only)
    }

    /// `encoder` says how the embedder and the reranker run.
    pub fn options(&self, encoder: EncoderOptions) -> SearchOptions {
        let mut options = SearchOptions::new().encoder(encoder).lexical_only(self.lexical_only);
        set_each!(options, self: rerank_depth);
        options = set(options, self.embedder.as_ref(), SearchOptions::embedder);
        set(options, self.reranker.as_ref(), SearchOptions::reranker)
    }
}

/// The flags of a command whose questions are answered from an index, if one is given.
#[derive(Args)]
pub struct IndexArgs {
    /// Answer from the documents in this index, which `diptych index` builds. The questions then need no context
    #[arg(long, value_name = "DIR", help_heading = HEADING)]
    pub index: Option<PathBuf>,
    /// The number of passages that the reader reads for each question [default: 5]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    #[arg(value_parser = passage_count())]
    passages: Option<usize>,
    /// Add the passages that were read to the JSON, as `hits`, or with --out, write them to hits.json
    #[arg(long, help_heading = HEADING)]
    pub show_hits: bool,
    #[command(flatten)]
    search: SearchArgs,
}

impl IndexArgs {
    /// Opens the index, if one is given, and only then loads its reader, which may have to be downloaded.
    pub fn load(
        &self,
        model: &ModelArgs,
        encoder: &EncoderOptions,
    ) -> Result<Option<IndexAnswerer>> {
        let Some(dir) = &self.index else { return Ok(None) };
        let searcher = self.search.options(encoder.clone()).open(dir)?;
        let answerer = IndexAnswerer::new(searcher, model.load_reader(encoder.clone())?)?;
        Ok(Some(set(answerer, self.passages, IndexAnswerer::passages).show_hits(self.show_hits)))
    }

    /// Refuses the other flags if there is no index. clap's `requires` would let them pass beside a flag that
    /// conflicts with `--index`.
    pub fn check(&self) -> Result<(), Usage> {
        let flags = given!(self: passages)
            .chain(self.show_hits.then_some("show_hits"))
            .chain(self.search.given());
        refuse_flags(flags.filter(|_| self.index.is_none()), "a command without --index")
    }
}

/// Parses a number of passages to find for one query.
pub fn passage_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=MAX_TOP_K as u64)
}

/// Refuses a `text` that no index would take, before a model is loaded. `flag` is the flag that gave it.
pub fn check_query(text: &str, flag: &str) -> Result<(), Usage> {
    if text.trim().is_empty() {
        Err(Usage(format!("the {flag} is empty\nhelp: give one with --{flag}")))
    } else if text.len() > MAX_QUERY_BYTES {
        let length = text.len();
        Err(Usage(format!(
            "the {flag} has {length} bytes, and the limit is {MAX_QUERY_BYTES}\nhelp: shorten it"
        )))
    } else {
        Ok(())
    }
}
