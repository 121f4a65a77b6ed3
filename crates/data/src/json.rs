//! JSON files: a value on each line, or one document of any number of lines.

use std::cell::Cell;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::error::{Error, Place, Problem, Result};
use crate::limits::{NESTING, find_excess_nesting};
use crate::lines::{Line, Lines};
use crate::value::Value;

pub(crate) struct JsonFile {
    lines: Lines,
    is_line_by_line: bool,
}

impl JsonFile {
    pub(crate) fn open(mut lines: Lines) -> Result<Self> {
        let is_whole = |line: &Line| serde_json::from_str::<IgnoredAny>(&line.text).is_ok();
        let is_named = lines.is_named_json_lines();
        let Some(first) = lines.peek_filled()? else {
            return Ok(Self { lines, is_line_by_line: true });
        };
        let opening = first.text.trim();
        let is_line_by_line =
            is_whole(first) || is_named && opening != "{" && !opening.starts_with('[') || {
                // The first line is broken, or opens a document. In that, commas or brackets follow items.
                let next = Vec::from_iter(lines.peek(3)?.skip(1).filter(|line| !line.is_blank()));
                !next.is_empty()
                    && next.iter().all(|line| line.text.starts_with('{') && is_whole(line))
            };
        Ok(Self { lines, is_line_by_line })
    }

    /// Hands `take` the values of the next line, or of the document. It is false at the end.
    pub(crate) fn read(&mut self, mut take: impl FnMut(Value<'_>) -> Result<()>) -> Result<bool> {
        let Some(mut line) = self.lines.next_filled()? else { return Ok(false) };
        let first_line = line.number;
        let text = match self.is_line_by_line {
            true => line.check().map(|()| line.text)?,
            false => self.lines.rest(line)?,
        };
        let cursor = Cell::default();
        let source =
            Source { file: self.lines.name(), text: &text, first_line, cursor: Some(&cursor) };
        let values = source.values().and_then(|values| match values.len() {
            2.. if self.is_line_by_line => {
                let cause = "the line holds more than one value".into();
                Err(self.lines.place(first_line).error(Problem::InvalidJson { cause }))
            }
            _ => Ok(values),
        });
        // In a document, nothing shows where the records after a fault start.
        let values =
            values.map_err(|error| if self.is_line_by_line { error.in_record() } else { error })?;
        values.into_iter().try_for_each(|raw| take(Value::json(source, raw)))?;
        Ok(true)
    }
}

/// A piece of a file, and the line that it starts on.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) file: &'a str,
    text: &'a str,
    first_line: usize,
    /// The offset that was last asked about and the line ends before it, so that all the places in a
    /// document cost one pass.
    cursor: Option<&'a Cell<(usize, usize)>>,
}

impl<'a> Source<'a> {
    /// A row of a table.
    pub(crate) fn row(file: &'a str, line: usize) -> Self {
        Self { file, text: "", first_line: line, cursor: None }
    }

    /// The line of `part`, which need not lie in the text.
    pub(crate) fn line(&self, part: &str) -> usize {
        let offset = part.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        let Some(cursor) = self.cursor.filter(|_| offset <= self.text.len()) else {
            return self.first_line;
        };
        let (last, ends) = cursor.get();
        let between = &self.text.as_bytes()[last.min(offset)..last.max(offset)];
        let passed = memchr::memchr_iter(b'\n', between).count();
        cursor.set((offset, if offset < last { ends - passed } else { ends + passed }));
        self.first_line + cursor.get().1
    }

    pub(crate) fn place(&self, part: &str, record: &str) -> Place {
        let record = (!record.is_empty()).then(|| record.to_owned());
        Place { record, ..Place::line(self.file, self.line(part)) }
    }

    fn values(self) -> Result<Vec<&'a RawValue>> {
        if let Some(offset) = find_excess_nesting(self.text) {
            return Err(self.place(&self.text[offset..], "").error(NESTING.passed()));
        }
        let values = serde_json::Deserializer::from_str(self.text).into_iter();
        values.map(|raw| raw.map_err(|error| self.invalid(&error))).collect()
    }

    fn invalid(&self, error: &serde_json::Error) -> Error {
        let last_line = self.text.trim_end().lines().count().max(1);
        let line = self.first_line + error.line().clamp(1, last_line) - 1;
        // The parser's own line counts from the piece and not the file.
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let found = self.text.lines().nth(error.line().saturating_sub(1));
        let found = found.and_then(|line| line.get(error.column().checked_sub(1)?..));
        // Python writes these, though JSON has no such numbers.
        let number = ["NaN", "Infinity"]
            .into_iter()
            .find(|&word| found.is_some_and(|rest| rest.starts_with(word)));
        let cause = match number {
            _ if error.is_eof() => cause.to_owned(),
            Some(word) => {
                format!("`{word}` at column {} must be a number or `null`", error.column())
            }
            None => format!("{cause} at column {}", error.column()),
        };
        Place::line(self.file, line).error(Problem::InvalidJson { cause })
    }
}
