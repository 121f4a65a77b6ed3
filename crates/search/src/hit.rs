//! A passage that a search found.

use std::ops::Range;

use diptych_documents::{Location, Passage};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// How a source differs from what was indexed. A result's text is then still the old one, and its offsets may be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Staleness {
    /// Its bytes have changed.
    Changed,
    /// It is gone, or can no longer be read.
    Missing,
}

/// A passage that a search found, with its place in its source.
///
/// In JSON it has `source`, `line`, `start` and `end` in code points, `text`, `score` and `lexical_score`. Where they
/// apply, it also has `vector_score`, `reranker_score`, `heading`, `record_index`, `id`, `title`, `fields` and `stale`.
#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    pub(crate) source: String,
    pub(crate) passage: Passage,
    pub(crate) location: Location,
    pub(crate) staleness: Option<Staleness>,
    pub(crate) score: f64,
    pub(crate) signals: Signals,
}

/// What each stage of a search made of a passage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Signals {
    /// BM25.
    pub lexical: f64,
    /// The sum of the idf of the query's terms, which is the BM25 of a passage of average length that has each once.
    pub query_idf: f64,
    /// The cosine.
    pub vector: Option<f64>,
    /// The log-odds.
    pub reranker: Option<f64>,
}

impl Hit {
    /// The file, as the path that was given to `index` followed by the path within it.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The line on which the passage starts, from 1. In a file of records, it is the record's line.
    pub fn line(&self) -> usize {
        self.location.line
    }

    /// Its bytes in the source's text as `Input::read_to_string` gives it, or in its record's text.
    pub fn byte_range(&self) -> Range<usize> {
        self.location.bytes.clone()
    }

    /// The same range in code points, as Python counts them.
    pub fn char_range(&self) -> Range<usize> {
        self.location.chars.clone()
    }

    /// The passage: its range of the source, less any markup.
    pub fn text(&self) -> &str {
        self.passage.text()
    }

    /// The headings above it, outermost first and joined by ` > `, or its record's title. It may be empty.
    pub fn heading(&self) -> String {
        heading(&self.passage)
    }

    /// What the hits of one search are ranked by. Higher is better. It does not compare between searches.
    pub fn score(&self) -> f64 {
        self.score
    }

    /// Its BM25 score, which is 0 if it has none of the query's terms.
    pub fn lexical_score(&self) -> f64 {
        self.signals.lexical
    }

    /// The cosine of its embedding and the query's, if the search used vectors.
    pub fn vector_score(&self) -> Option<f64> {
        self.signals.vector
    }

    /// The reranker's logit or log-odds, if the search used one.
    pub fn reranker_score(&self) -> Option<f64> {
        self.signals.reranker
    }

    /// In a file of records, the place of its record, from 0.
    pub fn record_index(&self) -> Option<usize> {
        self.passage.record().map(|record| record.index)
    }

    /// The id of its record, if that has one.
    pub fn id(&self) -> Option<&str> {
        self.passage.record()?.id.as_deref()
    }

    /// The title of its record, if that has one.
    pub fn title(&self) -> Option<&str> {
        self.passage.record()?.title.as_deref()
    }

    /// The other fields of its record, if that has any.
    pub fn fields(&self) -> Option<&Map<String, Value>> {
        self.passage.record().map(|record| &record.fields).filter(|fields| !fields.is_empty())
    }

    /// Whether the source differed from what was indexed, at the time of the search.
    pub fn staleness(&self) -> Option<Staleness> {
        self.staleness
    }

    /// The passage, which maps any part of its text back to the source.
    #[doc(hidden)]
    pub fn passage(&self) -> &Passage {
        &self.passage
    }

    /// What an embedder or a reranker reads.
    #[doc(hidden)]
    pub fn model_text(&self) -> String {
        model_text(&self.passage)
    }
}

/// A passage under its heading, with plain spaces. Its terms and its vector are made of this.
pub(crate) fn model_text(passage: &Passage) -> String {
    match passage.headings() {
        [] => passage.plain().into_string(),
        _ => format!("{}\n{}", heading(passage), passage.plain().text()),
    }
}

fn heading(passage: &Passage) -> String {
    passage.headings().join(" > ")
}

#[derive(Serialize)]
struct Json<'a> {
    source: &'a str,
    line: usize,
    start: usize,
    end: usize,
    text: &'a str,
    score: f32,
    lexical_score: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    vector_score: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reranker_score: Option<f32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    heading: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    record_index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<&'a Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<Staleness>,
}

impl Serialize for Hit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = Json {
            source: self.source(),
            line: self.line(),
            start: self.location.chars.start,
            end: self.location.chars.end,
            text: self.text(),
            score: self.score as f32,
            lexical_score: self.lexical_score() as f32,
            vector_score: self.vector_score().map(|score| score as f32),
            reranker_score: self.reranker_score().map(|score| score as f32),
            heading: self.heading(),
            record_index: self.record_index(),
            id: self.id(),
            title: self.title(),
            fields: self.fields(),
            stale: self.staleness,
        };
        json.serialize(serializer)
    }
}
