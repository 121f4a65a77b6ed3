//! The steps of building a corpus, in order.

use std::collections::{BTreeMap, HashMap, HashSet};

use diptych_data::QaRecords;
use diptych_qa::{Error, empty_corpus};
use rayon::prelude::*;

use crate::corpus::{Corpus, write_dropped};
use crate::drop_reason::DropReason;
use crate::filter::Filter;
use crate::labels::{Kept, Labels};
use crate::negatives;
use crate::options::CorpusOptions;
use crate::report::Report;

impl CorpusOptions {
    /// Builds a corpus from `sources`, without the questions and passages of the `held_out` files.
    /// The result depends on the seed, and not on the number of threads.
    pub fn build<'a>(
        &self,
        sources: &'a [QaRecords],
        held_out: &[QaRecords],
    ) -> Result<Corpus<'a>, Error> {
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
            write_dropped(&dropped, &mut lines).expect("memory takes every write");
            return Err(empty_corpus(reasons.join("; "), lines));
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
