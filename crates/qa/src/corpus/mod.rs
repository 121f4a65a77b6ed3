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

mod answers;
mod bm25;
mod drawer;
mod filter;
mod labels;
mod negatives;
mod options;
mod output;
mod repair;
mod report;
mod sentences;
mod units;

use std::collections::{BTreeMap, HashMap, HashSet};

use diptych_data::{QaExample, QaRecords};
use rayon::prelude::*;

pub use bm25::Bm25;
pub use labels::locate_answer;
pub use options::CorpusOptions;
pub use repair::closest_span;
pub use report::{DropReason, NegativeCounts, Report};

use crate::error::{Error, Result};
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
        let (contexts, context_numbers) =
            distinct_contexts(records.iter().map(|(_, example)| example.context()));
        let filter = Filter::new(self, held_out);
        let context_verdicts: Vec<_> =
            contexts.par_iter().map(|context| filter.check_context(context)).collect();
        let verdicts: Vec<_> = (records.par_iter().zip(&context_numbers))
            .map(|((_, example), &context)| {
                context_verdicts[context]?;
                filter.check_question(example)?;
                Labels::find(example, self)
            })
            .collect();

        let (mut passages, mut kept, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
        let (mut passage_of_context, mut seen) = (vec![None; contexts.len()], HashSet::new());
        for ((&(file, example), verdict), &context) in
            records.iter().zip(verdicts).zip(&context_numbers)
        {
            let labels = match verdict {
                Ok(labels) => labels,
                Err(reason) => {
                    dropped.push((file, example, reason));
                    continue;
                }
            };
            let passage = *passage_of_context[context].get_or_insert_with(|| {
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

        let mut counts = BTreeMap::new();
        dropped.iter().for_each(|&(_, _, reason)| *counts.entry(reason).or_insert(0) += 1);
        if kept.is_empty() {
            let reasons = Vec::from_iter(
                counts.iter().map(|(reason, count)| format!("in {count}, {reason}")),
            );
            let mut lines = Vec::new();
            output::write_dropped(&dropped, &mut lines).expect("memory takes every write");
            return Err(Error::EmptyCorpus { reasons: reasons.join("; "), dropped: lines });
        }
        let mut report = Report::new(&kept, counts, sources.iter().map(QaRecords::skipped).sum());
        let pairs = (records.iter().zip(context_numbers)).filter_map(|((_, example), context)| {
            Some((example.question(), passage_of_context[context]?))
        });
        let negatives = negatives::draw(&kept, &passages, pairs.collect(), self, &mut report);
        Ok(Corpus { passages, kept, negatives, dropped, report })
    }
}

/// The distinct contexts, and each one's number among them. Records that share an allocation, as a
/// file's do, cost no second look at its text.
fn distinct_contexts<'a>(all: impl Iterator<Item = &'a str>) -> (Vec<&'a str>, Vec<usize>) {
    let (mut distinct, mut by_address, mut by_text) = (Vec::new(), HashMap::new(), HashMap::new());
    let number = |context: &'a str| {
        *by_address.entry(std::ptr::from_ref(context)).or_insert_with(|| {
            *by_text.entry(context).or_insert_with(|| {
                distinct.push(context);
                distinct.len() - 1
            })
        })
    };
    let numbers = all.map(number).collect();
    (distinct, numbers)
}

impl Corpus<'_> {
    /// What each step did.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
