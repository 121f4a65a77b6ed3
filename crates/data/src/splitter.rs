//! Splits a table's lines into fields.
//!
//! The `csv` crate accepts every input by design: an unclosed quote takes in the rest of the file,
//! and `"Go," he said` loses its quotes. Here both must be noticed, so rows are split strictly.

use crate::error::Problem;
use crate::limits::COLUMNS;

/// The fields of `line`, if it is a whole row.
pub(crate) fn split_line(line: &str, separator: char) -> Option<Vec<String>> {
    let mut row = RowSplitter::new(separator);
    row.push_line(line).ok()?.then_some(row.fields)
}

/// The fields of a `line` whose quotes are text.
pub(crate) fn split_plainly(line: &str, separator: char) -> Result<Vec<String>, Problem> {
    let fields = Vec::from_iter(line.split(separator).take(COLUMNS.most + 1).map(str::to_owned));
    COLUMNS.check(fields.len()).map(|()| fields)
}

/// Whether a space follows each separator of `line`, as people type lists.
pub(crate) fn is_padded(line: &str, separator: char) -> bool {
    // Every other piece is outside quotes.
    let mut outside = line.split('"').step_by(2);
    separator != '\t'
        && outside.all(|piece| piece.split(separator).skip(1).all(|after| after.starts_with(' ')))
}

/// Splits one row. A field that starts with a quote runs to the closing one.
pub(crate) struct RowSplitter {
    pub(crate) separator: char,
    /// Whether a space after a separator is part of it.
    pub(crate) is_padded: bool,
    pub(crate) fields: Vec<String>,
    /// The indices of the fields that were in quotes.
    pub(crate) quoted: Vec<usize>,
    pub(crate) in_quotes: bool,
    pub(crate) saw_bare_quote: bool,
}

impl RowSplitter {
    pub(crate) fn new(separator: char) -> Self {
        let (fields, quoted) = (Vec::new(), Vec::new());
        Self {
            separator,
            is_padded: false,
            fields,
            quoted,
            in_quotes: false,
            saw_bare_quote: false,
        }
    }

    /// Takes one line; true if the row ends with it.
    pub(crate) fn push_line(&mut self, mut rest: &str) -> Result<bool, Problem> {
        loop {
            COLUMNS.check(self.fields.len() + usize::from(!self.in_quotes))?;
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
                        None => {
                            return Err(Problem::InvalidQuoting {
                                cause: "text follows a field's closing quote",
                            });
                        }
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
                let unpadded =
                    field.strip_prefix(' ').filter(|_| self.is_padded && !self.fields.is_empty());
                self.fields.push(unpadded.unwrap_or(field).to_owned());
                let Some((_, after)) = split else { return Ok(true) };
                rest = after;
            }
        }
    }
}
