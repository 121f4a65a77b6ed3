//! Classifying and ranking, for TEI's routes and Cohere's.

use std::sync::Arc;

use diptych_artifact::{ScoreActivation, SequenceOutput};
use diptych_preprocessor::{PackedRow, row_layout};
use diptych_tasks::{Classification, Classifier};

use super::inputs::{Packer, Truncation};
use crate::call::Call;
use crate::catalog::Scope;
use crate::model::{Head, Model};
use crate::readout::Row;
use crate::refusal::{Refusal, Result};
use crate::work::Work;

/// A head that classifies, with its model.
#[derive(Clone, Copy)]
pub(crate) struct Scorer<'a> {
    pub model: &'a Arc<Model>,
    head: &'a Head,
    classifier: &'a Classifier,
}

/// A document's place in a ranking.
pub(crate) struct Ranked {
    pub index: usize,
    /// From 0 to 1.
    pub score: f32,
    pub logit: f32,
}

/// Cohere's settings for long documents.
#[derive(Clone, Copy, Default)]
pub(crate) struct Chunking {
    pub max_tokens: Option<usize>,
    /// A document is scored by the best of its first few chunks.
    pub max_chunks: Option<usize>,
}

impl<'a> Scorer<'a> {
    /// The head for single texts or for pairs. One that has classes comes before one that gives a score.
    pub fn for_predicting(scope: Scope<'a>, are_pairs: bool) -> Result<Self> {
        let task = if are_pairs { "classify pairs" } else { "classify single texts" };
        Self::best(scope, task, |classifier| match classifier.output() {
            _ if classifier.takes_pairs() == Some(!are_pairs) => 0,
            SequenceOutput::Classes { .. } | SequenceOutput::MultiLabel { .. } => 2,
            _ => 1,
        })
    }

    pub fn for_ranking(scope: Scope<'a>) -> Result<Self> {
        Self::best(scope, "rank documents", |classifier| {
            ranking_fitness(classifier, scope.is_named)
        })
    }

    fn best(scope: Scope<'a>, task: &str, fitness: impl Fn(&Classifier) -> u8) -> Result<Self> {
        let (model, head) = scope.head_for(task, |head| head.classifier().map_or(0, &fitness))?;
        Ok(Self { model, head, classifier: head.classifier().expect("only a classifier is fit") })
    }

    /// Refuses a batch of both single texts and pairs, if the head was trained on one of the two.
    pub fn check_takes_both(self) -> Result<()> {
        let Some(pairs) = self.classifier.takes_pairs() else { return Ok(()) };
        let remedy =
            if pairs { "the head takes only pairs" } else { "the head takes only single texts" };
        Err(Refusal::invalid("the batch has both single texts and pairs", remedy))
    }

    pub fn packer<'c>(self, call: &'c Call<'c>, truncation: Truncation) -> Packer<'c> {
        Packer::new(call, &self.model.preprocessor, self.classifier.row_length(), truncation)
    }

    pub fn classify(self, rows: Vec<PackedRow>) -> Work<Vec<Classification>> {
        let head = self.head.clone();
        let rows = rows.into_iter().map(|row| Row::new(head.readout, row)).collect();
        Work::new(self.model, rows, move |outputs| {
            let classifier = head.classifier().expect("a scorer's head classifies");
            Ok(outputs.iter().map(|logits| classifier.classification(&logits[0].values)).collect())
        })
    }

    /// The `documents` of the list called `field`, best first. Equal ones keep their order.
    pub fn rank(
        self,
        call: &Call<'_>,
        query: &str,
        (field, documents): (&str, &[String]),
        truncation: Truncation,
        chunking: Chunking,
    ) -> Result<Work<Vec<Ranked>>> {
        call.check_inputs(field, documents.len())?;
        call.check_text(query, || "query".into())?;
        let (preprocessor, packer) = (&self.model.preprocessor, self.packer(call, truncation));
        let (query, tokenized) =
            (preprocessor.tokenize(&[query])?, preprocessor.tokenize(documents)?);
        let (query, specials) = (query[0].ids(), row_layout(preprocessor)?.special_token_count(2));
        let room = self.classifier.row_length().saturating_sub(specials + query.len());

        // The request itself asks for the cut to `max_tokens`, so that is never refused.
        let asked_for = self.packer(call, Truncation { truncate: Some(true), ..truncation });
        let (mut rows, mut owners, mut tokens) = (Vec::new(), Vec::new(), 0);
        for (index, (document, tokenized)) in documents.iter().zip(&tokenized).enumerate() {
            call.count_text(document);
            let (place, cut_before) = (|| format!("{field}[{index}]"), call.tally.get().truncated);
            let mut ids = tokenized.ids();
            if let Some(most) = chunking.max_tokens {
                ids = asked_for.cut(ids, most, place)?;
            }
            let mut chunks = vec![ids];
            if let Some(most @ 2..) = chunking.max_chunks.filter(|_| ids.len() > room) {
                if room == 0 {
                    return Err(Refusal::invalid(
                        "the query leaves no room for a chunk",
                        "shorten it",
                    ));
                }
                ids = packer.cut(ids, room.saturating_mul(most), place)?;
                chunks = ids.chunks(room).collect();
            }
            for chunk in chunks {
                let row = packer.row_of_ids(&[query, chunk], || format!("query + {}", place()))?;
                tokens += row.word_ids.len();
                call.check_tokens(tokens)?;
                rows.push(row);
                owners.push(index);
            }
            // A document that was cut twice is one truncated input.
            call.tally.update(|mut tally| {
                tally.truncated = tally.truncated.min(cut_before + 1);
                tally
            });
        }
        let count = documents.len();
        Ok(self.classify(rows).map(move |found| {
            let mut found = Vec::from_iter(owners.into_iter().zip(found));
            found.sort_by(|(_, a), (_, b)| b.odds().total_cmp(&a.odds()));
            let mut is_listed = vec![false; count];
            found.retain(|&(index, _)| !std::mem::replace(&mut is_listed[index], true));
            let ranked = |(index, found)| Ranked {
                index,
                score: relevance(&found),
                logit: Classification::odds(&found) as f32,
            };
            found.into_iter().map(ranked).collect()
        }))
    }
}

/// How well a head ranks, from 0. Any two labels can, but a sentiment model should do so only if it is named.
pub(super) fn ranking_fitness(classifier: &Classifier, is_named: bool) -> u8 {
    match (classifier.output(), classifier.takes_pairs()) {
        (_, Some(false)) => 0,
        (SequenceOutput::Relevance { .. }, _) => 3,
        (SequenceOutput::Score, _) => 2,
        (_, pairs) => {
            u8::from(classifier.check_can_rank().is_ok() && (pairs.is_some() || is_named))
        }
    }
}

/// The probability of a match. For a head that gives a score alone, that is the sigmoid of its logit.
pub(super) fn relevance(found: &Classification) -> f32 {
    let probability = found.label().and(found.score());
    probability.unwrap_or_else(|| ScoreActivation::Sigmoid.apply(found.logits()[0]))
}
