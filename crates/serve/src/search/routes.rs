//! `/search`, `/ask` and `/index`.

use std::sync::Arc;

use diptych_qa::Settings;
use diptych_search::{Hit, MAX_TOP_K};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::models::{Reader, ReadingHead, query_embedder};
use super::schemas;
use super::stages::{IndexService, Method, Search};
use crate::call::{Call, in_range};
use crate::catalog::Scope;
use crate::exchange::Stages;
use crate::limits::{MAX_ANSWER_TOKENS, MAX_ANSWERS};
use crate::refusal::{Refusal, Result};
use crate::route::Route;

const DEFAULT_TOP_K: usize = 10;

/// The server's settings for a question whose request does not give its own.
#[derive(Clone, Copy)]
pub(super) struct AskDefaults {
    pub passages: usize,
    pub null_score_diff_threshold: Option<f64>,
}

pub(super) fn all(index: IndexService, defaults: AskDefaults) -> Vec<Route> {
    let index = Arc::new(index);
    let (searched, asked) = (Arc::clone(&index), Arc::clone(&index));
    vec![
        Route::staged("/search", "Find the passages that suit a query", move |stages| {
            Box::pin(search(Arc::clone(&searched), stages))
        })
        .declaring::<SearchRequest, SearchReply>(),
        Route::staged("/ask", "Answer a question from the index's documents", move |stages| {
            Box::pin(ask(Arc::clone(&asked), defaults, stages))
        })
        .declaring::<AskRequest, schemas::IndexPrediction>(),
        Route::get_async("/index", "Describe the index and its models", move |scope, _| {
            describe(Arc::clone(&index), describe_reader(&index.models.reader, scope))
        }),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct SearchRequest {
    /// Plain text, in which no character has a special meaning.
    query: String,
    /// The most hits: 10.
    #[schemars(range(min = 1, max = MAX_TOP_K))]
    top_k: Option<usize>,
    /// Whether to search by terms alone, even if the index has vectors: false.
    lexical_only: Option<bool>,
    /// Whether the server's reranker orders the passages: true if it has one.
    rerank: Option<bool>,
    /// Whether a query that is too long for the embedder is cut, and not refused. The default is the server's setting.
    truncate: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct SearchReply {
    /// Best first.
    #[schemars(with = "Vec<schemas::Hit>")]
    hits: Vec<Hit>,
}

async fn search(index: Arc<IndexService>, stages: &mut Stages<'_, '_>) -> Result<Vec<u8>> {
    let (_in_hand, checker) = (index.admit()?, Arc::clone(&index));
    let search = stages.prepare(move |call| {
        let SearchRequest { query, top_k, lexical_only, rerank, truncate } = call.parse()?;
        let top_k = in_range("top_k", top_k, 1..=MAX_TOP_K)?.unwrap_or(DEFAULT_TOP_K);
        checker.check(call, ("query", query), top_k, Method { lexical_only, rerank, truncate })
    });
    let search = search.await?;
    let hits = index.find(stages, &search).await?;
    stages
        .finish(0, move || serde_json::to_vec(&SearchReply { hits }).map_err(Refusal::failed))
        .await
}

#[derive(Deserialize, JsonSchema)]
struct AskRequest {
    /// Plain text, in which no character has a special meaning.
    question: String,
    /// The reader, as `NAME` or `NAME/HEAD`. The default is the one that `GET /index` names.
    model: Option<String>,
    /// How many of the best passages are read. The default is the server's setting, which is usually 5.
    #[schemars(range(min = 1, max = MAX_TOP_K))]
    passages: Option<usize>,
    /// The most spans in `n_best`. The default is the reader's own number, which is usually 20.
    #[schemars(range(min = 1, max = MAX_ANSWERS))]
    top_k: Option<usize>,
    /// The most tokens in an answer. The default is the reader's own number, which is usually 30.
    #[schemars(range(min = 1, max = MAX_ANSWER_TOKENS))]
    max_answer_length: Option<usize>,
    /// Whether `answer` may be null because the documents have none: true if the reader can abstain.
    allow_no_answer: Option<bool>,
    /// There is no answer if `null_odds` is above this. The default is the server's setting, or else the reader's own, or else 0.
    null_score_diff_threshold: Option<f64>,
    /// Whether the reply has `hits`, the passages that were read: false.
    show_hits: Option<bool>,
    /// Whether to search by terms alone, even if the index has vectors: false.
    lexical_only: Option<bool>,
    /// Whether the server's reranker orders the passages: true if it has one.
    rerank: Option<bool>,
    /// Whether a question that is too long for a model is cut, and not refused. The default is the server's setting.
    truncate: Option<bool>,
}

/// A question that has passed its checks.
struct Question {
    search: Search,
    reader: ReadingHead,
    settings: Settings,
    top_k: Option<usize>,
    show_hits: bool,
    truncate: Option<bool>,
}

fn check_question(
    index: &IndexService,
    defaults: AskDefaults,
    call: &Call<'_>,
) -> Result<Question> {
    let request: AskRequest = call.parse()?;
    let AskRequest { allow_no_answer, null_score_diff_threshold, .. } = request;
    let AskRequest { lexical_only, rerank, truncate, .. } = request;
    let reader = index.models.reader.choose(call.scope, request.model.as_deref())?;
    let passages = in_range("passages", request.passages, 1..=MAX_TOP_K)?;
    let top_k = in_range("top_k", request.top_k, 1..=MAX_ANSWERS)?;
    let own = reader.answerer().settings();
    let settings = Settings {
        max_answer_length: in_range(
            "max_answer_length",
            request.max_answer_length,
            1..=MAX_ANSWER_TOKENS,
        )?,
        // A probability is a share of the n-best list, so a shorter list would change it.
        n_best_size: own.n_best_size.max(top_k),
        allow_no_answer,
        null_score_diff_threshold: null_score_diff_threshold
            .or(defaults.null_score_diff_threshold.filter(|_| allow_no_answer != Some(false))),
        ..Settings::default()
    };
    // Settings that conflict are refused before any model runs.
    settings.decoder(&own)?;
    let search = index.check(
        call,
        ("question", request.question),
        passages.unwrap_or(defaults.passages),
        Method { lexical_only, rerank, truncate },
    )?;
    let show_hits = request.show_hits == Some(true);
    Ok(Question { search, reader, settings, top_k, show_hits, truncate })
}

async fn ask(
    index: Arc<IndexService>,
    defaults: AskDefaults,
    stages: &mut Stages<'_, '_>,
) -> Result<Vec<u8>> {
    let (_in_hand, checker) = (index.admit()?, Arc::clone(&index));
    let Question { search, reader, settings, top_k, show_hits, truncate } =
        stages.prepare(move |call| check_question(&checker, defaults, call)).await?;
    let hits = index.find(stages, &search).await?;
    let reading = stages.run(move |call| {
        let work = reader.read(call, &search.query, hits, &settings, truncate)?;
        let most = top_k.unwrap_or(usize::MAX);
        Ok(work.map(move |prediction| prediction.keep_best(most).show_hits(show_hits)).into_json())
    });
    reading.await
}

#[derive(Serialize, JsonSchema)]
struct IndexInfo {
    files: usize,
    passages: usize,
    /// It is null if searches go by terms alone.
    embedder: Option<EmbedderInfo>,
    reranker: Option<RerankerInfo>,
    /// It is null if the server only searches, or if a question must name one of a model's heads.
    reader: Option<ReaderInfo>,
    /// Whether the index on disk is damaged or needs another embedder, so that an earlier state of it is served.
    outdated: bool,
}

#[derive(Serialize, JsonSchema)]
struct EmbedderInfo {
    name: String,
    dimensions: usize,
}

#[derive(Serialize, JsonSchema)]
struct RerankerInfo {
    name: String,
    /// The passages that it scores, unless a request asks for more.
    depth: usize,
}

#[derive(Serialize, JsonSchema)]
struct ReaderInfo {
    name: String,
    /// Whether it was trained to say that there is no answer.
    can_abstain: bool,
}

fn describe_reader(reader: &Reader, scope: Scope<'_>) -> Option<ReaderInfo> {
    let reader = reader.choose(scope, None).ok()?;
    let can_abstain = reader.answerer().can_abstain().ok()?;
    Some(ReaderInfo { name: reader.model.name.clone(), can_abstain })
}

async fn describe(index: Arc<IndexService>, reader: Option<ReaderInfo>) -> Result<IndexInfo> {
    let (snapshot, models) = (index.retriever.snapshot().await, &index.models);
    let embedder = models.embedder.as_ref().filter(|_| snapshot.embedder().is_some());
    let embedder = embedder.map(|model| {
        let dimensions = query_embedder(model)?.0.embedder.dimensions();
        Ok::<_, Refusal>(EmbedderInfo { name: model.name.clone(), dimensions })
    });
    let reranker = models.reranker.as_ref();
    Ok(IndexInfo {
        files: snapshot.file_count(),
        passages: snapshot.passage_count(),
        embedder: embedder.transpose()?,
        reranker: reranker.map(|it| RerankerInfo { name: it.model.name.clone(), depth: it.depth }),
        reader,
        outdated: index.retriever.is_outdated(),
    })
}
