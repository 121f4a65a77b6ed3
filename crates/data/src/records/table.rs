//! The rows of CSV and TSV.

use super::csv::{CsvRow, split_unquoted};
use super::header::{Header, KeyColumn};
use super::record::{Record, canonical_name};
use crate::error::{Place, Problem, Result};
use crate::limits::RECORD_BYTES;
use crate::lines::{Line, Lines, Window};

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
    pub(super) lines: Lines,
    header: Header,
    /// The header's names, in canonical form.
    names: Vec<String>,
    quotes: Quotes,
    cells: Vec<String>,
    /// For each line break within the row, the cell that holds it and whether the file has CRLF there.
    breaks: Vec<(usize, bool)>,
    has_quoted_cell: bool,
    /// The last line that a faulty quote took in. Those before it are being read a second time.
    reread_until: usize,
}

impl Table {
    /// Reads the header. A file with no lines is a table with no rows.
    pub(crate) fn open(mut lines: Lines, key: &KeyColumn) -> Result<Self> {
        let header = key.read_header(&mut lines)?.unwrap_or_else(|| Header::numbered(',', 0));
        Ok(Self::under(header, lines))
    }

    /// The rows of `lines`, whose header has been taken or made up.
    pub(crate) fn under(mut header: Header, lines: Lines) -> Self {
        let names = Vec::from_iter(header.names.iter().map(|name| canonical_name(name)));
        let is_tabbed = header.separator == '\t' || lines.extension == "tsv" && names.len() == 1;
        let quotes =
            if is_tabbed && !header.has_quotes { Quotes::Undecided } else { Quotes::Enclose };
        // Nothing separates one column, so a comma in it is text.
        if names.len() == 1 {
            header.separator = '\n';
        }
        Self {
            lines,
            header,
            names,
            quotes,
            cells: Vec::new(),
            breaks: Vec::new(),
            has_quoted_cell: false,
            reread_until: 0,
        }
    }

    /// Reads quotation marks as text, where the file has shown that they are.
    pub(crate) fn with_literal_quotes(self) -> Self {
        Self { quotes: Quotes::Literal, ..self }
    }

