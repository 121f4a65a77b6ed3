//! Cohere's rerank, in its versions 1 and 2. Jina's clients read the reply of version 1.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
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
        Route::post("/v1/rerank", "Rank documents, as Cohere's version 1 and Jina do", rerank_v1),
        Route::post("/v2/rerank", "Rank documents, as Cohere's version 2 does", rerank_v2),
    ]
}

/// The fields of both versions.
#[derive(Deserialize, JsonSchema)]
struct Common {
    /// `NAME` or `NAME/HEAD`. The default is the first model that ranks.
    model: Option<String>,
    query: String,
    /// The number of results. The default is all.
    #[schemars(range(min = 1))]
    top_n: Option<usize>,
    /// Only this many tokens of each document are read. The default is as many as the model takes.
    #[schemars(range(min = 1))]
    max_tokens_per_doc: Option<usize>,
    #[serde(flatten)]
    truncation: Truncation,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RerankV1Request {
    documents: Vec<Document>,
    return_documents: Option<bool>,
    /// The fields that are read of a document that is an object. The default is `text`.
    rank_fields: Option<Vec<String>>,
    /// A long document is cut into up to this many chunks, and gets the score of its best. The default is 1.
    #[schemars(range(min = 1))]
    max_chunks_per_doc: Option<usize>,
    #[serde(flatten)]
    common: Common,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or an object with `text`")]
enum Document {
    Text(String),
    Fields(Map<String, Value>),
}

#[derive(Deserialize, JsonSchema)]
struct RerankV2Request {
    documents: Vec<String>,
    #[schemars(skip)]
    relevant_spans: Option<serde::de::IgnoredAny>,
    #[serde(flatten)]
    common: Common,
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
    document: Option<Map<String, Value>>,
}

#[derive(Serialize, JsonSchema)]
struct RerankUsage {
    total_tokens: usize,
}

pub(super) fn rerank_v1(call: &Call<'_>, request: RerankV1Request) -> Result<Work<RerankReply>> {
    let RerankV1Request { documents, return_documents, rank_fields, max_chunks_per_doc, common } =
        request;
    let fields =
        rank_fields.filter(|fields| !fields.is_empty()).unwrap_or_else(|| vec!["text".into()]);
    call.check_inputs("documents", documents.len())?;
    if (1..fields.len())
        .any(|index| index >= MAX_RANK_FIELDS || fields[..index].contains(&fields[index]))
    {
        let remedy = format_args!("name up to {MAX_RANK_FIELDS} fields, each once");
        return Err(Refusal::invalid("`rank_fields` is too long, or repeats a field", remedy));
    }
    let texts = documents.iter().enumerate().map(|(index, document)| document.text(index, &fields));
    let ranking = common.rank(call, &texts.collect::<Result<Vec<_>>>()?, max_chunks_per_doc)?;
    Ok(ranking.map(move |mut reply| {
        for result in reply.results.iter_mut().filter(|_| return_documents == Some(true)) {
            result.document = Some(match &documents[result.index] {
                Document::Text(text) => Map::from_iter([("text".into(), text.as_str().into())]),
                Document::Fields(fields) => fields.clone(),
            });
        }
        reply
    }))
}

fn rerank_v2(call: &Call<'_>, request: RerankV2Request) -> Result<Work<RerankReply>> {
    if request.relevant_spans.is_some() {
        return Err(Refusal::invalid(
            "a cross-encoder gives no `relevant_spans`",
            "leave that field out",
        ));
    }
    request.common.rank(call, &request.documents, None)
}

impl Common {
    fn rank(
        self,
        call: &Call<'_>,
        documents: &[String],
        max_chunks: Option<usize>,
    ) -> Result<Work<RerankReply>> {
        let Self { model, query, top_n, max_tokens_per_doc: max_tokens, truncation } = self;
        let counts = [
            ("top_n", top_n),
            ("max_tokens_per_doc", max_tokens),
            ("max_chunks_per_doc", max_chunks),
        ];
        if let Some((name, _)) = counts.iter().find(|(_, count)| *count == Some(0)) {
            return Err(Refusal::invalid(
                format_args!("`{name}` is 0"),
                "set it to 1 or more, or leave it out",
            ));
        }
        let scorer = Scorer::for_ranking(call.scope.named(model.as_deref())?)?;
        let chunking = Chunking { max_tokens, max_chunks };
        let ranking = scorer.rank(call, &query, ("documents", documents), truncation, chunking)?;
        let (model, usage) =
            (scorer.model.name.clone(), RerankUsage { total_tokens: ranking.token_count() });
        Ok(ranking.map(move |ranking| {
            let best = ranking.into_iter().take(top_n.unwrap_or(usize::MAX));
            let results = best.map(|it| RerankResult {
                index: it.index,
                relevance_score: it.score,
                document: None,
            });
            RerankReply { results: results.collect(), model, usage }
        }))
    }
}

impl Document {
    /// What the model reads: one field as it is, or a line of `name: value` for each of several.
    fn text(&self, index: usize, names: &[String]) -> Result<String> {
        let fields = match self {
            Self::Text(text) => return Ok(text.clone()),
            Self::Fields(fields) => fields,
        };
        let line = |name: &String| match fields.get(name).and_then(Value::as_str) {
            Some(value) if names.len() == 1 => Ok(value.to_owned()),
            Some(value) => Ok(format!("{name}: {value}")),
            None => Err(Refusal::invalid(
                format_args!("`documents[{index}]` has no string called {}", quoted(name)),
                "add it, or name the fields to read in `rank_fields`",
            )),
        };
        Ok(names.iter().map(line).collect::<Result<Vec<_>>>()?.join("\n"))
    }
}
