//! How the scores of retrieval, reranking and reading are combined.

use crate::hit::{Hit, Signals};

/// The passages that BM25 and the vectors each propose, unless more hits are asked for.
pub(crate) const CANDIDATES: usize = 100;
/// The hits that a reranker reads, unless more are asked for.
pub const DEFAULT_RERANK_DEPTH: usize = 20;

/// The score of each candidate of one search.
pub(crate) fn fuse(candidates: &[Signals]) -> Vec<f64> {
    let best = candidates.iter().map(|signals| signals.lexical).fold(f64::MIN_POSITIVE, f64::max);
    let lexical = candidates.iter().map(|signals| signals.lexical / best);
    match candidates.iter().map(|signals| signals.vector).collect::<Option<Vec<_>>>() {
        Some(vector) => lexical.zip(standard(&vector)).map(|(a, b)| 8.0 * a + 1.8 * b).collect(),
        None => lexical.map(|share| 12.0 * share).collect(),
    }
}

/// The `top_k` best of `hits`, given a cross-encoder's `log_odds` for each.
pub fn rerank(mut hits: Vec<Hit>, log_odds: &[f64], top_k: usize) -> Vec<Hit> {
    for (hit, &odds) in hits.iter_mut().zip(log_odds) {
        hit.signals.reranker = Some(odds);
        hit.score = 0.8 * odds + 0.25 * hit.score;
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits.truncate(top_k);
    hits
}

/// What a span in `hit` is ranked by, among the spans of all passages.
pub fn answer_score(hit: &Hit, span_score: f64, _null_score: f64) -> f64 {
    span_score + 1.5 * hit.score
}

fn standard(scores: &[f64]) -> impl Iterator<Item = f64> {
    let count = scores.len() as f64;
    let mean = scores.iter().sum::<f64>() / count;
    let deviation = (scores.iter().map(|score| (score - mean).powi(2)).sum::<f64>() / count).sqrt();
    scores.iter().map(move |score| (score - mean) / deviation.max(1e-6))
}
