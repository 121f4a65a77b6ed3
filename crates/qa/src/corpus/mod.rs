//! Builds a SQuAD 2.0 training file from raw records, by the recipe that the authors of
//! MRC_Competition_Dureader describe: filter, repair, locate, and add negatives.
//!
//! ```
//! use diptych_data::{GoldAnswer, QaExample, QaRecords};
//! use diptych_qa::corpus::CorpusOptions;
//!
//! let record = QaExample::new("1", "When does it leave?", "The ferry is red. It leaves at dawn.")
//!     .with_answers([GoldAnswer::new("dawn", None)]);
//! let sources = [QaRecords::new("made up", vec![record])];
//! let corpus = CorpusOptions::english().negatives(0.0).build(&sources, &[])?;
//! assert_eq!(corpus.report().located, 1);
//! corpus.write(std::io::stdout())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bm25;
mod filter;
mod labels;
mod negatives;
mod options;
mod output;
mod repair;
mod report;
mod sentences;
mod units;

use std::collections::{HashMap, HashSet};

use diptych_data::{QaExample, QaRecords};
use rayon::prelude::*;

pub use bm25::Bm25;
pub use labels::locate_answer;
pub use options::CorpusOptions;
pub use repair::closest_span;
pub use report::{DropReason, NegativeCounts, Report};

use crate::error::Result;
use filter::Filter;
use labels::Labels;
use negatives::Negative;

/// The records that were kept, their negatives, and those that were dropped. It borrows its sources.
#[derive(Debug)]
pub struct Corpus<'a> {
    /// Each distinct context, as the first record that has it.
    passages: Vec<&'a QaExample>,
    kept: Vec<Kept<'a>>,
    negatives: Vec<Negative>,
    dropped: Vec<(&'a str, &'a QaExample, DropReason)>,
    report: Report,
}

#[derive(Debug)]
struct Kept<'a> {
    example: &'a QaExample,
    passage: usize,
    labels: Labels,
}

impl CorpusOptions {
    /// Builds a corpus from `sources`, without the questions and passages of the `held_out` files.
    /// The result depends on the seed, and not on the number of threads.
    pub fn build<'a>(
        &self,
        sources: &'a [QaRecords],
        held_out: &[QaRecords],
    ) -> Result<Corpus<'a>> {
        self.check()?;
        let records =
            Vec::from_iter(sources.iter().flat_map(|source| {
                source.examples().iter().map(|example| (source.name(), example))
            }));
        let filter = Filter::new(self, held_out);
        let verdicts: Vec<_> = (records.par_iter())
            .map(|(_, example)| filter.check(example).and_then(|()| Labels::find(example, self)))
            .collect();

        let (mut passages, mut kept, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
        let (mut passage_numbers, mut seen) = (HashMap::new(), HashSet::new());
        for (&(file, example), verdict) in records.iter().zip(verdicts) {
            let labels = match verdict {
                Ok(labels) => labels,
                Err(reason) => {
                    dropped.push((file, example, reason));
                    continue;
                }
            };
            let passage = *passage_numbers.entry(example.context()).or_insert_with(|| {
                passages.push(example);
                passages.len() - 1
            });
            if self.drops_duplicates()
                && !seen.insert((example.question(), passage, labels.spans.clone()))
            {
                dropped.push((file, example, DropReason::Duplicate));
            } else {
                kept.push(Kept { example, passage, labels });
            }
        }

        let mut report = Report::new(&kept, dropped.iter().map(|&(_, _, reason)| reason))?;
        let negatives = negatives::draw(&kept, &passages, self, &mut report);
        Ok(Corpus { passages, kept, negatives, dropped, report })
    }
}

impl Corpus<'_> {
    /// What each step did.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
