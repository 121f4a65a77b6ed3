//! How a file's records become the examples of one loss.

use diptych_trainer::step::Label;
use diptych_trainer::{Examples, TaskContext};

use super::data::Groups;
use super::examples::{Prompted, Row};
use super::loss::EmbeddingLoss;
use super::teaching::{EmbeddingTeachers, Student};
use crate::error::{Error, Result};

/// The most negatives in an example.
pub(super) const MOST_NEGATIVES: usize = 30;

pub(super) struct Recipe<'a> {
    loss: EmbeddingLoss,
    /// The negatives that are taken of each record.
    negatives: usize,
    /// What scores are divided by.
    top_score: f64,
    prompted: &'a Prompted,
    teachers: Option<(&'a EmbeddingTeachers, Student)>,
}

impl<'a> Recipe<'a> {
    /// The recipe for `train`, which has a shape that the `loss` takes.
    pub fn new(
        loss: EmbeddingLoss,
        train: &Groups,
        prompted: &'a Prompted,
        teachers: Option<(&'a EmbeddingTeachers, Student)>,
    ) -> Result<Self> {
        let (file, counts) =
            (&train.name, || train.records.iter().map(|record| record.negatives.len()));
        let negatives = counts().fold(MOST_NEGATIVES, usize::min);
        if loss != EmbeddingLoss::Mse
            && let count @ 1.. = counts().filter(|&count| count > negatives).count()
        {
            log::warn!(
                "{file}: {count} records have more than {negatives} negatives, and the rest are left out; every record \
                 gives as many as the one with the fewest, and at most {MOST_NEGATIVES}"
            );
        }
        let scores = || train.records.iter().filter_map(|record| record.score);
        let mut top_score = 1.0;
        if matches!(loss, EmbeddingLoss::Cosine | EmbeddingLoss::Cosent)
            && scores().all(|it| Some(it) == scores().next())
        {
            let remedy = "give pairs that are alike and pairs that are not, or leave the scores out for in-batch negatives";
            return Err(Error::file(file, "every pair has the same score", remedy));
        } else if loss == EmbeddingLoss::Cosine && scores().any(|score| score.abs() > 1.0) {
            top_score = scores().map(f64::abs).fold(0.0, f64::max);
            // A few stray values would squeeze all the others towards 0.
            let is_stray = 20 * scores().filter(|score| score.abs() > top_score / 2.0).count()
                < train.records.len();
            let (level, doubt) = match is_stray {
                true => (
                    log::Level::Warn,
                    ", though nearly all are under half of that; check the greatest ones",
                ),
                false => (log::Level::Info, ""),
            };
            log::log!(
                level,
                "{file}: to be compared with cosines, the scores are divided by {top_score}{doubt}"
            );
        }
        Ok(Self { loss, negatives, top_score, prompted, teachers })
    }

    /// The number of texts in an example.
    pub fn sequences(&self) -> usize {
        if self.loss == EmbeddingLoss::Mse { 1 } else { 2 + self.negatives }
    }

    /// Whether the records of `groups` make such examples.
    pub fn takes(&self, groups: &Groups) -> bool {
        let has_negatives =
            || groups.records.iter().all(|record| record.negatives.len() >= self.negatives);
        self.loss.shapes().contains(&groups.shape())
            && (self.loss == EmbeddingLoss::Mse || has_negatives())
    }

    /// The examples of `files`, which it [takes](Self::takes), and a digest that does not depend on a teacher's outputs.
    pub fn examples(
        &self,
        files: &[&Groups],
        context: &TaskContext<'_>,
    ) -> Result<(Examples, String)> {
        let (mut rows, mut scores) = (Vec::new(), Vec::new());
        for groups in files {
            if self.loss == EmbeddingLoss::Mse {
                rows.extend(
                    groups
                        .distinct_texts()
                        .map(|(text, role, _)| Row { texts: vec![(text, role)] }),
                );
                continue;
            }
            let [first, other] = groups.roles();
            for (record, positive) in
                groups.records.iter().flat_map(|it| it.positives.iter().map(move |own| (it, own)))
            {
                let others = [positive].into_iter().chain(&record.negatives[..self.negatives]);
                let texts = [(&*record.anchor, first)]
                    .into_iter()
                    .chain(others.map(|text| (&**text, other)));
                rows.push(Row { texts: texts.collect() });
                scores.extend(record.score);
            }
        }
        let label = |index: usize| {
            scores.get(index).map(|score| Label::Score((score / self.top_score) as f32))
        };
        let examples = self.prompted.examples(&rows, label, context.options())?;
        let digest = examples.digest().to_owned();
        let examples = match self.teachers {
            Some((teachers, student)) => teachers.teach(&rows, &examples, student, context)?,
            None if self.loss == EmbeddingLoss::InBatch => examples.without_duplicates()?,
            None => examples,
        };
        Ok((examples, digest))
    }
}
