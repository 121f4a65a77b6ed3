//! Ordering candidates by how well each goes with a query.

use diptych_data::TextRecords;
use diptych_rows::{RowBuilder, Text};
use diptych_stream::{Batches, Shard, text_items};
use serde::Serialize;

use super::model::Classifier;
use crate::error::{Error, Result};
use crate::model::warn;
use crate::sequence::prediction::{Classification, Ranked};

/// A record's place in a ranking. In JSON it is a line of `diptych rank`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RankedRecord {
    /// Its place in the input, from 0. Skipped records count.
    pub index: usize,
    /// Its own id, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its [`Classification::score`] with the query.
    pub score: f32,
    /// Its text.
    pub text: String,
}

impl Classifier {
    /// Orders `candidates` by how well each goes with `query`, the best first.
    pub fn rank(&self, query: &str, candidates: &[impl AsRef<str>]) -> Result<Vec<Ranked>> {
        self.check_can_rank()?;
        let pairs = Vec::from_iter(candidates.iter().map(|candidate| (query, candidate)));
        let mut found = Vec::from_iter(self.classify_pairs(&pairs)?.into_iter().enumerate());
        found.sort_by(|(_, a), (_, b)| b.odds().total_cmp(&a.odds()));
        let ranked = |(index, found): (usize, Classification)| Ranked {
            index,
            score: found.score().unwrap_or_default(),
        };
        Ok(found.into_iter().map(ranked).collect())
    }

    /// [`rank`](Self::rank) for a stream of single texts. With a `top_k`, only that many are listed, and memory does not
    /// grow with the input. `on_progress` takes the number of records that are scored.
    /// A pair among the records is an [`Error::InvalidRecord`].
    pub fn rank_records(
        &self,
        query: &str,
        records: TextRecords,
        top_k: Option<usize>,
        mut on_progress: impl FnMut(usize),
    ) -> Result<Vec<RankedRecord>> {
        self.check_can_rank()?;
        self.check_pairs(true)?;
        let (file, most) = (records.file().map(str::to_owned), top_k.unwrap_or(usize::MAX));
        let mut builder = RowBuilder::new(self.model.preprocessor(), self.length, file.as_deref());
        let (mut best, mut done) = (Vec::<(f64, RankedRecord)>::new(), 0);
        let keep_best = |best: &mut Vec<(f64, _)>| {
            // The sort is stable, so the first of equals comes first.
            best.sort_by(|(a, _), (b, _)| b.total_cmp(a));
            best.truncate(most);
        };
        let items = text_items::<Error>(records, Shard::default(), false)?;
        for batch in Batches::new(items, self.limits()) {
            let batch = batch?;
            if let Some(pair) = batch.iter().find(|item| item.text_b.is_some()) {
                let remedy = "give single texts, choose one with --text-column, or score pairs with `predict`";
                let file = file.as_deref().unwrap_or("the input");
                return Err(Error::record(file, pair.line, "the candidates are pairs", remedy));
            }
            let pairs = batch.iter().map(|item| Text::new(query, Some(&item.text), item.line));
            let found = self.run(&Vec::from_iter(pairs), &mut builder)?;
            done += batch.len();
            best.extend(batch.into_iter().zip(found).map(|(item, found)| {
                let score = found.score().unwrap_or_default();
                (
                    found.odds(),
                    RankedRecord { index: item.index, id: item.id, score, text: item.text },
                )
            }));
            if best.len() / 2 > most {
                keep_best(&mut best);
            }
            on_progress(done);
        }
        warn(&builder);
        keep_best(&mut best);
        Ok(best.into_iter().map(|(_, record)| record).collect())
    }

    /// Refuses a head that has no score to rank by.
    #[doc(hidden)]
    pub fn check_can_rank(&self) -> Result<()> {
        if self.meaning.is_score() || self.meaning.positive.is_some() {
            return Ok(());
        }
        Err(Error::Unsupported {
            request: "rank",
            reason: format!(
                "it is not known which of its labels means a match: {}",
                self.labels().join(", ")
            ),
            remedy: "train on two labels and name it with --positive-label (`positive_label` in Rust), or compare the probabilities yourself",
        })
    }
}
