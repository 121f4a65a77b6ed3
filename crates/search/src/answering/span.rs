//! An answer with its source.

use std::ops::Range;

use diptych_qa::{Sentence, Span};
use serde::Serialize;

use crate::hit::{Hit, Staleness};

/// Where in a source an answer is.
///
/// In JSON it has `source`, `line`, and `start` and `end` in code points. Where they apply, it also has
/// `record_index`, `id` and `stale`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    source: String,
    line: usize,
    #[serde(skip)]
    bytes: Range<usize>,
    start: usize,
    end: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    record_index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<Staleness>,
}

impl Place {
    /// The place of these `bytes` of the hit's text.
    pub(super) fn new(hit: &Hit, bytes: Range<usize>) -> Self {
        let location = hit.passage().locate(bytes);
        Self {
            source: hit.source().to_owned(),
            line: location.line,
            bytes: location.bytes,
            start: location.chars.start,
            end: location.chars.end,
            record_index: hit.record_index(),
            id: hit.id().map(str::to_owned),
            stale: hit.staleness(),
        }
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        (&self.source, self.record_index) == (&other.source, other.record_index)
            && self.start < other.end
            && other.start < self.end
    }

    /// The file, as [`Hit::source`] names it.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The line on which the answer starts, from 1. In a file of records, it is the record's line.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The answer's bytes in the source's text as `Input::read_to_string` gives it, or in its record's text.
    /// The range also covers any markup that lies inside the answer.
    pub fn byte_range(&self) -> Range<usize> {
        self.bytes.clone()
    }

    /// The same range in code points, as Python counts them.
    pub fn char_range(&self) -> Range<usize> {
        self.start..self.end
    }

    /// In a file of records, the place of its record, from 0.
    pub fn record_index(&self) -> Option<usize> {
        self.record_index
    }

    /// The id of its record, if that has one.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// Whether the source differed from what was indexed, at the time of the search.
    pub fn staleness(&self) -> Option<Staleness> {
        self.stale
    }
}

/// A possible answer from an index, at the place where it scored highest.
///
/// In JSON it has `text`, the fields of its [`Place`], `score`, `probability`, the two logits and `sentence`.
/// Where they apply, it also has `heading`, `title` and `also_in`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourcedSpan {
    text: String,
    #[serde(flatten)]
    pub(super) place: Place,
    score: f64,
    pub(super) probability: f64,
    start_logit: f32,
    end_logit: f32,
    sentence: Sentence,
    #[serde(skip_serializing_if = "String::is_empty")]
    heading: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) also_in: Vec<Place>,
    #[serde(skip)]
    hit_index: usize,
}

impl SourcedSpan {
    /// The reader's `span`, which is these `bytes` of the text of `hits[hit_index]`. It has no probability yet.
    pub(super) fn new(
        hits: &[Hit],
        hit_index: usize,
        bytes: Range<usize>,
        span: &Span,
        score: f64,
    ) -> Self {
        let hit = &hits[hit_index];
        let sentence = Sentence::around(hit.text(), bytes.clone());
        Self {
            text: hit.text()[bytes.clone()].to_owned(),
            place: Place::new(hit, bytes),
            score,
            probability: 0.0,
            start_logit: span.start_logit(),
            end_logit: span.end_logit(),
            sentence: sentence.expect("the bytes are a slice of the text"),
            heading: hit.heading(),
            title: hit.title().map(str::to_owned),
            also_in: Vec::new(),
            hit_index,
        }
    }

    /// The answer: its range of the source, less any markup. It keeps the source's line ends.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The file, as [`Hit::source`] names it.
    pub fn source(&self) -> &str {
        self.place.source()
    }

    /// The line on which the answer starts, from 1. In a file of records, it is the record's line.
    pub fn line(&self) -> usize {
        self.place.line()
    }

    /// Its bytes in the source's text as `Input::read_to_string` gives it, or in its record's text.
    /// The range also covers any markup that lies inside the answer.
    pub fn byte_range(&self) -> Range<usize> {
        self.place.byte_range()
    }

    /// The same range in code points, as Python counts them.
    pub fn char_range(&self) -> Range<usize> {
        self.place.char_range()
    }

    /// What the answers to one question are ranked by: the reader's score and the retriever's together.
    pub fn score(&self) -> f64 {
        self.score
    }

    /// The softmax of its score among the n-best answers, and "no answer" if that is allowed.
    pub fn probability(&self) -> f64 {
        self.probability
    }

    /// The reader's start logit of its first token.
    pub fn start_logit(&self) -> f32 {
        self.start_logit
    }

    /// The reader's end logit of its last token.
    pub fn end_logit(&self) -> f32 {
        self.end_logit
    }

    /// The sentence that it is in, without markup.
    pub fn sentence(&self) -> &Sentence {
        &self.sentence
    }

    /// The headings above it, as [`Hit::heading`] gives them. It may be empty.
    pub fn heading(&self) -> &str {
        &self.heading
    }

    /// In a file of records, the place of its record, from 0.
    pub fn record_index(&self) -> Option<usize> {
        self.place.record_index()
    }

    /// The id of its record, if that has one.
    pub fn id(&self) -> Option<&str> {
        self.place.id()
    }

    /// The title of its record, if that has one.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// Whether the source differed from what was indexed, at the time of the search.
    pub fn staleness(&self) -> Option<Staleness> {
        self.place.staleness()
    }

    /// The index of its passage in [`IndexPrediction::hits`](crate::IndexPrediction::hits).
    pub fn hit_index(&self) -> usize {
        self.hit_index
    }

    /// The other places where the reader found the same answer, best first.
    pub fn also_in(&self) -> &[Place] {
        &self.also_in
    }
}
