//! The passages of one question on their way through a reader. It runs no model.

use std::collections::HashMap;

use diptych_documents::Plain;
use diptych_qa::{DecoderSettings, Prediction, RetrievedFor, Span};

use super::matching::answer_key;
use super::prediction::{IndexPrediction, NoAnswer};
use super::span::{Place, SourcedSpan};
use crate::hit::Hit;
use crate::scoring::{answer_score, null_odds};

/// A question's hits, and the text that the reader sees of each.
#[derive(Debug)]
pub(super) struct Reading {
    hits: Vec<Hit>,
    /// Each hit's heading and plain text.
    texts: Vec<(String, Plain)>,
}

/// A span that the reader found in one of the hits.
struct Candidate<'a> {
    hit_index: usize,
    span: &'a Span,
    score: f64,
}

impl Reading {
    pub fn new(hits: Vec<Hit>) -> Self {
        let texts = hits.iter().map(|hit| (hit.heading(), hit.passage().plain())).collect();
        Self { hits, texts }
    }

    pub fn passage_count(&self) -> usize {
        self.hits.len()
    }

    /// What the reader takes for this `question`.
    pub fn input<'a>(&'a self, id: Option<&'a str>, question: &'a str) -> RetrievedFor<'a> {
        let passages = self.texts.iter().map(|(heading, plain)| {
            (Some(heading.as_str()).filter(|heading| !heading.is_empty()), plain.text())
        });
        RetrievedFor { id, question, passages: passages.collect() }
    }

    /// Ranks the spans of the reader's prediction for each hit, and weighs the best against "no answer".
    pub fn conclude(&self, read: &[Prediction], decoder: DecoderSettings) -> IndexPrediction {
        let mut candidates = Vec::new();
        for (hit_index, (hit, prediction)) in self.hits.iter().zip(read).enumerate() {
            // A heading has no place in its passage, so it helps the reader but is no answer.
            for span in prediction.n_best().iter().filter(|span| !span.is_in_title()) {
                candidates.push(Candidate {
                    hit_index,
                    span,
                    score: answer_score(hit, span.score()),
                });
            }
        }
        // The sort is stable, so of equal scores the better hit's comes first.
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut spans = self.merge(&candidates, decoder.n_best_size());

        let null_odds =
            candidates.first().map_or(f32::MAX.into(), |&Candidate { hit_index, span, .. }| {
                let null_score = read[hit_index].null_odds() + read[hit_index].n_best()[0].score();
                null_odds(&self.hits[hit_index], &self.hits[0], span.score(), null_score)
            });
        let threshold = decoder.no_answer_threshold();
        let probability = share_out(&mut spans, threshold.map(|_| null_odds));
        let logits = spans.first().and_then(|best| read[best.hit_index()].no_answer_logits());
        let logits = logits.unwrap_or_default();
        IndexPrediction {
            spans,
            null_odds,
            no_answer: threshold.map(|threshold| NoAnswer { threshold, probability, logits }),
            hits: self.hits.clone(),
            shows_hits: false,
            question_was_cut: read.iter().any(Prediction::question_was_cut),
        }
    }

    /// The first `count` different answers among `candidates`. An answer keeps its best score, since adding its scores
    /// up would let boilerplate that many files repeat outvote the right answer.
    fn merge(&self, candidates: &[Candidate<'_>], count: usize) -> Vec<SourcedSpan> {
        let (mut spans, mut ranks) = (Vec::<SourcedSpan>::new(), HashMap::<_, usize>::new());
        for &Candidate { hit_index, span, score } in candidates {
            let bytes = self.texts[hit_index].1.to_text(span.byte_range());
            let key = answer_key(span.text());
            if let Some(&rank) = ranks.get(&key) {
                let (place, equal) = (Place::new(&self.hits[hit_index], bytes), &mut spans[rank]);
                if ![&equal.place].into_iter().chain(&equal.also_in).any(|it| it.overlaps(&place)) {
                    equal.also_in.push(place);
                }
            } else if spans.len() < count {
                ranks.insert(key, spans.len());
                spans.push(SourcedSpan::new(&self.hits, hit_index, bytes, span, score));
            }
        }
        spans
    }
}

/// Gives each of `spans`, which are best first, the softmax of its score. Returns the share of "no answer", which
/// takes part if it has `null_odds` against the first.
fn share_out(spans: &mut [SourcedSpan], null_odds: Option<f64>) -> f64 {
    let Some(best) = spans.first().map(SourcedSpan::score) else { return 1.0 };
    let null_odds = null_odds.unwrap_or(f64::NEG_INFINITY);
    let weight = |odds: f64| (odds - null_odds.max(0.0)).exp();
    let total = weight(null_odds) + spans.iter().map(|it| weight(it.score() - best)).sum::<f64>();
    spans.iter_mut().for_each(|span| span.probability = weight(span.score() - best) / total);
    weight(null_odds) / total
}
