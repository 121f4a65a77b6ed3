//! Counts the records that a model will not see as they were written.

use std::collections::BTreeMap;

use diptych_preprocessor::Preprocessor;

use crate::error::Error;
use crate::rows::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    Cut,
    MostlyUnknown,
    NegativeLeftOut,
    WordsWithoutTokens,
    /// A question, and why.
    Dropped(&'static str),
    Kept(&'static str),
}

/// Each fault's count and first place, so that its size does not depend on the file's.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub records: usize,
    skipped: usize,
    faults: BTreeMap<Fault, (usize, String)>,
}

impl Report {
    pub fn note(&mut self, fault: Fault, place: impl FnOnce() -> String) {
        self.faults.entry(fault).or_insert_with(|| (0, place())).0 += 1;
    }

    /// Takes in the report on the records that follow.
    pub fn extend(&mut self, later: Self) {
        self.records += later.records;
        for (fault, (count, first)) in later.faults {
            self.faults.entry(fault).or_insert((0, first)).0 += count;
        }
    }

    /// Names a record that is left out for its label.
    pub fn skip(&mut self, error: &Error) {
        self.skipped += 1;
        log::warn!("skipped {}", error.to_string().split("\nhelp: ").next().unwrap_or_default());
    }

    pub fn warn(&self, layout: &Layout) {
        if self.skipped > 0 {
            log::warn!("skipped {} of {} records for their labels", self.skipped, self.records);
        }
        let (length, limit) = (layout.seq_length, layout.preprocessor.max_seq_length());
        for (fault, (count, first)) in &self.faults {
            let (what, why) = match *fault {
                Fault::Cut if length < limit => (
                    format!("were cut to {length} tokens"),
                    format!("--seq-length goes up to {limit}"),
                ),
                Fault::Cut => {
                    (format!("were cut to {length} tokens"), "that is the model's limit".into())
                }
                Fault::MostlyUnknown => (
                    format!(
                        "are over {}% unknown tokens",
                        Preprocessor::UNKNOWN_SHARE_LIMIT * 100.0
                    ),
                    "the model may not know their language".into(),
                ),
                Fault::NegativeLeftOut => (
                    "have a worse second text".into(),
                    "it is left out, unless --text-b-column names it".into(),
                ),
                Fault::WordsWithoutTokens => {
                    ("have words with no token".into(), "their tags are left out".into())
                }
                Fault::Dropped(reason) => ("were dropped".into(), reason.into()),
                Fault::Kept(reason) => ("were kept despite a fault".into(), reason.into()),
            };
            log::warn!("{count} of {} records {what}, starting with {first}; {why}", self.records);
        }
    }
}
