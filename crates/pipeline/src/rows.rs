//! What each kind of record has to do to become rows.

use diptych_preprocessor::{PackedRow, Preprocessor};

use crate::error::{Error, Result};
use crate::report::{Fault, Report};

/// Turns one kind of record into rows, on any thread.
pub(crate) trait Recipe: Send + Sync + 'static {
    type Record: Send + 'static;

    fn layout(&self) -> Layout;

    /// The record's bytes of text.
    fn size(record: &Self::Record) -> usize;

    /// Adds the rows of `records` to `chunk`, up to the first record that fails.
    fn make_rows(&self, records: &[Self::Record], chunk: &mut Chunk) -> Result<()>;
}

/// What all the rows of a stream share.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub preprocessor: Preprocessor,
    pub seq_length: usize,
    /// A name for each of a row's values.
    pub features: &'static [(&'static str, Kind)],
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Int,
    Float,
    /// An integer for each token, and -1 on the padding.
    PerToken,
    Text,
}

pub(crate) enum Value {
    Int(i32),
    Float(f32),
    PerToken(Vec<i32>),
    Text(String),
}

pub(crate) struct Row {
    pub packed: PackedRow,
    pub dropped_tokens: usize,
    pub values: Vec<Value>,
}

/// The work on some consecutive records.
#[derive(Default)]
pub(crate) struct Chunk {
    /// The number of records before these.
    pub first_record: usize,
    pub rows: Vec<Row>,
    /// What was wrong with each record that was skipped.
    pub skipped: Vec<Error>,
    pub report: Report,
}

impl Chunk {
    /// The place in the file, from 0, of the record that is being worked on. It is counted once it is done.
    pub fn record_index(&self) -> Value {
        index_value(self.first_record + self.report.records)
    }

    /// A record's labels, or nothing if they are invalid and the record `may_be_skipped`.
    pub fn unless_skipped<T>(
        &mut self,
        labels: Result<T>,
        may_be_skipped: bool,
    ) -> Result<Option<T>> {
        match labels {
            Err(error) if may_be_skipped => {
                self.skipped.push(error);
                Ok(None)
            }
            labels => labels.map(Some),
        }
    }

    /// Notes a record of which too many `ids` are unknown.
    pub fn check_unknown<'a>(
        &mut self,
        preprocessor: &Preprocessor,
        ids: impl Iterator<Item = &'a i32> + Clone,
        place: impl FnOnce() -> String,
    ) {
        let unknown = ids.clone().filter(|&&id| Some(id) == preprocessor.unknown_id()).count();
        if unknown as f64 > Preprocessor::UNKNOWN_SHARE_LIMIT * ids.count() as f64 {
            self.report.note(Fault::MostlyUnknown, place);
        }
    }
}

pub(crate) fn index_value(index: usize) -> Value {
    Value::Int(index.try_into().unwrap_or(i32::MAX))
}
