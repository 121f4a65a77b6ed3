//! Splits a table's lines into cells, with `csv-core`.
//!
//! That parser accepts every input by design: an unclosed quote takes in the rest of the file, and
//! `"Go," he said` loses its quotes. So it gets one line at a time, and its quoted fields are checked.

use std::cell::RefCell;

use csv_core::{Reader, ReaderBuilder, Terminator};

use crate::error::Problem;
use crate::limits::COLUMNS;

thread_local! {
    /// A parser is slow to build, and its delimiter is one byte. So one parser serves every separator,
    /// which it sees as CR, a character that no line holds.
    static PARSER: RefCell<Reader> =
        ReaderBuilder::new().delimiter(b'\r').terminator(Terminator::Any(b'\n')).build().into();
}

/// The cells of `line`, if it is a whole row.
pub(crate) fn split_line(line: &str, separator: char) -> Option<Vec<String>> {
    let mut row = CsvRow::new(separator, false);
    row.push_line(line).ok()?;
    (!row.in_quotes).then_some(row.cells)
}

/// The cells of a `line` whose quotes are text.
pub(crate) fn split_unquoted(line: &str, separator: char) -> Result<Vec<String>, Problem> {
    let cells = Vec::from_iter(line.split(separator).take(COLUMNS.most + 1).map(str::to_owned));
    COLUMNS.check(cells.len()).map(|()| cells)
}

/// Whether a space follows each separator of `line`, as people type lists.
pub(crate) fn is_padded(line: &str, separator: char) -> bool {
    // Every other piece is outside quotes.
    let mut outside = line.split('"').step_by(2);
    separator != '\t'
        && outside.all(|piece| piece.split(separator).skip(1).all(|after| after.starts_with(' ')))
}

/// A row that is being read.
#[derive(Default)]
pub(super) struct CsvRow {
    separator: char,
    /// Whether a space after a separator is part of the separator.
    is_padded: bool,
    pub(super) cells: Vec<String>,
    /// The indices of the cells that were in quotes.
    pub(super) quoted: Vec<usize>,
    /// Whether the last cell goes on in the next line.
    pub(super) in_quotes: bool,
    /// Whether there is a quote inside a cell that is not in quotes.
    pub(super) has_bare_quote: bool,
}

impl CsvRow {
    pub(super) fn new(separator: char, is_padded: bool) -> Self {
        Self { separator, is_padded, ..Self::default() }
    }

    pub(super) fn push_line(&mut self, line: &str) -> Result<(), Problem> {
        // Most lines have no quote, and so nothing to parse.
        if memchr::memchr(b'"', line.as_bytes()).is_none() {
            match self.cells.last_mut().filter(|_| self.in_quotes) {
                Some(cell) => cell.extend([line, "\n"]),
                None => line.split(self.separator).try_for_each(|cell| self.push_unquoted(cell))?,
            }
            return Ok(());
        }
        let reopening = if self.in_quotes { "\"" } else { "" };
        let input = [reopening, &line.replace(self.separator, "\r"), "\n"].concat();
        let (mut rest, mut output) = (input.as_str(), vec![0; input.len()]);
        PARSER.with_borrow_mut(|parser| {
            // After a blank line, the parser no longer looks for a byte-order mark.
            parser.reset();
            parser.read_record(b"\n", &mut output, &mut [0]);
            while !rest.is_empty() {
                // Spaces around a quoted field are no part of it.
                let quoted = Some(rest.trim_start_matches(' ')).filter(|it| it.starts_with('"'));
                rest = quoted.unwrap_or(rest);
                let (_, read, written, ends) =
                    parser.read_record(rest.as_bytes(), &mut output, &mut [0]);
                let text = str::from_utf8(&output[..written]).expect("it removes only ASCII");
                match quoted {
                    Some(_) => self.push_quoted(text, (ends > 0).then(|| &rest[..read - 1]))?,
                    None => self.push_unquoted(text)?,
                }
                self.has_bare_quote |= quoted.is_none() && text.contains('"');
                rest = &rest[read..];
            }
            Ok(())
        })
    }

    fn push_unquoted(&mut self, text: &str) -> Result<(), Problem> {
        let unpadded = text.strip_prefix(' ').filter(|_| self.is_padded && !self.cells.is_empty());
        self.cells.push(unpadded.unwrap_or(text).to_owned());
        COLUMNS.check(self.cells.len())
    }

    /// Adds the `text` of a quoted field. It comes with its `spelling` if it ends on this line.
    fn push_quoted(&mut self, mut text: &str, spelling: Option<&str>) -> Result<(), Problem> {
        if let Some(spelling) = spelling {
            let field = spelling.trim_end_matches(' ');
            text = &text[..text.len() - (spelling.len() - field.len())];
            // A sound field is its text between two quotes, with each quote of the text doubled.
            let quotes = memchr::memchr_iter(b'"', text.as_bytes()).count();
            if !field.ends_with('"') || field.len() != text.len() + 2 + quotes {
                return Err(Problem::InvalidQuoting {
                    cause: "text follows a field's closing quote",
                });
            }
        }
        let text = text.replace('\r', self.separator.encode_utf8(&mut [0; 4]));
        match self.cells.last_mut() {
            Some(cell) if self.in_quotes => cell.push_str(&text),
            _ => {
                self.quoted.push(self.cells.len());
                self.cells.push(text);
            }
        }
        self.in_quotes = spelling.is_none();
        COLUMNS.check(self.cells.len())
    }
}