    /// The next row that has any text. In a table of one column, `""` is a row with an empty text.
    pub(crate) fn next_row(&mut self) -> Result<Option<Record<'_>>> {
        while let Some(line) = self.lines.next_record_line()? {
            let first = line.number;
            let last = self.split(line)?;
            let is_lone_field = self.names.len() == 1 && self.has_quoted_cell;
            if self.cells.iter().all(|cell| cell.trim().is_empty()) && !is_lone_field {
                self.lines.count_blank_line();
                continue;
            }
            let (expected, found) = (self.names.len(), self.cells.len());
            let problem = if found != expected {
                Problem::FieldCount { expected, found, separator: self.header.separator }
            } else if self.is_header_again() {
                Problem::Ambiguous {
                    cause: "the row repeats the header, as when files have been joined".into(),
                    remedy: "remove it",
                }
            } else {
                let row = Record::row(self.lines.name(), first, &self.names, &self.cells);
                return Ok(Some(row.written_with(&self.header.names, &self.breaks)));
            };
            let record = (last > first).then(|| format!("through line {last}"));
            return Err(Place { record, ..self.lines.place(first) }.error(problem).in_record());
        }
        Ok(None)
    }

    /// In a table of one column, or with numbers for names, such a row may well be a record.
    fn is_header_again(&self) -> bool {
        let is_same = |(cell, name): (&String, &String)| cell.trim() == name.trim();
        self.header.is_in_file
            && self.names.len() > 1
            && self.cells.iter().zip(&self.header.names).all(is_same)
    }

    /// Fills `cells` with the row that starts with `line`, and gives the number of its last line.
    fn split(&mut self, mut line: Line) -> Result<usize> {
        if self.quotes == Quotes::Undecided && line.text.contains('"') {
            let (separator, columns) = (self.header.separator, self.names.len());
            self.lines.put_back(line);
            self.quotes = self.lines.judge(1 + QUOTE_LOOKAHEAD, move |window| {
                decide_quotes(window, separator, columns)
            })?;
            line = self.lines.next()?.expect("it was put back");
        }
        self.breaks.clear();
        if self.quotes == Quotes::Enclose {
            return self.split_quoted(line);
        }
        line.check()?;
        let cells = split_unquoted(&line.text, self.header.separator);
        self.cells =
            cells.map_err(|problem| self.lines.place(line.number).error(problem).in_record())?;
        Ok(line.number)
    }

    fn split_quoted(&mut self, first: Line) -> Result<usize> {
        let mut row = CsvRow::new(self.header.separator, self.header.is_padded);
        let (start, mut taken, mut size) = (first.number, vec![first], 0);
        let problem = loop {
            let line = &taken[taken.len() - 1];
            // Each line counts for what holding it costs, so that empty ones add up too.
            size += line.text.len() + size_of::<Line>();
            if row.in_quotes {
                self.breaks.push((row.cells.len() - 1, line.follows_crlf));
            }
            match row.push_line(&line.text) {
                Ok(()) if !row.in_quotes => {
                    self.has_quoted_cell = !row.quoted.is_empty();
                    self.cells = row.cells;
                    taken.iter_mut().try_for_each(Line::check)?;
                    return Ok(start + taken.len() - 1);
                }
                Ok(()) if size > RECORD_BYTES.most => break RECORD_BYTES.passed(),
                Ok(()) => {}
                Err(problem) => break problem,
            }
            // No line is read a third time, which keeps skipping linear.
            let next = if start < self.reread_until { None } else { self.lines.next()? };
            match next {
                Some(next) => taken.push(next),
                None => break Problem::InvalidQuoting { cause: "a quote is never closed" },
            }
        };
        // A stray quote must not take the rows below it along.
        self.reread_until = self.reread_until.max(start + taken.len() - 1);
        taken.drain(1..).rev().for_each(|line| self.lines.put_back(line));
        Err(self.lines.place(start).error(problem).in_record())
    }
}

/// Judges whether a program that quotes wrote a table, from its first line with a quote and those after it.
fn decide_quotes(window: &Window<'_>, separator: char, columns: usize) -> Result<Quotes> {
    let (mut row, mut lines_are_rows) = (CsvRow::new(separator, false), true);
    let (mut has_needed_quotes, mut has_needless_quotes) = (false, false);
    for line in window.lines {
        if row.push_line(&line.text).is_err() || row.has_bare_quote {
            return Ok(Quotes::Literal);
        }
        lines_are_rows &= line.is_blank() || line.text.split(separator).count() == columns;
        if !row.in_quotes {
            let whole = std::mem::replace(&mut row, CsvRow::new(separator, false));
            let quoted = || whole.quoted.iter().map(|&index| &whole.cells[index]);
            has_needed_quotes |= quoted().any(|field| field.contains('"'));
            // Such a program writes a lone empty field as `""`, since a blank line would be no row.
            has_needed_quotes |= columns == 1 && quoted().any(String::is_empty);
            // Spreadsheets also quote a field for its commas. Nothing quotes one for no reason.
            has_needless_quotes |= quoted().any(|field| !field.contains([',', ';', '\n']));
        }
    }
    if row.in_quotes && (lines_are_rows || window.has_ended) {
        Ok(Quotes::Literal)
    } else if !lines_are_rows || has_needed_quotes {
        Ok(Quotes::Enclose)
    } else if has_needless_quotes {
        Ok(Quotes::Literal)
    } else {
        Err(window.place(window.lines[0].number).ambiguous(
            "the quotes in this row may be part of the text, or may enclose a field",
            "if they enclose fields, put the header's names in quotes too; \
                         if they are text, save the file as CSV or JSON Lines",
        ))
    }
}
