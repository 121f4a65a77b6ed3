//! Tables whose columns have no names that a reader knows. They are then called 1, 2 and so on.

use std::collections::HashSet;

use crate::error::Result;
use crate::excerpt::excerpt;
use crate::lines::Lines;
use crate::readers::columns::Columns;
use crate::records::csv::{is_padded, split_line, split_unquoted};
use crate::records::field::parse_number;
use crate::records::header::{Header, SEPARATORS};
use crate::records::record::column_index;

const SAMPLE_LINES: usize = 1000;
/// Among so many rows, a label that occurs in the first alone is more likely a column's name.
const ROWS_TO_SUSPECT_A_HEADER: usize = 20;

/// The first rows of a table with no known header.
pub(super) struct HeaderlessTable {
    separator: char,
    is_padded: bool,
    rows: Vec<Vec<String>>,
}

impl HeaderlessTable {
    /// Splits the coming lines, if one separator gives nearly all of them the same number of columns.
    pub(super) fn sample(lines: &mut Lines, is_table: bool) -> Result<Option<Self>> {
        // Prose has commas too, so only tabs show that an unknown file is a table.
        let separators = if is_table { &SEPARATORS } else { &SEPARATORS[..1] };
        let sample = Vec::from_iter(lines.peek(SAMPLE_LINES)?.filter(|line| !line.is_blank()));
        let split_at = |&separator: &char| {
            let split = |line: &str| match separator {
                '\t' => split_unquoted(line, separator).ok(),
                _ => split_line(line, separator),
            };
            let width = split(&sample.first()?.text)?.len();
            // The others are parts of rows with line breaks, or faulty rows that reading will name.
            let rows =
                sample.iter().filter_map(|line| split(&line.text)).filter(|row| row.len() == width);
            let rows = Vec::from_iter(rows);
            let is_padded =
                2 * sample.iter().filter(|line| is_padded(&line.text, separator)).count()
                    > sample.len();
            (width > 1 && 2 * rows.len() > sample.len()).then_some(Self {
                separator,
                is_padded,
                rows,
            })
        };
        // A decimal comma in every row must not beat the semicolons around it.
        let widest = separators.iter().filter_map(split_at).max_by_key(|sample| {
            (
                sample.separator == '\t',
                sample.rows.len(),
                sample.rows[0].len(),
                sample.separator == ';',
            )
        });
        Ok(widest)
    }

    pub(super) fn header(&self) -> Header {
        Header { is_padded: self.is_padded, ..Header::numbered(self.separator, self.rows[0].len()) }
    }

    /// `columns` with the rest filled in: one or two texts, and a label before or after them.
    pub(super) fn complete(&self, mut columns: Columns, lines: &mut Lines) -> Result<Columns> {
        let (number, first) = lines
            .peek_non_blank()?
            .map(|line| (line.number, excerpt(&line.text)))
            .unwrap_or_default();
        let refuse = |cause: String, remedy| Err(lines.place(number).ambiguous(cause, remedy));
        let body = &self.rows[usize::from(columns.header == Some(true))..];
        // A separator at the end of each row starts no column.
        let last_filled = |row: &Vec<String>| row.iter().rposition(|cell| !cell.trim().is_empty());
        let width = 1 + self.rows.iter().filter_map(last_filled).max().unwrap_or(0);
        let chosen = columns.label.as_deref().and_then(column_index);
        if let Some(label) = chosen.filter(|&label| label < width)
            && columns.header.is_none()
            && body.len() >= ROWS_TO_SUSPECT_A_HEADER
            && !starts_with_a_label(body, label)
        {
            return refuse(
                format!("`{first}` may be a header or a record"),
                "say which, with --header or --header=false (`Columns::header` in Rust)",
            );
        }
        if columns.text.is_none() {
            let holds_labels =
                |&column: &usize| starts_with_a_label(body, column) && is_label_like(body, column);
            let ends = Vec::from_iter([0, width - 1].into_iter().filter(holds_labels));
            let label = chosen.or(ends.first().copied().filter(|_| ends.len() == 1));
            let is_text = |&column: &usize| Some(column) != label && !is_id_like(body, column);
            let texts = Vec::from_iter((0..width).filter(is_text));
            let (Some(label), 1 | 2) = (label, texts.len()) else {
                return refuse(
                    format!(
                        "`{first}` names no column that is known, and it is not plain which column is which"
                    ),
                    "add a header with `text` (or `text_a` and `text_b`) and `label`, or choose columns by name or \
                     number, as in --text-column 1 --text-b-column 2 --label-column 3 (`Columns` in Rust)",
                );
            };
            let number = |column: &usize| (column + 1).to_string();
            let (label, texts) = (number(&label), Vec::from_iter(texts.iter().map(number)));
            log::info!(
                "{} has no known header, so the label is taken from column {label} and the text from {}",
                lines.name(),
                texts.join(" and ")
            );
            columns =
                Columns { text_b: texts.get(1).cloned(), ..columns }.text(&texts[0]).label(label);
        }
        Ok(columns)
    }
}

fn starts_with_a_label(rows: &[Vec<String>], column: usize) -> bool {
    rows.split_first().is_some_and(|(first, rest)| {
        parse_number(&first[column]).is_some()
            || rest.iter().any(|row| row[column] == first[column])
    })
}

/// Numbers, or codes such as `doc-17`, in every row.
fn is_id_like(rows: &[Vec<String>], column: usize) -> bool {
    let is_code = |cell: &str| {
        cell.bytes().all(|byte| byte.is_ascii_graphic())
            && cell.bytes().any(|byte| byte.is_ascii_digit())
    };
    !rows.is_empty() && rows.iter().all(|row| is_code(row[column].trim()))
}

/// Numbers that do not merely count the rows, or a few short names.
fn is_label_like(rows: &[Vec<String>], column: usize) -> bool {
    let rows = Vec::from_iter(rows.iter().filter(|row| !row[column].trim().is_empty()));
    let values = HashSet::<_>::from_iter(rows.iter().map(|row| row[column].trim()));
    let numbers: Option<Vec<f64>> = rows.iter().map(|row| parse_number(&row[column])).collect();
    match numbers {
        Some(numbers) => {
            rows.len() < 3
                || values.len() < rows.len()
                || numbers.iter().any(|number| number.fract() != 0.0)
        }
        None => {
            2 * values.len() <= rows.len()
                && values.iter().all(|value| value.split_whitespace().count() <= 2)
        }
    }
}
