//! The stages of a search: embed the query, retrieve passages, and rerank them.

use std::sync::Arc;

use diptych_search::{Hit, MAX_QUERY_BYTES};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::models::{IndexModels, embed};
use super::retriever::Retriever;
use crate::call::{Call, empty};
use crate::exchange::Stages;
use crate::limits::Limits;
use crate::refusal::{Refusal, Result};

/// What the index's routes share.
pub(super) struct IndexService {
    pub retriever: Retriever,
    pub models: IndexModels,
    /// A permit for each request in hand, from its first stage to its last.
    requests: Semaphore,
}

/// The fields of a request that say how its passages are found.
#[derive(Clone, Copy)]
pub(super) struct Method {
    pub lexical_only: Option<bool>,
    pub rerank: Option<bool>,
    pub truncate: Option<bool>,
}

/// A search that has passed its checks.
pub(super) struct Search {
    /// The name of the query's field in the body.
    field: &'static str,
    pub query: Arc<str>,
    top_k: usize,
    method: Method,
}

impl IndexService {
    pub fn new(retriever: Retriever, models: IndexModels, limits: &Limits) -> Self {
        Self { retriever, models, requests: Semaphore::new(limits.max_concurrent_requests) }
    }

    /// Takes a request in hand, until the permit is dropped. It never waits.
    pub fn admit(&self) -> Result<SemaphorePermit<'_>> {
        let overloaded = |_| Refusal::overloaded("the index is overloaded with requests");
        self.requests.try_acquire().map_err(overloaded)
    }

    pub fn check(
        &self,
        call: &Call<'_>,
        (field, query): (&'static str, String),
        top_k: usize,
        method: Method,
    ) -> Result<Search> {
        call.check_inputs(field, 1)?;
        call.count_text(&query);
        if query.trim().is_empty() {
            return Err(empty(field));
        } else if query.len() > MAX_QUERY_BYTES {
            return Err(Refusal::invalid(
                format_args!(
                    "`{field}` has {} bytes, and the limit is {MAX_QUERY_BYTES}",
                    query.len()
                ),
                "shorten it",
            ));
        } else if method.rerank == Some(true) && self.models.reranker.is_none() {
            let remedy = "leave it out, or start the server with --reranker";
            return Err(Refusal::invalid(
                "`rerank` is true, but the index has no reranker",
                remedy,
            ));
        }
        Ok(Search { field, query: query.into(), top_k, method })
    }

    /// The hits, best first, as the library's `Searcher` gives them.
    pub async fn find(&self, stages: &mut Stages<'_, '_>, search: &Search) -> Result<Vec<Hit>> {
        let &Search { field, top_k, method, .. } = search;
        let snapshot = self.retriever.snapshot().await;
        let uses_vectors = snapshot.embedder().is_some() && method.lexical_only != Some(true);
        let mut vector = None;
        if let Some(model) = self.models.embedder.clone().filter(|_| uses_vectors) {
            let query = Arc::clone(&search.query);
            let embedding =
                stages.run(move |call| embed(call, &model, (field, &query), method.truncate));
            vector = Some(embedding.await?);
        }

        let (query, reranker) = (Arc::clone(&search.query), self.models.reranker.clone());
        let reranker = reranker.filter(|_| method.rerank != Some(false));
        let count = reranker.as_ref().map_or(top_k, |reranker| reranker.depth.max(top_k));
        let (hits, bytes) =
            self.retriever.retrieve(snapshot, Arc::clone(&query), vector, count).await?;
        stages.visit.passages = Some(hits.len());
        stages.hold_text(bytes)?;
        match reranker {
            Some(reranker) => {
                stages.run(move |call| reranker.rerank(call, &query, hits, top_k)).await
            }
            None => Ok(hits),
        }
    }
}
