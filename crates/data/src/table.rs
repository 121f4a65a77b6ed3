//! CSV and TSV.
//!
//! The `csv` crate accepts every input by design: an unclosed quote takes in the rest of the file,
//! and `"Go," he said` loses its quotes. Here both must be noticed, so rows are split strictly.

use crate::error::{Problem, Result};
use crate::header::{Header, KeyColumn};
use crate::lines::{Line, Lines};
use crate::record::Record;

/// How many lines are searched for a sign of what a TSV file's quotes mean.
const QUOTE_LOOKAHEAD: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    /// They enclose fields, as in RFC 4180.
    Enclose,
    /// They are plain text, as in most TSV data sets.
    Literal,
    /// None has been seen yet.
    Undecided,
}

pub(crate) struct Table {
    lines: Lines,
    header: Vec<String>,
    separator: char,
    quotes: Quotes,
    cells: Vec<String>,
}

impl Table {
    /// Reads the header. A file with no lines is a table with no rows.
    pub(crate) fn open(mut lines: Lines, key: KeyColumn<'_>, extension: &str) -> Result<Self> {
        let none = || Header { separator: ',', names: Vec::new(), has_quotes: false };
        let header = key.read_header(&mut lines)?.unwrap_or_else(none);
        Ok(Self::under(header, lines, extension))
    }

    /// The rows of `lines`, whose header has been taken or made up.
    pub(crate) fn under(
        Header { separator, names, has_quotes }: Header,
        lines: Lines,
        extension: &str,
    ) -> Self {
        let is_tabbed = separator == '\t' || extension == "tsv" && names.len() == 1;
        let quotes = if is_tabbed && !has_quotes { Quotes::Undecided } else { Quotes::Enclose };
        // Nothing separates one column, so a comma in it is text.
        let separator = if names.len() == 1 { '\n' } else { separator };
        Self { lines, header: names, separator, quotes, cells: Vec::new() }
    }

    /// The next row that has any text, and the line that it starts on.
    pub(crate) fn next_row(&mut self) -> Result<Option<(usize, Record<'_>)>> {
        while let Some(line) = self.lines.next_filled()? {
            let number = line.number;
            self.cells = self.split(line)?;
            if self.cells.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            let (expected, found) = (self.header.len(), self.cells.len());
            if found != expected {
                let problem = Problem::FieldCount { expected, found, separator: self.separator };
                return Err(self.lines.place(number).error(problem));
            }
            let record = Record::row(self.lines.name(), number, &self.header, &self.cells);
            return Ok(Some((number, record)));
        }
        Ok(None)
    }

    fn split(&mut self, mut line: Line) -> Result<Vec<String>> {
        if self.quotes == Quotes::Undecided && line.text.contains('"') {
            self.quotes = self.decide_quotes(&line)?;
        }
        if self.quotes != Quotes::Enclose {
            return Ok(line.text.split(self.separator).map(str::to_owned).collect());
        }
        let first_line = line.number;
        let mut row = RowSplitter::new(self.separator);
        let cause = loop {
            match row.push_line(&line.text) {
                Ok(true) => return Ok(row.fields),
                Ok(false) => match self.lines.next()? {
                    Some(next) => line = next,
                    None => break "a quote is never closed",
                },
                Err(cause) => break cause,
            }
        };
        Err(self.lines.place(first_line).error(Problem::InvalidQuoting { cause }))
    }

    /// Judges from `first` and the lines after it whether a program that quotes wrote this file.
    fn decide_quotes(&mut self, first: &Line) -> Result<Quotes> {
        let (separator, columns) = (self.separator, self.header.len());
        let place = self.lines.place(first.number);
        let sample: Vec<&Line> =
            std::iter::once(first).chain(self.lines.peek(QUOTE_LOOKAHEAD)?).collect();
        let mut row = RowSplitter::new(separator);
        for line in &sample {
            if row.push_line(&line.text).is_err() || row.saw_bare_quote {
                return Ok(Quotes::Literal);
            }
        }
        let lines_are_rows =
            sample.iter().all(|l| l.is_blank() || l.text.split(separator).count() == columns);
        if row.in_quotes && (lines_are_rows || sample.len() <= QUOTE_LOOKAHEAD) {
            return Ok(Quotes::Literal);
        }
        let quoted = || row.quoted.iter().map(|&index| &row.fields[index]);
        if !lines_are_rows || quoted().any(|field| field.contains('"')) {
            return Ok(Quotes::Enclose);
        }
        // Spreadsheets also quote a field for its commas. Nothing quotes one for no reason.
        if quoted().any(|field| !field.contains([',', ';', '\n'])) {
            return Ok(Quotes::Literal);
        }
        Err(place.error(Problem::Ambiguous {
            cause: "the quotes in this row may be part of the text, or may enclose a field".into(),
            remedy: "if they enclose fields, put the header's names in quotes too; \
                     if they are text, save the file as CSV or JSON Lines",
        }))
    }
}

/// The fields of `line`, if it is a whole row.
pub(crate) fn split_line(line: &str, separator: char) -> Option<Vec<String>> {
    let mut row = RowSplitter::new(separator);
    row.push_line(line).ok()?.then_some(row.fields)
}

/// Splits lines into fields. A field that starts with a quote runs to the closing one.
struct RowSplitter {
    separator: char,
    fields: Vec<String>,
    /// The indices of the fields that were in quotes.
    quoted: Vec<usize>,
    in_quotes: bool,
    saw_bare_quote: bool,
}

impl RowSplitter {
    fn new(separator: char) -> Self {
        let (fields, quoted) = (Vec::new(), Vec::new());
        Self { separator, fields, quoted, in_quotes: false, saw_bare_quote: false }
    }

    /// Takes one line; true if the row ends with it.
    fn push_line(&mut self, mut rest: &str) -> std::result::Result<bool, &'static str> {
        loop {
            if self.in_quotes {
                let field = self.fields.last_mut().expect("an open quote has a field");
                let Some((text, after)) = rest.split_once('"') else {
                    field.extend([rest, "\n"]);
                    return Ok(false);
                };
                field.push_str(text);
                if let Some(after) = after.strip_prefix('"') {
                    field.push('"');
                    rest = after;
                    continue;
                }
                self.in_quotes = false;
                match after.trim_start_matches(' ') {
                    "" => return Ok(true),
                    after => match after.strip_prefix(self.separator) {
                        Some(after) => rest = after,
                        None => return Err("text follows a field's closing quote"),
                    },
                }
            } else if let Some(after) = rest.trim_start_matches(' ').strip_prefix('"') {
                self.quoted.push(self.fields.len());
                self.fields.push(String::new());
                (self.in_quotes, rest) = (true, after);
            } else {
                let split = rest.split_once(self.separator);
                let field = split.map_or(rest, |(field, _)| field);
                self.saw_bare_quote |= field.contains('"');
                self.fields.push(field.to_owned());
                let Some((_, after)) = split else { return Ok(true) };
                rest = after;
            }
        }
    }
}
