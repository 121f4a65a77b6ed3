//! The schemas of the library's hits and answers, which write their own JSON.
//!
//! None allows a field that it does not list, so the checks of the OpenAPI document notice when the library adds one.
#![allow(dead_code, reason = "these types are only described, and never made")]

use schemars::JsonSchema;
use serde_json::{Map, Value};

/// A passage, as in a line of `diptych search`.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Hit {
    /// The file, under the path that was indexed.
    source: String,
    /// The line on which it starts, from 1.
    line: usize,
    /// Its code points in the file's text, or in its record's text.
    start: usize,
    end: usize,
    /// The source's own characters, without markup.
    text: String,
    /// The score that hits are ordered by.
    score: f32,
    /// Its BM25 score.
    lexical_score: f32,
    /// The cosine of its embedding and the query's.
    vector_score: Option<f32>,
    /// The reranker's log odds of a match.
    reranker_score: Option<f32>,
    heading: Option<String>,
    /// Its record's place in the file, from 0.
    record_index: Option<usize>,
    id: Option<String>,
    title: Option<String>,
    /// Its record's other fields.
    fields: Option<Map<String, Value>>,
    stale: Option<Staleness>,
}

/// What has happened to a source since it was indexed. The text, the line and the offsets are those from before.
#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum Staleness {
    Changed,
    Missing,
}

/// An answer, as `diptych answer --index` gives it in JSON.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct IndexPrediction {
    /// It is null if the documents have no answer.
    answer: Option<SourcedSpan>,
    /// The best spans, best first; also when there is no answer.
    n_best: Vec<SourcedSpan>,
    /// It is given if "no answer" is allowed.
    no_answer_probability: Option<f64>,
    /// The score of "no answer" less that of the best span. It is given if "no answer" is allowed.
    null_odds: Option<f64>,
    /// The passages that were read, if the request has `show_hits`.
    hits: Option<Vec<Hit>>,
}

/// A slice of a source.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourcedSpan {
    text: String,
    source: String,
    line: usize,
    /// Its code points in the file's text, or in its record's text.
    start: usize,
    end: usize,
    /// The reader's and the retriever's scores together.
    score: f64,
    probability: f64,
    start_logit: f32,
    end_logit: f32,
    sentence: Sentence,
    heading: Option<String>,
    record_index: Option<usize>,
    id: Option<String>,
    title: Option<String>,
    stale: Option<Staleness>,
    /// The other places at which the same answer was found.
    also_in: Option<Vec<Place>>,
}

/// The sentence around a span.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Sentence {
    text: String,
    /// The span's code points in `text`.
    start: usize,
    end: usize,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Place {
    source: String,
    line: usize,
    start: usize,
    end: usize,
    record_index: Option<usize>,
    id: Option<String>,
    stale: Option<Staleness>,
}
