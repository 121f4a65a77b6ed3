//! Cohere's rerank, in its versions 1 and 2. Jina's clients read the reply of version 1.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::inputs::Truncation;
use super::scoring::{Chunking, Scorer};
use crate::call::Call;
use crate::refusal::{Refusal, Result, quoted};
use crate::route::Route;
use crate::work::Work;

const MAX_RANK_FIELDS: usize = 64;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/v1/rerank", "Rank documents, as Cohere's version 1 and Jina do", rerank),
        Route::post("/v2/rerank", "Rank documents, as Cohere's version 2 does", rerank),
    ]
}

/// Both versions take the fields of either.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CohereRequest {
    /// `NAME` or `NAME/HEAD`. The default is the first model that ranks.
    model: Option<String>,
    query: String,
    /// Each is a string, or an object with `text`.
    #[schemars(with = "Vec<Document>")]
    documents: Vec<Box<RawValue>>,
    /// The number of results. The default is all.
    top_n: Option<NonZeroUsize>,
    return_documents: Option<bool>,
    /// The fields that are read of a document that is an object. The default is `text`.
    rank_fields: Option<Vec<String>>,
    /// Only this many tokens of each document are read. The default is as many as the model takes.
    max_tokens_per_doc: Option<NonZeroUsize>,
    /// A long document is cut into up to this many chunks, and gets the score of its best. The default is 1.
    max_chunks_per_doc: Option<NonZeroUsize>,
    #[schemars(skip)]
    relevant_spans: Option<IgnoredAny>,
    #[serde(flatten)]
    truncation: Truncation,
}

/// Documents are kept as they came, since their other fields could take ninety times their size as values.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes them")]
enum Document {
    Text(String),
    Fields(Map<String, Value>),
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RerankReply {
    /// Best first.
    results: Vec<RerankResult>,
    model: String,
    usage: RerankUsage,
}

#[derive(Serialize, JsonSchema)]
struct RerankResult {
    index: usize,
    /// From 0 to 1.
    relevance_score: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Value>>")]
    document: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
struct RerankUsage {
    total_tokens: usize,
}

pub(super) fn rerank(call: &Call<'_>, request: CohereRequest) -> Result<Work<RerankReply>> {
    let CohereRequest { query, documents, top_n, return_documents, truncation, .. } = request;
    if request.relevant_spans.is_some() {
        return Err(Refusal::invalid(
            "a cross-encoder gives no `relevant_spans`",
            "leave that field out",
        ));
    }
    let fields = request
        .rank_fields
        .filter(|fields| !fields.is_empty())
        .unwrap_or_else(|| vec!["text".into()]);
    if fields.len() > MAX_RANK_FIELDS
        || (1..fields.len()).any(|at| fields[..at].contains(&fields[at]))
    {
        let remedy = format_args!("name up to {MAX_RANK_FIELDS} fields, each once");
        return Err(Refusal::invalid("`rank_fields` is too long, or repeats a field", remedy));
    }
    let texts =
        documents.iter().enumerate().map(|(index, document)| text_of(document, index, &fields));
    let texts = texts.collect::<Result<Vec<_>>>()?;

    let scorer = Scorer::for_ranking(call.scope.named(request.model.as_deref())?)?;
    let [max_tokens, max_chunks] =
        [request.max_tokens_per_doc, request.max_chunks_per_doc].map(|it| it.map(usize::from));
    let ranking = scorer.rank(
        call,
        &query,
        ("documents", &texts),
        truncation,
        Chunking { max_tokens, max_chunks },
    )?;
    let (model, usage) =
        (scorer.model.name.clone(), RerankUsage { total_tokens: ranking.token_count() });
    Ok(ranking.map(move |ranking| {
        let best = ranking.into_iter().take(top_n.map_or(usize::MAX, usize::from));
        let results = best.map(|ranked| RerankResult {
            index: ranked.index,
            relevance_score: ranked.score,
            document: (return_documents == Some(true)).then(|| as_object(&documents[ranked.index])),
        });
        RerankReply { results: results.collect(), model, usage }
    }))
}

fn as_object(document: &RawValue) -> Box<RawValue> {
    let wrapped = document
        .get()
        .starts_with('"')
        .then(|| to_raw_value(&BTreeMap::from([("text", document)])));
    wrapped.and_then(Result::ok).unwrap_or_else(|| document.to_owned())
}

/// What the model reads: a string or one field as it is, or a line of `name: value` for each of several fields.
fn text_of(document: &RawValue, index: usize, names: &[String]) -> Result<String> {
    let string = |value: &RawValue| serde_json::from_str::<String>(value.get()).ok();
    if let Some(text) = string(document) {
        return Ok(text);
    }
    let fields: BTreeMap<String, &RawValue> =
        serde_json::from_str(document.get()).map_err(|_| {
            let problem = format_args!(
                "`documents[{index}]` is neither an object nor a string of whole characters"
            );
            Refusal::invalid(problem, "send a string, or an object with `text`")
        })?;
    let line = |name: &String| match fields.get(name).and_then(|value| string(value)) {
        Some(value) if names.len() == 1 => Ok(value),
        Some(value) => Ok(format!("{name}: {value}")),
        None => Err(Refusal::invalid(
            format_args!("`documents[{index}]` has no string called {}", quoted(name)),
            "add it, or name the fields to read in `rank_fields`",
        )),
    };
    Ok(names.iter().map(line).collect::<Result<Vec<_>>>()?.join("\n"))
}
