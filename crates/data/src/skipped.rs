//! Leaving out bad records, by name and with a count.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Place, Problem, Result};

/// The count of an [`Input`](crate::Input)'s records that were left out as invalid. It grows as the
/// input is read.
#[derive(Clone, Debug)]
pub struct Skipped {
    pub(crate) is_allowed: bool,
    counts: Arc<Counts>,
}

#[derive(Debug, Default)]
struct Counts {
    file: String,
    skipped: AtomicUsize,
    reported: AtomicUsize,
}

impl Skipped {
    pub(crate) fn new(file: &str) -> Self {
        let counts = Counts { file: file.to_owned(), ..Counts::default() };
        Self { is_allowed: false, counts: Arc::new(counts) }
    }

    /// How many there are so far.
    pub fn count(&self) -> usize {
        self.counts.skipped.load(Relaxed)
    }

    /// Whether the user asked for skipping.
    #[doc(hidden)]
    pub fn is_allowed(&self) -> bool {
        self.is_allowed
    }

    /// Counts `records` that have this `fault`. Each fault is named, so that results can be matched
    /// with the records that are left.
    #[doc(hidden)]
    pub fn add(&self, records: usize, fault: &dyn Display) {
        self.counts.skipped.fetch_add(records, Relaxed);
        let what = if records == 1 { String::new() } else { format!(" {records} records at") };
        log::warn!("skipped{what} {}", diptych_error::reason(fault));
    }

    /// Logs the count if it has changed, or refuses a file of which no record was `kept`.
    #[doc(hidden)]
    pub fn conclude(&self, kept: usize) -> Result<()> {
        let (file, skipped) = (&self.counts.file, self.count());
        if kept == 0 && skipped > 0 {
            return Err(Place::file(file).error(Problem::AllInvalid { skipped }));
        } else if self.counts.reported.swap(skipped, Relaxed) != skipped {
            log::warn!("{file}: skipped {skipped} of {} records as invalid", kept + skipped);
        }
        Ok(())
    }

    /// The value of `result`, or nothing if its error is in one record and that may be skipped.
    pub(crate) fn skip_if_allowed<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if self.is_allowed && error.is_in_record() => {
                self.add(1, &error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}
