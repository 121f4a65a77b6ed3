//! A file's records in any format, each converted to a `T`.

use std::collections::VecDeque;

use super::format::TextFormat;
use super::header::KeyColumn;
use super::json::JsonFile;
use super::record::Record;
use super::table::Table;
use crate::error::{Error, Result};
use crate::lines::Lines;
use crate::skipped::Skipped;

/// Records with their indices in the file. The stream ends after the first error that is not skipped.
pub(crate) struct RecordStream<T> {
    /// Gives the next record. It is dropped at the end.
    read: Option<Box<dyn FnMut() -> Result<Option<T>> + Send>>,
    skipped: Skipped,
    seen: usize,
    kept: usize,
}

impl<T: Send + 'static> RecordStream<T> {
    pub(crate) fn new(
        skipped: Skipped,
        read: impl FnMut() -> Result<Option<T>> + Send + 'static,
    ) -> Self {
        Self { read: Some(Box::new(read)), skipped, seen: 0, kept: 0 }
    }

    /// A stream whose `refill` queues any number of records at a time, and gives false at the end.
    pub(crate) fn queued(
        skipped: Skipped,
        mut refill: impl FnMut(&mut VecDeque<Result<T>>) -> Result<bool> + Send + 'static,
    ) -> Self {
        let mut queue = VecDeque::new();
        Self::new(skipped, move || {
            while queue.is_empty() && refill(&mut queue)? {}
            queue.pop_front().transpose()
        })
    }

    pub(crate) fn open(
        mut lines: Lines,
        format: TextFormat,
        key: &KeyColumn,
        convert: impl Fn(&Record<'_>) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let skipped = lines.skipped.clone();
        Ok(match format {
            TextFormat::Lines => {
                let header = ["text".to_owned()];
                Self::new(skipped, move || {
                    let Some(mut line) = lines.next_non_blank()? else { return Ok(None) };
                    line.check()?;
                    convert(&Record::row(lines.name(), line.number, &header, &[line.text]))
                        .map(Some)
                })
            }
            TextFormat::Json => {
                let (mut file, may_skip) = (JsonFile::open(lines)?, skipped.is_allowed());
                Self::queued(skipped, move |queue| {
                    file.read(|value| {
                        for item in value.one_or_many()? {
                            let record = Record::object(&item).and_then(|record| convert(&record));
                            match record.map_err(Error::in_record) {
                                Err(error) if !may_skip => return Err(error),
                                record => queue.push_back(record),
                            }
                        }
                        Ok(())
                    })
                })
            }
            TextFormat::Table => Self::of_table(Table::open(lines, key)?, convert),
            TextFormat::Conll => {
                let remedy = "use it for tagging, or name another format";
                return Err(lines
                    .place(1)
                    .ambiguous("CoNLL holds words and tags, not texts", remedy));
            }
        })
    }

    pub(crate) fn of_table(
        mut table: Table,
        convert: impl Fn(&Record<'_>) -> Result<T> + Send + 'static,
    ) -> Self {
        Self::new(table.lines.skipped.clone(), move || {
            table.next_row()?.map(|row| convert(&row).map_err(Error::in_record)).transpose()
        })
    }
}

impl<T> Iterator for RecordStream<T> {
    type Item = Result<(usize, T)>;

    fn next(&mut self) -> Option<Self::Item> {
        let error = loop {
            let record = self.skipped.skip_if_allowed(self.read.as_mut()?());
            self.seen += 1;
            match record {
                Ok(Some(Some(record))) => {
                    self.kept += 1;
                    return Some(Ok((self.seen - 1, record)));
                }
                Ok(Some(None)) => break self.skipped.conclude(self.kept).err(),
                Ok(None) => {}
                Err(error) => break Some(error),
            }
        };
        self.read = None;
        error.map(Err)
    }
}

/// Implements `Iterator` and `Debug` for a type with a [`RecordStream`] in its field `records`. Each
/// record gets its `index`.
macro_rules! impl_record_iterator {
    ($wrapper:ident, $record:ident) => {
        impl Iterator for $wrapper {
            type Item = Result<$record>;

            fn next(&mut self) -> Option<Self::Item> {
                Some(self.records.next()?.map(|(index, record)| $record { index, ..record }))
            }
        }

        impl std::fmt::Debug for $wrapper {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($wrapper)).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use impl_record_iterator;
