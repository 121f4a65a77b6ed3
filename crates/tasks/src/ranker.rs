//! A model that ranks in whichever way it can.

use std::path::Path;

use diptych_data::TextRecords;
use diptych_encoder::{Embedder, HeadOrEmbedder};

use crate::error::Result;
use crate::options::HeadOptions;
use crate::ranking::{Ranked, RankedRecord};
use crate::sequence::Classifier;
use crate::similarity::EmbeddingRanker;

/// A model that orders texts by how well each goes with a query.
///
/// ```no_run
/// use diptych_tasks::Ranker;
///
/// let ranker = Ranker::load("sentence-transformers/all-MiniLM-L6-v2")?;
/// let ranking = ranker.rank("When does the ferry leave?", &["Soup is served.", "It leaves at dawn."])?;
/// assert_eq!(ranking[0].index, 1);
/// # Ok::<(), diptych_tasks::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a program holds one or two")]
pub enum Ranker {
    /// The model has a sequence head, which reads the query and each text together.
    CrossEncoder(Classifier),
    /// The model has no sequence head, so its embeddings are compared.
    Embedder(EmbeddingRanker),
}

impl HeadOptions {
    /// Loads a model with its sequence head, or as an embedder if it has none and no head is named.
    pub fn load_ranker(&self, handle: impl AsRef<Path>) -> Result<Ranker> {
        self.refuse_tag_settings()?;
        let (handle, length) = (handle.as_ref(), self.max_seq_length);
        let (mut embedder, heads) =
            match HeadOrEmbedder::load(handle, self.head.as_deref(), &self.encoder)? {
                HeadOrEmbedder::Head(model) => {
                    return Classifier::new(model, length).map(Ranker::CrossEncoder);
                }
                HeadOrEmbedder::Embedder(embedder, heads) => (embedder, heads),
            };
        if heads.is_empty() {
            log::info!(
                "{} has no head that scores pairs, so it ranks by embeddings",
                handle.display()
            );
        } else {
            log::warn!(
                "{} has no head that scores pairs, only {}, so it ranks by embeddings, which it may not be trained for",
                handle.display(),
                heads.join(" and ")
            );
        }
        if let Some(length) = length {
            let preprocessor = embedder.preprocessor().clone().with_seq_length(length)?;
            embedder = Embedder::new(preprocessor, embedder.encoder().clone())?;
        }
        EmbeddingRanker::new(embedder).map(Ranker::Embedder)
    }
}

impl Ranker {
    /// Loads a model from any handle. [`HeadOptions::load_ranker`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self> {
        HeadOptions::new().load_ranker(handle)
    }

    /// Orders `candidates` by how well each goes with `query`, the best first.
    pub fn rank(&self, query: &str, candidates: &[impl AsRef<str>]) -> Result<Vec<Ranked>> {
        match self {
            Self::CrossEncoder(model) => model.rank(query, candidates),
            Self::Embedder(model) => model.rank(query, candidates),
        }
    }

    /// [`rank`](Self::rank) for a stream of single texts, as [`Classifier::rank_records`] describes it.
    pub fn rank_records(
        &self,
        query: &str,
        records: TextRecords,
        top_k: Option<usize>,
        on_progress: impl FnMut(usize),
    ) -> Result<Vec<RankedRecord>> {
        match self {
            Self::CrossEncoder(model) => model.rank_records(query, records, top_k, on_progress),
            Self::Embedder(model) => model.rank_records(query, records, top_k, on_progress),
        }
    }
}
