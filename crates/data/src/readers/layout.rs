//! Tells how a file of texts is laid out, and opens it that way.

use super::columns::Columns;
use super::headerless::{Headerless, HeaderlessTable, SAMPLE_LINES};
use crate::error::Result;
use crate::lines::{Lines, Window};
use crate::records::format::{TextFormat, possible_headers, settled_format, table_or_lines};
use crate::records::header::{HEADER_LOOKAHEAD, KeyColumn};
use crate::records::stream::RecordReader;
use crate::records::table::Table;

#[derive(Clone, PartialEq)]
enum Layout {
    Usual(TextFormat),
    Headerless(Box<Headerless>),
}

/// What a reader makes of a table that has no known header, when no text column is chosen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unnamed {
    /// It finds the texts and the label, if the layout is unmistakable.
    Detected,
    /// It takes the texts in their order, and a column of numbers as their score.
    InOrder,
    Refused,
}

/// A reader of the file, and `columns` with those that the layout implies.
pub(super) fn open_texts<T>(
    mut lines: Lines,
    columns: &Columns,
    key: KeyColumn,
    unnamed: Unnamed,
) -> Result<(RecordReader<T>, Columns)> {
    columns.refuse_tagging_options(lines.name())?;
    columns.check_label_separator(lines.name())?;
    let format = settled_format(&mut lines, columns.format)?;
    let layout = match format {
        None | Some(TextFormat::Table) => {
            let has_tab = lines.peek_non_blank()?.is_some_and(|line| line.text.contains('\t'));
            let may_be_table = has_tab || format.is_some() || columns.text.is_some();
            let count = if may_be_table { SAMPLE_LINES } else { 1 + HEADER_LOOKAHEAD };
            let (columns, key) = (columns.clone(), key.clone());
            lines.judge(count, move |window| detect(window, format, &columns, &key, unnamed))?
        }
        Some(format) => Layout::Usual(format),
    };
    match layout {
        Layout::Usual(format) => Ok((RecordReader::open(lines, format, &key)?, columns.clone())),
        Layout::Headerless(table) => {
            table.open(lines).map(|(table, columns)| (RecordReader::of_table(table), columns))
        }
    }
}

/// Opens a file that is known to be a table. It needs no header if its text column is chosen by number.
pub(super) fn open_table(mut lines: Lines, columns: &Columns, key: KeyColumn) -> Result<Table> {
    if columns.text.is_some() && columns.names().next().is_none() {
        let (format, columns, key) = (Some(TextFormat::Table), columns.clone(), key.clone());
        let judge =
            move |window: &Window<'_>| detect(window, format, &columns, &key, Unnamed::Refused);
        if let Layout::Headerless(table) = lines.judge(SAMPLE_LINES, judge)? {
            return Ok(table.open(lines)?.0);
        }
    }
    Table::open(lines, &key)
}

fn detect(
    window: &Window<'_>,
    format: Option<TextFormat>,
    columns: &Columns,
    key: &KeyColumn,
    unnamed: Unnamed,
) -> Result<Layout> {
    let needs_header = columns.names().next().is_some();
    let lacks_header = columns.header == Some(false)
        || possible_headers(window, format.is_some(), key).next().is_none();
    let may_detect = unnamed != Unnamed::Refused && !window.is_typed;
    if !needs_header
        && lacks_header
        && (may_detect || columns.text.is_some() || columns.header == Some(false))
        && let Some(table) =
            HeaderlessTable::sample(window, format.is_some() || columns.text.is_some())
    {
        let mut columns = columns.for_shape(table.shape());
        table.check_first_row(&columns, window)?;
        let is_guessed = columns.text.is_none();
        if is_guessed && unnamed == Unnamed::InOrder {
            columns = table.find_texts_in_order(columns, window)?;
        } else if is_guessed {
            columns = table.find_columns(columns, window, may_detect)?;
        }
        return Ok(Layout::Headerless(Box::new(table.layout(columns, is_guessed))));
    }
    Ok(Layout::Usual(match (format, columns.header) {
        (_, Some(false)) if !needs_header => TextFormat::Lines,
        (Some(format), _) => format,
        (None, Some(true)) => TextFormat::Table,
        (None, _) if opens_with_chosen_name(window, columns) => TextFormat::Table,
        (None, _) => table_or_lines(window, key)?,
    }))
}

/// Whether the first line is a header with a column that the user chose by name.
pub(super) fn opens_with_chosen_name(window: &Window<'_>, columns: &Columns) -> bool {
    let key = KeyColumn::new(columns.names(), "");
    window.lines.first().is_some_and(|line| !key.headers(&line.text).is_empty())
}
