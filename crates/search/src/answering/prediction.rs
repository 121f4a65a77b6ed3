//! The answer to a question from an index, and the other answers that were considered.

use diptych_qa::{Answer, NoAnswerEntry, Predicted};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use super::matching::holds_any;
use super::span::SourcedSpan;
use crate::hit::Hit;

/// What an index and a reader make of one question.
///
/// In JSON it has `answer` (a [`SourcedSpan`] or null) and `n_best`, also `no_answer_probability` and `null_odds` if
/// "no answer" is allowed, and `hits` [on request](Self::show_hits).
#[derive(Clone, Debug, PartialEq)]
pub struct IndexPrediction {
    pub(super) spans: Vec<SourcedSpan>,
    pub(super) null_odds: f64,
    /// Present if "no answer" is allowed.
    pub(super) no_answer: Option<NoAnswer>,
    pub(super) hits: Vec<Hit>,
    pub(super) shows_hits: bool,
    pub(super) question_was_cut: bool,
}

/// "No answer", as a candidate beside the spans.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct NoAnswer {
    pub threshold: f64,
    pub probability: f64,
    /// Those of the best span's passage, or zeros if there is no span.
    pub logits: [f32; 2],
}

impl IndexPrediction {
    /// The answer. It is `None` if "no answer" is allowed and wins, or if the search found nothing.
    pub fn answer(&self) -> Option<&SourcedSpan> {
        let abstains = self.no_answer.is_some_and(|none| self.null_odds > none.threshold);
        self.spans.first().filter(|_| !abstains)
    }

    /// The best answers, best first, no two of which are equal; also when "no answer" wins.
    pub fn n_best(&self) -> &[SourcedSpan] {
        &self.spans
    }

    /// How far "no answer" is ahead of the best answer, or `f32::MAX` if there is none.
    pub fn null_odds(&self) -> f64 {
        self.null_odds
    }

    /// The probability of "no answer" beside the n-best answers, if it is allowed.
    pub fn no_answer_probability(&self) -> Option<f64> {
        self.no_answer.map(|none| none.probability)
    }

    /// The passages that were read, best first.
    pub fn hits(&self) -> &[Hit] {
        &self.hits
    }

    /// Whether its JSON has the [`hits`](Self::hits).
    #[must_use]
    pub fn show_hits(self, show: bool) -> Self {
        Self { shows_hits: show, ..self }
    }

    /// Lists only the first `count` answers, and at least one. Their probabilities stay as they were.
    #[doc(hidden)]
    #[must_use]
    pub fn keep_best(mut self, count: usize) -> Self {
        self.spans.truncate(count.max(1));
        self
    }

    /// Whether the reader saw only the question's first `max_query_length` tokens.
    pub fn question_was_cut(&self) -> bool {
        self.question_was_cut
    }
}

impl Serialize for IndexPrediction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("answer", &self.answer())?;
        map.serialize_entry("n_best", &self.spans)?;
        if let Some(none) = self.no_answer {
            map.serialize_entry("no_answer_probability", &none.probability)?;
            map.serialize_entry("null_odds", &self.null_odds)?;
        }
        if self.shows_hits {
            map.serialize_entry("hits", &self.hits)?;
        }
        map.end()
    }
}

#[doc(hidden)]
impl Predicted for IndexPrediction {
    type Span = SourcedSpan;

    fn summary(&self, gold: &[String]) -> Answer {
        let text = |span: &SourcedSpan| span.text().to_owned();
        let holds_gold = |hit: &Hit| !gold.is_empty() && holds_any(hit.text(), gold);
        Answer {
            text: self.answer().map(text),
            best_span: self.spans.first().map(text),
            null_odds: self.null_odds,
            no_answer_is_allowed: self.no_answer.is_some(),
            gold_rank: self.hits.iter().position(holds_gold),
        }
    }

    fn candidates(&self) -> (&[SourcedSpan], Option<NoAnswerEntry>) {
        let entry = self.no_answer.map(|NoAnswer { probability, logits, .. }| {
            let rank = self.spans.partition_point(|span| span.probability() >= probability);
            NoAnswerEntry { rank, probability, logits }
        });
        (&self.spans, entry)
    }

    fn listed_hits(&self) -> Option<impl Serialize> {
        self.shows_hits.then_some(&self.hits)
    }
}
