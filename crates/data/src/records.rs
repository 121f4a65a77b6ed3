//! A file's records in any format, each made into a `T` from its named fields.

use std::collections::VecDeque;

use crate::error::{Error, Problem, Result};
use crate::header::KeyColumn;
use crate::json::JsonFile;
use crate::lines::Lines;
use crate::record::Record;
use crate::skipped::Skipped;
use crate::table::Table;
use crate::text::TextFormat;

/// The field that a plain line is.
const LINE_FIELD: &str = "text";

/// What a stream holds.
pub(crate) trait Item: Send + 'static {
    /// Sets its place among the file's records.
    fn with_index(self, index: usize) -> Self;
}

/// A stream that ends after the first error that is not skipped. Blank lines are no records.
pub(crate) struct Records<T> {
    /// Gives the next record. It is dropped at the end.
    read: Option<Box<dyn FnMut() -> Result<Option<T>> + Send>>,
    skipped: Skipped,
    seen: usize,
    kept: usize,
}

impl<T: Item> Records<T> {
    pub(crate) fn open(
        mut lines: Lines,
        format: TextFormat,
        key: KeyColumn<'_>,
        convert: impl Fn(&Record<'_>) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let skipped = lines.skipped().clone();
        Ok(match format {
            TextFormat::Lines => {
                let header = [LINE_FIELD.to_owned()];
                Self::new(skipped, move || {
                    let Some(mut line) = lines.next_filled()? else { return Ok(None) };
                    line.check()?;
                    convert(&Record::row(lines.name(), line.number, &header, &[line.text]))
                        .map(Some)
                })
            }
            TextFormat::Json => Self::of_json(JsonFile::open(lines)?, skipped, convert),
            TextFormat::Table => Self::of_table(Table::open(lines, key)?, convert),
            TextFormat::Conll => {
                return Err(lines.place(1).error(Problem::Ambiguous {
                    cause: "CoNLL holds words and tags, not texts".into(),
                    remedy: "use it for tagging, or name another format",
                }));
            }
        })
    }

    pub(crate) fn new(
        skipped: Skipped,
        read: impl FnMut() -> Result<Option<T>> + Send + 'static,
    ) -> Self {
        Self { read: Some(Box::new(read)), skipped, seen: 0, kept: 0 }
    }

    pub(crate) fn of_table(
        mut table: Table,
        convert: impl Fn(&Record<'_>) -> Result<T> + Send + 'static,
    ) -> Self {
        Self::new(table.skipped().clone(), move || {
            table.next_row()?.map(|row| convert(&row).map_err(Error::in_record)).transpose()
        })
    }

    fn of_json(
        mut file: JsonFile,
        skipped: Skipped,
        convert: impl Fn(&Record<'_>) -> Result<T> + Send + 'static,
    ) -> Self {
        let (mut pending, may_skip) = (VecDeque::new(), skipped.is_allowed());
        Self::new(skipped, move || {
            while pending.is_empty()
                && file.read(|value| {
                    for item in value.one_or_many()? {
                        match item
                            .record()
                            .and_then(|record| convert(&record))
                            .map_err(Error::in_record)
                        {
                            Err(error) if !may_skip => return Err(error),
                            record => pending.push_back(record),
                        }
                    }
                    Ok(())
                })?
            {}
            pending.pop_front().transpose()
        })
    }

    fn read(&mut self) -> Result<Option<T>> {
        while let Some(read) = &mut self.read {
            let index = self.seen;
            self.seen += 1;
            match self.skipped.sift(read())? {
                Some(Some(record)) => {
                    self.kept += 1;
                    return Ok(Some(record.with_index(index)));
                }
                Some(None) => return self.skipped.conclude(self.kept).map(|()| None),
                None => {}
            }
        }
        Ok(None)
    }
}

impl<T: Item> Iterator for Records<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let record = self.read();
        if !matches!(record, Ok(Some(_))) {
            self.read = None;
        }
        record.transpose()
    }
}
