//! Ranking a corpus by cosine, and the usual scores of a ranking.

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use crate::metrics::Scores;

/// The cosines that a thread holds at a time.
const BLOCK_VALUES: usize = 1 << 22;
/// The deepest rank that any score reads.
const DEPTH: usize = 100;
const CUTOFF: usize = 10;

/// Each row, divided by its length.
pub(super) fn unit_rows(vectors: ArrayView2<'_, f32>) -> Array2<f32> {
    let lengths =
        vectors.map_axis(Axis(1), |row| row.dot(&row).sqrt().max(diptych_ops::MIN_LENGTH));
    &vectors / &lengths.insert_axis(Axis(1))
}

/// What `read` makes of each query's index and its cosine with every document. It uses every core.
pub(super) fn map_cosines<T: Send>(
    [queries, corpus]: [ArrayView2<'_, f32>; 2],
    read: impl Fn(usize, &[f32]) -> T + Sync,
) -> Vec<T> {
    let (queries, corpus) = (unit_rows(queries), unit_rows(corpus));
    let size = (BLOCK_VALUES / corpus.nrows().max(1)).clamp(16, 512);
    let blocks = Vec::from_iter(queries.axis_chunks_iter(Axis(0), size));
    let of_block = |(block, queries): (usize, ArrayView2<'_, f32>)| {
        let cosines = queries.dot(&corpus.t());
        Vec::from_iter(
            cosines
                .rows()
                .into_iter()
                .zip(block * size..)
                .map(|(row, query)| read(query, &row.to_vec())),
        )
    };
    blocks.into_par_iter().enumerate().flat_map_iter(of_block).collect()
}

/// The `count` best of the `documents`, best first. Of equals, the lower index comes first.
pub(super) fn best_of(mut documents: Vec<usize>, cosines: &[f32], count: usize) -> Vec<usize> {
    let order = |a: &usize, b: &usize| cosines[*b].total_cmp(&cosines[*a]).then(a.cmp(b));
    if count < documents.len() {
        documents.select_nth_unstable_by(count, order);
        documents.truncate(count);
    }
    documents.sort_unstable_by(order);
    documents
}

/// How one query ranked the corpus.
pub(super) struct Ranking {
    /// The document that came first.
    pub top: usize,
    /// The rank, from 1, of each relevant document, and that document, in order.
    pub ranks: Vec<(usize, usize)>,
}

impl Ranking {
    pub fn new(cosines: &[f32], relevant: &[usize]) -> Self {
        let rank = |&document: &usize| {
            let (earlier, later) = cosines.split_at(document);
            let ahead = earlier.iter().filter(|&&it| it >= later[0]).count();
            (1 + ahead + later.iter().filter(|&&it| it > later[0]).count(), document)
        };
        let mut ranks = Vec::from_iter(relevant.iter().map(rank));
        ranks.sort_unstable();
        Self { top: crate::model::argmax(cosines), ranks }
    }

    fn within(&self, depth: usize) -> impl Iterator<Item = usize> {
        self.ranks.iter().map(|&(rank, _)| rank).take_while(move |&rank| rank <= depth)
    }

    fn ndcg(&self) -> f64 {
        let gain = |rank: usize| (rank as f64 + 1.0).log2().recip();
        self.within(CUTOFF).map(gain).sum::<f64>()
            / (1..=self.ranks.len().min(CUTOFF)).map(gain).sum::<f64>()
    }

    fn average_precision(&self) -> f64 {
        let precisions =
            self.within(DEPTH).zip(1..).map(|(rank, hits)| f64::from(hits) / rank as f64);
        precisions.sum::<f64>() / self.ranks.len().min(DEPTH) as f64
    }
}

/// The means over the queries, in percent, as sentence-transformers' `InformationRetrievalEvaluator` has them.
pub(super) fn scores(rankings: &[Ranking]) -> Scores {
    // Starting from 0 keeps an empty sum, which is -0, out of the result.
    let mean = |score: fn(&Ranking) -> f64| {
        100.0 * rankings.iter().fold(0.0, |sum, ranking| sum + score(ranking))
            / rankings.len() as f64
    };
    Scores::default()
        .with("ndcg@10", mean(Ranking::ndcg))
        .with(
            "mrr@10",
            mean(|it| it.within(CUTOFF).next().map_or(0.0, |rank| (rank as f64).recip())),
        )
        .with("accuracy@1", mean(|it| it.within(1).count() as f64))
        .with("recall@10", mean(|it| it.within(CUTOFF).count() as f64 / it.ranks.len() as f64))
        .with("map@100", mean(Ranking::average_precision))
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value};

    use super::*;
    use crate::metrics::tests::{assert_agree, recorded};

    #[test]
    fn scores_are_those_of_sentence_transformers() {
        type Case = (Vec<Vec<f32>>, Vec<Vec<usize>>, Map<String, Value>);
        for (cosines, relevant, expected) in recorded::<Vec<Case>>("rankings") {
            let rankings =
                cosines.iter().zip(&relevant).map(|(cosines, own)| Ranking::new(cosines, own));
            assert_agree(&scores(&Vec::from_iter(rankings)), &expected);
        }
    }

    #[test]
    fn of_equal_documents_the_first_ranks_higher() {
        let cosines = [0.5, 0.9, 0.5, 0.9];
        assert_eq!(Ranking::new(&cosines, &[0, 3]).ranks, [(2, 3), (3, 0)]);
        assert_eq!(best_of(vec![3, 2, 1, 0], &cosines, 3), [1, 3, 0]);
    }
}
