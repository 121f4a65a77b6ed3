//! Ordering candidates by how well each goes with a query.

use diptych_data::TextRecords;
use diptych_rows::{RowBuilder, Text};

use super::model::Classifier;
use crate::error::{Error, Result};
use crate::model::warn;
use crate::ranking::{Ranked, RankedRecord, rank_stream};
use crate::sequence::prediction::Classification;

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
        on_progress: impl FnMut(usize),
    ) -> Result<Vec<RankedRecord>> {
        self.check_can_rank()?;
        self.check_pairs(true)?;
        let file = records.file().map(str::to_owned);
        let mut builder = RowBuilder::new(self.model.preprocessor(), self.length, file.as_deref());
        let ranking = rank_stream(records, self.limits(), top_k, on_progress, |batch| {
            let pairs = batch.iter().map(|item| Text::new(query, Some(&item.text), item.line));
            let found = self.run(&Vec::from_iter(pairs), &mut builder)?;
            Ok(found.iter().map(|it| (it.odds(), it.score().unwrap_or_default())).collect())
        })?;
        warn(&builder.report);
        Ok(ranking)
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
