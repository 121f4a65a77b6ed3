//! Tables whose columns have no names that a reader knows. They are then called 1, 2 and so on.

use std::collections::HashSet;

use super::columns::{Columns, Shape};
use crate::error::Result;
use crate::excerpt::excerpt;
use crate::lines::{Lines, Window};
use crate::records::csv::{is_padded, split_line, split_unquoted};
use crate::records::field::parse_number;
use crate::records::header::{Header, SEPARATORS};
use crate::records::record::{canonical_name, column_index};
use crate::records::table::Table;

pub(super) const SAMPLE_LINES: usize = 1000;
/// Among so many rows, a label that occurs in the first alone is more likely a column's name.
const ROWS_TO_SUSPECT_A_HEADER: usize = 20;
const SAY_WHICH: &str = "say which, with --header or --header=false (`Columns::header` in Rust)";

/// The cells of `line`, if it is a whole row. Whether a TSV file has quoting is not yet known.
pub(super) fn split_row(line: &str, separator: char) -> Option<Vec<String>> {
    match separator {
        '\t' => split_unquoted(line, separator).ok(),
        _ => split_line(line, separator),
    }
}

/// How to read a table with no known header.
#[derive(Clone, PartialEq)]
pub(super) struct Headerless {
    header: Header,
    columns: Columns,
    is_guessed: bool,
}

impl Headerless {
    /// The table, and the columns to take from it.
    pub(super) fn open(self, mut lines: Lines) -> Result<(Table, Columns)> {
        let Self { header, columns, is_guessed } = self;
        match (columns.header, columns.label.as_deref()) {
            (Some(true), _) => drop(lines.next_heading()?),
            (None, Some(label)) if is_guessed => {
                let texts = Vec::from_iter(
                    [&columns.text, &columns.text_b].into_iter().flatten().map(String::as_str),
                );
                let (file, texts) = (lines.name(), texts.join(" and "));
                log::info!(
                    "{file} has no known header, so the label is taken from column {label} and the text from {texts}"
                );
            }
            (None, _) => log::info!(
                "{} has no known header, so its first row is read as a record; --header says otherwise",
                lines.name()
            ),
            (Some(false), _) => {}
        }
        Ok((Table::under(header, lines), columns))
    }
}

/// The first rows of a table with no known header.
pub(super) struct HeaderlessTable {
    pub(super) separator: char,
    is_padded: bool,
    rows: Vec<Vec<String>>,
}

