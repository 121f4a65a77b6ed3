//! What building a corpus did, in counts.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::drop_reason::DropReason;
use crate::labels::{Kept, Origin};

/// A filter that drops more than one in this many records draws a warning.
const SUSPICIOUS_ONE_IN: usize = 5;

/// A count for each kind of negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NegativeCounts {
    /// Negatives with a random context.
    pub random: usize,
    /// Negatives with their question's own context, less the answer's sentences.
    pub deleted: usize,
    /// Negatives with a context that BM25 retrieved.
    pub retrieved: usize,
}

/// What each step did. In JSON it has these fields, and it displays as a summary of a few lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The records of all inputs.
    pub read: usize,
    /// Further records, which could not be read.
    pub skipped_invalid: usize,
    /// The records that are in the corpus.
    pub kept: usize,
    /// The records that were left out, by reason.
    pub dropped: BTreeMap<DropReason, usize>,
    /// Kept records whose first answer became the closest span.
    pub repaired: usize,
    /// Kept records whose first answer had no offset, or a wrong one, and was found.
    pub located: usize,
    /// The located records whose answer occurs more than once.
    pub located_among_several: usize,
    /// Answers that had no place, in records that were kept for another answer.
    pub answers_left_out: usize,
    /// Kept records that were unanswerable already.
    pub unanswerable: usize,
    /// The negatives that were added.
    pub negatives: NegativeCounts,
    /// The questions for which a kind was tried, and could not be made.
    pub negatives_not_possible: NegativeCounts,
}

impl Report {
    /// Counts the records, of which some were kept, and warns of a filter that took too many.
    pub(crate) fn new(
        kept: &[Kept<'_>],
        dropped: BTreeMap<DropReason, usize>,
        skipped_invalid: usize,
    ) -> Self {
        let read = kept.len() + dropped.values().sum::<usize>();
        for (reason, count) in dropped.iter().filter(|&(_, count)| count * SUSPICIOUS_ONE_IN > read)
        {
            let (description, remedy) = reason.description_and_remedy();
            log::warn!(
                "{count} of {read} records, over a fifth, were dropped because {description}; {remedy}"
            );
        }
        let with = |origin| kept.iter().filter(|record| record.labels.origin == origin).count();
        Self {
            read,
            skipped_invalid,
            kept: kept.len(),
            dropped,
            repaired: with(Origin::Repaired),
            located: with(Origin::OnlyOccurrence) + with(Origin::OneOfSeveral),
            located_among_several: with(Origin::OneOfSeveral),
            answers_left_out: kept.iter().map(|record| record.labels.lost).sum(),
            unanswerable: kept.iter().filter(|record| record.labels.spans.is_empty()).count(),
            ..Self::default()
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kept {} of {} records", self.kept, self.read)?;
        for (reason, count) in &self.dropped {
            write!(f, "\n{count:>9} dropped: {reason}")?;
        }
        let (made, not_possible) = (self.negatives, self.negatives_not_possible);
        let lines = [
            (self.skipped_invalid, "more were skipped as invalid"),
            (self.repaired, "answers repaired"),
            (self.located, "answers located"),
            (self.located_among_several, "of them among several occurrences"),
            (self.answers_left_out, "further answers left out, as not in their context"),
            (
                self.unanswerable,
                "have no answer, and stay as unanswerable; --drop-unanswerable (`drop_unanswerable` in Rust) drops them",
            ),
            (made.random, "negatives with a random context"),
            (made.deleted, "negatives with the answer's sentences deleted"),
            (made.retrieved, "negatives with a retrieved context"),
            (not_possible.random, "questions had no random context without their answer"),
            (not_possible.deleted, "questions had no sentence without their answer"),
            (not_possible.retrieved, "questions had no retrieved context without their answer"),
        ];
        lines
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .try_for_each(|(count, what)| write!(f, "\n{count:>9} {what}"))
    }
}
