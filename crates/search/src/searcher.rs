//! An open index with the models that search it.

use std::fmt;
use std::path::{Path, PathBuf};

use diptych_encoder::{Embedder, EncoderOptions};
use diptych_stream::JobSettings;

use crate::embedder::EmbedderRecord;
use crate::error::{Error, Result};
use crate::hit::Hit;
use crate::index::Index;
use crate::reranker::Reranker;
use crate::scoring::DEFAULT_RERANK_DEPTH;
use crate::snapshot::{Snapshot, check_count, check_query, no_vectors};

/// How to open a [`Searcher`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SearchOptions {
    encoder: EncoderOptions,
    embedder: Option<PathBuf>,
    lexical_only: bool,
    reranker: Option<PathBuf>,
    rerank_depth: Option<usize>,
}

impl SearchOptions {
    /// Options that search with the index's own embedder, if it has one, and with no reranker.
    pub fn new() -> Self {
        Self::default()
    }

    /// The engine, device, precision and threads of the embedder and the reranker, and whether to stay offline.
    pub fn encoder(self, encoder: EncoderOptions) -> Self {
        Self { encoder, ..self }
    }

    /// Where to load the index's embedder from, if it has moved. Another model is refused.
    pub fn embedder(self, handle: impl AsRef<Path>) -> Self {
        Self { embedder: Some(handle.as_ref().into()), ..self }
    }

    /// Whether to search by BM25 alone, and load no embedder, even if the index has vectors: false.
    pub fn lexical_only(self, lexical_only: bool) -> Self {
        Self { lexical_only, ..self }
    }

    /// A cross-encoder that reads the best hits beside the query and orders them again, such as
    /// [`DEFAULT_RERANKER`](crate::DEFAULT_RERANKER).
    pub fn reranker(self, handle: impl AsRef<Path>) -> Self {
        Self { reranker: Some(handle.as_ref().into()), ..self }
    }

    /// How many hits the reranker reads: 20. A search that asks for more hits has all of those read.
    pub fn rerank_depth(self, hits: usize) -> Self {
        Self { rerank_depth: Some(hits), ..self }
    }

    /// Opens the index in `dir`, verifies its files, and then loads the models.
    pub fn open(&self, dir: impl AsRef<Path>) -> Result<Searcher> {
        self.check()?;
        let index = Index::open(dir)?;
        let embedder = match index.snapshot().embedder().filter(|_| !self.lexical_only) {
            Some(record) => {
                let handle = self.embedder.clone().unwrap_or_else(|| record.handle(index.dir()));
                let embedder = self.encoder.load_embedder(&handle)?;
                Some((record.query_embedder(embedder, &handle, &self.encoder)?, record.clone()))
            }
            None if self.embedder.is_some() => return Err(no_vectors()),
            None => None,
        };
        let load_reranker = |handle| Reranker::load(handle, &self.encoder);
        Ok(Searcher {
            index,
            embedder,
            lexical_only: self.lexical_only,
            reranker: self.reranker.as_deref().map(load_reranker).transpose()?,
            rerank_depth: self.rerank_depth.unwrap_or(DEFAULT_RERANK_DEPTH),
        })
    }

    fn check(&self) -> Result<()> {
        if self.lexical_only && self.embedder.is_some() {
            let problem = "an embedder is given for a search that is lexical only";
            return Err(Error::setting(problem, "leave one of the two out"));
        }
        if self.rerank_depth.is_some() && self.reranker.is_none() {
            let remedy = "add --reranker (`reranker` in Rust), or leave the depth out";
            return Err(Error::setting("a depth of reranking is given, and no reranker", remedy));
        }
        self.rerank_depth.map_or(Ok(()), check_count)
    }
}

/// Finds the passages of an index that match a query. A query is text: no word or sign in it is an operator.
///
/// It searches the index as it was when it was opened, until [`Self::refresh`] takes in an update.
pub struct Searcher {
    index: Index,
    /// With the record that it was checked against.
    embedder: Option<(Embedder, EmbedderRecord)>,
    lexical_only: bool,
    reranker: Option<Reranker>,
    rerank_depth: usize,
}

impl Searcher {
    /// Opens the index in `dir`, with its own embedder if it has one. [`SearchOptions`] adds a reranker.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        SearchOptions::new().open(dir)
    }

    /// The `top_k` best passages for `query`, best first. Without vectors, only passages that share a term with it
    /// are found, so there may be none.
    pub fn search(&self, query: &str, top_k: usize) -> Result<Vec<Hit>> {
        Ok(self.search_many(&[query], top_k)?.remove(0))
    }

    /// [`Self::search`] for each query, with the models' work in shared batches.
    pub fn search_many(&self, queries: &[impl AsRef<str>], top_k: usize) -> Result<Vec<Vec<Hit>>> {
        let queries = Vec::from_iter(queries.iter().map(AsRef::as_ref));
        queries.iter().try_for_each(|query| check_query(query, top_k))?;
        let snapshot = self.index.snapshot();
        let vectors = self.embedder.as_ref().map(|(it, _)| it.embed(&queries)).transpose()?;
        let count = if self.reranker.is_some() { self.rerank_depth.max(top_k) } else { top_k };
        let retrieve = |(index, query): (usize, &&str)| {
            let vector = vectors.as_ref().map(|vectors| vectors.row(index).to_vec());
            snapshot.retrieve(query, vector.as_deref(), count)
        };
        let found = queries.iter().enumerate().map(retrieve).collect::<Result<Vec<_>>>()?;
        match &self.reranker {
            Some(reranker) => reranker.rerank(&queries, found, top_k),
            None => Ok(found),
        }
    }

    /// Takes in the newest update of the index, and says whether there was one. If there was none, it costs one small
    /// read. After an error, such as an update that has another embedder, it goes on searching the index as it was.
    pub fn refresh(&self) -> Result<bool> {
        self.index.refresh_if(|newest| self.check_embedder_suits(newest))
    }

    /// The passages in the index.
    pub fn passage_count(&self) -> usize {
        self.index.snapshot().passage_count()
    }

    /// The files that they come from.
    pub fn file_count(&self) -> usize {
        self.index.snapshot().file_count()
    }

    /// Whether the index was built with an embedder, even if this searcher is lexical only.
    pub fn has_vectors(&self) -> bool {
        self.index.snapshot().embedder().is_some()
    }

    /// `settings` with all that decides its hits, so that a job is resumed only with the same index and models.
    pub(crate) fn job_settings(&self, settings: JobSettings) -> JobSettings {
        let reranker = self.reranker.as_ref().map(|it| it.classifier.model());
        settings
            .with("index", self.index.snapshot().manifest)
            .with("embedder", self.embedder.as_ref().map(|(it, _)| crate::embedder::settings(it)))
            .with("reranker", reranker.map(|model| model.view().settings(model.preprocessor())))
            .with("rerank_depth", reranker.map(|_| self.rerank_depth))
    }

    fn check_embedder_suits(&self, newest: &Snapshot) -> Result<()> {
        let suits = match (&self.embedder, newest.embedder()) {
            (Some((_, own)), Some(its)) => own.embeds_queries_like(its),
            (own, its) => self.lexical_only || own.is_none() && its.is_none(),
        };
        let problem = "the index's embedder has changed since the index was opened";
        if suits { Ok(()) } else { Err(Error::setting(problem, "open the index again")) }
    }
}

impl fmt::Debug for Searcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Searcher").field("index", &self.index).finish_non_exhaustive()
    }
}