impl HeaderlessTable {
    /// Splits the coming lines, if one separator gives nearly all of them the same number of columns.
    pub(super) fn sample(window: &Window<'_>, is_table: bool) -> Option<Self> {
        // Prose has commas too, so only tabs show that an unknown file is a table.
        let separators = if is_table { &SEPARATORS } else { &SEPARATORS[..1] };
        let sample = Vec::from_iter(window.non_blank());
        let split_at = |&separator: &char| {
            let width = split_row(&sample.first()?.text, separator)?.len();
            // The others are parts of rows with line breaks, or faulty rows that reading will name.
            let rows = sample.iter().filter_map(|line| split_row(&line.text, separator));
            let rows = Vec::from_iter(rows.filter(|row| row.len() == width));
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
        separators.iter().filter_map(split_at).max_by_key(|sample| {
            (sample.separator == '\t', sample.rows.len(), sample.width(), sample.separator == ';')
        })
    }

    pub(super) fn shape(&self) -> Shape {
        Shape { width: self.width(), has_counter: false }
    }

    fn width(&self) -> usize {
        self.rows[0].len()
    }

    /// The rows that are records.
    pub(super) fn body(&self, columns: &Columns) -> &[Vec<String>] {
        &self.rows[usize::from(columns.header == Some(true))..]
    }

    /// A separator at the end of each row starts no column.
    fn filled_width(&self) -> usize {
        let last_filled = |row: &Vec<String>| row.iter().rposition(|cell| !cell.trim().is_empty());
        1 + self.rows.iter().filter_map(last_filled).max().unwrap_or(0)
    }

    pub(super) fn layout(&self, columns: Columns, is_guessed: bool) -> Headerless {
        let mut header =
            Header { is_padded: self.is_padded, ..Header::numbered(self.separator, self.width()) };
        // A model remembers its columns best by name, but a number must keep meaning its own column.
        let names = HashSet::<_>::from_iter(self.rows[0].iter().map(|name| canonical_name(name)));
        let is_name =
            |name: &String| !name.is_empty() && parse_number(name).is_none() && !name.contains('"');
        if columns.header == Some(true) && names.len() == self.width() && names.iter().all(is_name)
        {
            header.names.clone_from(&self.rows[0]);
        }
        Headerless { header, columns, is_guessed }
    }

    /// Refuses a first row that is unlike the others, if the user has not said whether it is a header.
    pub(super) fn check_first_row(&self, columns: &Columns, window: &Window<'_>) -> Result<()> {
        let (first, rest) = (&self.rows[0], &self.rows[1..]);
        let label = columns
            .label
            .as_deref()
            .and_then(column_index)
            .filter(|&label| label < self.filled_width());
        let has_odd_label = label.is_some_and(|label| {
            self.rows.len() >= ROWS_TO_SUSPECT_A_HEADER && !starts_with_a_label(&self.rows, label)
        });
        let heads_numbers = |column: usize| {
            let is_number = |row: &Vec<String>| parse_number(&row[column]).is_some();
            first[column].contains(char::is_alphabetic)
                && !is_number(first)
                && rest.len() > 1
                && rest.iter().all(is_number)
        };
        let has_usual_name =
            first.iter().any(|name| ["id", "label", "tags"].contains(&&*canonical_name(name)));
        let is_odd = has_odd_label
            || columns.text.is_some() && (has_usual_name || (0..self.width()).any(heads_numbers));
        match is_odd && columns.header.is_none() {
            true => refuse(window, "may be a header or a record", SAY_WHICH),
            false => Ok(()),
        }
    }

    /// `columns` with the rest filled in, if the reader `may_detect` them: one or two texts, and a label
    /// before or after them.
    pub(super) fn find_columns(
        &self,
        columns: Columns,
        window: &Window<'_>,
        may_detect: bool,
    ) -> Result<Columns> {
        if !may_detect {
            let remedy = "choose it by its number, as in --text-column 2 (`Columns::text` in Rust)";
            return refuse(
                window,
                "has several columns, and no header says which is the text",
                remedy,
            );
        }
        let (body, width) = (self.body(&columns), self.filled_width());
        let [chosen, id] =
            [&columns.label, &columns.id].map(|choice| choice.as_deref().and_then(column_index));
        let holds_labels = |&column: &usize| {
            Some(column) != id && starts_with_a_label(body, column) && is_label_like(body, column)
        };
        let ends = Vec::from_iter([0, width - 1].into_iter().filter(holds_labels));
        let label = chosen.or(ends.first().copied().filter(|_| ends.len() == 1));
        let is_text =
            |&column: &usize| ![label, id].contains(&Some(column)) && !is_id_like(body, column);
        let texts = Vec::from_iter((0..width).filter(is_text));
        let (Some(label), 1 | 2) = (label, texts.len()) else {
            return refuse(
                window,
                "names no column that is known, and it is not plain which column is which",
                "add a header with `text` (or `text_a` and `text_b`) and `label`, or choose columns by name or \
                 number, as in --text-column 1 --text-b-column 2 --label-column 3 (`Columns` in Rust)",
            );
        };
        let number = |column: &usize| (column + 1).to_string();
        Ok(Columns { text_b: texts.get(1).map(number), ..columns }
            .text(number(&texts[0]))
            .label(number(&label)))
    }

    /// `columns` with the rest filled in for a table of two or three texts, which may have a score.
    pub(super) fn find_texts_in_order(
        &self,
        mut columns: Columns,
        window: &Window<'_>,
    ) -> Result<Columns> {
        // The first row may yet prove to be a header.
        let rows = &self.rows[usize::from(self.rows.len() > 1)..];
        let width = self.filled_width();
        let [chosen, id] =
            [&columns.label, &columns.id].map(|choice| choice.as_deref().and_then(column_index));
        // Most cells, so that one bad score is named, and does not turn its column into texts.
        let has_scores = |&column: &usize| {
            let numbers = rows.iter().filter(|row| parse_number(&row[column]).is_some()).count();
            Some(column) != id && 2 * numbers > rows.len()
        };
        let score = chosen.or([width - 1].into_iter().find(has_scores));
        let score =
            score.or([0].into_iter().find(|column| has_scores(column) && is_label_like(rows, 0)));
        let is_text =
            |&column: &usize| ![score, id].contains(&Some(column)) && !is_id_like(rows, column);
        let texts = Vec::from_iter((0..width).filter(is_text));
        if !(1..=3).contains(&texts.len()) {
            return refuse(
                window,
                "names no column that is known, and it is not plain which column is which",
                "add a header with `anchor`, `positive`, and `negative_1` and so on, or choose columns by name or \
                 number, as in --text-column 1 --text-b-column 2 (`Columns` in Rust)",
            );
        }
        let number = |column: Option<&usize>| column.map(|column| (column + 1).to_string());
        [columns.text, columns.text_b, columns.text_b_neg] =
            [0, 1, 2].map(|at| number(texts.get(at)));
        columns.label = number(score.as_ref());
        let are_words = |row: &Vec<String>| {
            texts.iter().all(|&at| !row[at].trim().contains(' ') && row[at].is_ascii())
        };
        if columns.header.is_none() && are_words(&self.rows[0]) && !rows.iter().any(are_words) {
            return refuse(window, "may be a header or a record", SAY_WHICH);
        }
        self.check_first_row(&columns, window).map(|()| columns)
    }
}

/// An error about the first line of `window`.
fn refuse<T>(window: &Window<'_>, doubt: &str, remedy: &'static str) -> Result<T> {
    let (number, text) = window.lines.first().map_or((1, ""), |line| (line.number, &line.text));
    Err(window.place(number).ambiguous(format!("`{}` {doubt}", excerpt(text)), remedy))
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
