//! How the scores of retrieval, reranking and reading are combined.
//!
//! A hit's score is the log-odds that it holds the answer, up to a constant of the query, whichever stages ran.
//! `benches/search/fit_weights.py` fits the weights by maximum likelihood, on questions of SQuAD's training set.

use crate::hit::{Hit, Signals};

/// The passages that BM25 and the vectors each propose, unless more hits are asked for.
pub(crate) const CANDIDATES: usize = 100;
/// The hits that a reranker reads, unless more are asked for. Of right passages, 99% are among the first 20 fused hits.
pub const DEFAULT_RERANK_DEPTH: usize = 20;

/// The weight of BM25 over the best BM25, with no vectors. It fits at 12 in English and 14 in Chinese,
/// where a weight of raw BM25 would differ threefold.
const LEXICAL_WEIGHT: f64 = 12.0;
/// The weight of BM25 over the best BM25, beside a cosine.
const FUSED_LEXICAL_WEIGHT: f64 = 8.0;
/// The weight of a cosine's standard score among the candidates. Raw cosines have another range with each embedder.
const VECTOR_WEIGHT: f64 = 2.0;
/// The weight of a cross-encoder's logit.
const RERANKER_WEIGHT: f64 = 0.8;
/// The weight that retrieval's score keeps beside a cross-encoder's logit.
const RERANKED_RETRIEVAL_WEIGHT: f64 = 0.25;
/// The weight of a hit's score beside a span's. It fits at 1.4 for DistilBERT and at 0.7 for a reader that can abstain,
/// and a reader is less sure of new text than of the training set on which this was measured.
const HIT_WEIGHT: f64 = 1.25;

/// The [`match_strength`] that speaks neither for nor against a passage. The median is 0.9 for the passage that answers a
/// question, and under 0.4 for the one that is chosen in a collection that has no answer.
const FAIR_MATCH: f64 = 0.6;
/// The weight of [`match_strength`] in the null odds. Twice this fits, but SQuAD's questions borrow their passages' words
/// more than other questions do.
const MATCH_WEIGHT: f64 = 10.0;
/// The most by which [`match_strength`] moves the null odds, so that a sure reader still answers a question in other words.
const MAX_MATCH_SHIFT: f64 = 3.0;

/// The score of each candidate of one search.
pub(crate) fn fuse(candidates: &[Signals]) -> Vec<f64> {
    // The best of several poor matches must not get BM25's whole weight, and outvote the vectors.
    let best = candidates.iter().map(match_strength).fold(FAIR_MATCH, f64::max);
    let shares = candidates.iter().map(|signals| match_strength(signals) / best);
    match candidates.iter().map(|signals| signals.vector).collect::<Option<Vec<_>>>() {
        Some(cosines) => shares
            .zip(standard_scores(&cosines))
            .map(|(share, nearness)| FUSED_LEXICAL_WEIGHT * share + VECTOR_WEIGHT * nearness)
            .collect(),
        None => shares.map(|share| LEXICAL_WEIGHT * share).collect(),
    }
}

/// The `top_k` best of `hits`, given a cross-encoder's `log_odds` for each.
pub fn rerank(mut hits: Vec<Hit>, log_odds: &[f64], top_k: usize) -> Vec<Hit> {
    for (hit, &odds) in hits.iter_mut().zip(log_odds) {
        hit.signals.reranker = Some(odds);
        hit.score = RERANKER_WEIGHT * odds + RERANKED_RETRIEVAL_WEIGHT * hit.score;
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits.truncate(top_k);
    hits
}

/// What a span in `hit` is ranked by, among the spans of all passages. `span_score` is its start logit plus its end logit.
pub fn answer_score(hit: &Hit, span_score: f64) -> f64 {
    span_score + HIT_WEIGHT * hit.score
}

/// How far "no answer" is ahead of the best span, which is in `hit`. `null_score` is the reader's for that passage.
///
/// A reader that sees five passages has five chances to be fooled. So its own odds rise if retrieval preferred
/// `first_hit`, or if the passage has few of the question's words.
pub fn null_odds(hit: &Hit, first_hit: &Hit, span_score: f64, null_score: f64) -> f64 {
    answer_score(first_hit, null_score) - answer_score(hit, span_score) + match_shift(&hit.signals)
}

/// BM25 on a scale that compares between queries: 1 is a passage of average length that has each term once.
fn match_strength(signals: &Signals) -> f64 {
    // A query of punctuation alone has no terms.
    signals.lexical / signals.query_idf.max(f64::MIN_POSITIVE)
}

fn match_shift(signals: &Signals) -> f64 {
    let shift = MATCH_WEIGHT * (FAIR_MATCH - match_strength(signals));
    shift.clamp(-MAX_MATCH_SHIFT, MAX_MATCH_SHIFT)
}

/// Each of `scores` in standard deviations from their mean, or 0 if they are all the same.
fn standard_scores(scores: &[f64]) -> impl Iterator<Item = f64> {
    let count = scores.len() as f64;
    let mean = scores.iter().sum::<f64>() / count;
    let deviation = (scores.iter().map(|score| (score - mean).powi(2)).sum::<f64>() / count).sqrt();
    scores.iter().map(move |score| (score - mean) / deviation.max(1e-6))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signals(lexical: f64, query_idf: f64, vector: Option<f64>) -> Signals {
        Signals { lexical, query_idf, vector, reranker: None }
    }

    fn fused(query_idf: f64, candidates: &[(f64, f64)]) -> Vec<f64> {
        let each = |&(lexical, cosine): &(f64, f64)| signals(lexical, query_idf, Some(cosine));
        fuse(&Vec::from_iter(candidates.iter().map(each)))
    }

    #[test]
    fn scores_do_not_depend_on_the_scale_of_bm25_or_of_the_cosines() {
        let candidates = [(9.0, 0.2), (4.0, 0.7), (0.0, 0.5)];
        let rescaled = candidates.map(|(lexical, cosine)| (5.0 * lexical, 0.8 + cosine / 10.0));
        for (a, b) in fused(10.0, &candidates).into_iter().zip(fused(50.0, &rescaled)) {
            assert!((a - b).abs() < 1e-9, "{a} and {b}");
        }
    }

    #[test]
    fn the_vectors_outvote_a_poor_match_but_not_a_good_one() {
        let poor = fused(10.0, &[(1.0, 0.1), (0.0, 0.6)]);
        assert!(poor[0] < poor[1]);
        let good = fused(10.0, &[(9.0, 0.1), (0.0, 0.6)]);
        assert!(good[0] > good[1]);
    }

    #[test]
    fn one_candidate_or_a_query_without_terms_has_a_finite_score() {
        assert!(fuse(&[]).is_empty());
        assert_eq!(fuse(&[signals(2.0, 2.0, None)]), [LEXICAL_WEIGHT]);
        assert_eq!(fused(0.0, &[(0.0, 0.5)]), [0.0]);
    }

    #[test]
    fn the_match_moves_the_null_odds_within_bounds() {
        assert_eq!(match_shift(&signals(0.0, 0.0, None)), MAX_MATCH_SHIFT);
        assert!(match_shift(&signals(6.0, 10.0, None)).abs() < 1e-9);
        assert_eq!(match_shift(&signals(22.0, 10.0, None)), -MAX_MATCH_SHIFT);
    }
}
