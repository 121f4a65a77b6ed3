//! Keeping the best of a stream of candidates, whatever scores them.

use diptych_data::TextRecords;
use diptych_stream::{BatchLimits, Batches, Shard, TextItem, text_items};
use serde::Serialize;

use crate::error::{Error, Result};

/// A candidate's place in a ranking.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ranked {
    /// Its index among the candidates.
    pub index: usize,
    /// Its [`Classification::score`](crate::Classification::score) with the query, or the similarity of their embeddings.
    pub score: f32,
}

/// A record's place in a ranking. In JSON it is a line of `diptych rank`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RankedRecord {
    /// Its place in the input, from 0. Skipped records count.
    pub index: usize,
    /// Its own id, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its [`Classification::score`](crate::Classification::score) with the query, or the similarity of their embeddings.
    pub score: f32,
    /// Its text.
    pub text: String,
}

/// The `top_k` best of `records`, best first. For each text of a batch, `score` gives what it is ordered by, and the
/// score to report.
pub(crate) fn rank_stream(
    records: TextRecords,
    limits: BatchLimits,
    top_k: Option<usize>,
    mut on_progress: impl FnMut(usize),
    mut score: impl FnMut(&[TextItem]) -> Result<Vec<(f64, f32)>>,
) -> Result<Vec<RankedRecord>> {
    let (file, most) =
        (records.file().unwrap_or("the input").to_owned(), top_k.unwrap_or(usize::MAX));
    let (mut best, mut done) = (Vec::<(f64, RankedRecord)>::new(), 0);
    let keep_best = |best: &mut Vec<(f64, _)>| {
        // The sort is stable, so the first of equals comes first.
        best.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        best.truncate(most);
    };
    for batch in Batches::new(text_items::<Error>(records, Shard::default(), false)?, limits) {
        let batch = batch?;
        if let Some(pair) = batch.iter().find(|item| item.text_b.is_some()) {
            let remedy =
                "give single texts, choose one with --text-column, or score pairs with `predict`";
            return Err(Error::record(&file, pair.line, "the candidates are pairs", remedy));
        }
        let scores = score(&batch)?;
        done += batch.len();
        best.extend(batch.into_iter().zip(scores).map(|(item, (order, score))| {
            (order, RankedRecord { index: item.index, id: item.id, score, text: item.text })
        }));
        if best.len() / 2 > most {
            keep_best(&mut best);
        }
        on_progress(done);
    }
    keep_best(&mut best);
    Ok(best.into_iter().map(|(_, record)| record).collect())
}
