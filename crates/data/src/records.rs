//! A file's records in any format, each made into a `T` from its named fields.

use crate::error::{Problem, Result};
use crate::header::KeyColumn;
use crate::lines::Lines;
use crate::record::{Record, Source};
use crate::table::Table;
use crate::text::TextFormat;

/// The field that a plain line is.
pub(crate) const LINE_FIELD: &str = "text";

/// Takes a record and the line that it starts on.
type Convert<T> = Box<dyn Fn(&Record<'_>, usize) -> Result<T> + Send>;

/// A stream that ends after its first error. Blank lines are skipped.
pub(crate) struct Records<T> {
    reader: Reader<T>,
    convert: Convert<T>,
}

enum Reader<T> {
    Lines(Lines),
    JsonLines(Lines),
    Table(Table),
    Buffered(std::vec::IntoIter<T>),
}

impl<T> Records<T> {
    pub(crate) fn open(
        mut lines: Lines,
        (format, extension): (TextFormat, &str),
        key: KeyColumn<'_>,
        convert: Convert<T>,
    ) -> Result<Self> {
        let is_list =
            lines.peek_filled()?.is_some_and(|line| line.text.trim_start().starts_with('['));
        let reader = match format {
            TextFormat::Lines => Reader::Lines(lines),
            TextFormat::Json if is_list => {
                Reader::Buffered(read_list(lines, &convert)?.into_iter())
            }
            TextFormat::Json => Reader::JsonLines(lines),
            TextFormat::Table => Reader::Table(Table::open(lines, key, extension)?),
            TextFormat::Conll => {
                return Err(lines.place(1).error(Problem::Ambiguous {
                    cause: "CoNLL holds words and tags, not texts".into(),
                    remedy: "use it for tagging, or name another format",
                }));
            }
        };
        Ok(Self { reader, convert })
    }

    pub(crate) fn of_table(table: Table, convert: Convert<T>) -> Self {
        Self { reader: Reader::Table(table), convert }
    }

    fn read(&mut self) -> Result<Option<T>> {
        let convert = &self.convert;
        match &mut self.reader {
            Reader::Lines(lines) => {
                let Some(line) = lines.next_filled()? else { return Ok(None) };
                convert(
                    &Record::row(lines.name(), line.number, &[LINE_FIELD.into()], &[line.text]),
                    line.number,
                )
                .map(Some)
            }
            Reader::JsonLines(lines) => {
                let Some(line) = lines.next_filled()? else { return Ok(None) };
                let source =
                    Source { file: lines.name(), text: &line.text, first_line: line.number };
                match &source.json_values().collect::<Result<Vec<_>>>()?[..] {
                    [value] => convert(&value.record()?, line.number).map(Some),
                    _ => Err(lines.place(line.number).error(Problem::InvalidJson {
                        cause: "the line holds more than one value".into(),
                    })),
                }
            }
            Reader::Table(table) => {
                table.next_row()?.map(|(line, record)| convert(&record, line)).transpose()
            }
            Reader::Buffered(records) => Ok(records.next()),
        }
    }
}

impl<T> Iterator for Records<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.read();
        if !matches!(record, Ok(Some(_))) {
            self.reader = Reader::Buffered(Vec::new().into_iter());
        }
        record.transpose()
    }
}

fn read_list<T>(mut lines: Lines, convert: &Convert<T>) -> Result<Vec<T>> {
    let text = lines.rest()?;
    let mut records = Vec::new();
    let (mut line, mut counted) = (1, 0);
    for list in (Source { file: lines.name(), text: &text, first_line: 1 }).json_values() {
        for item in list?.list()? {
            line += text[counted..item.offset()].matches('\n').count();
            counted = item.offset();
            records.push(convert(&item.record()?, line)?);
        }
    }
    Ok(records)
}
