//! Opens a file of questions as JSON, as a table, or as plain lines.

use crate::error::{Place, Result};
use crate::input::Input;
use crate::lines::Lines;
use crate::readers::columns::Columns;
use crate::readers::layout::open_table;
use crate::records::format::{TextFormat, settled_format, table_or_lines};
use crate::records::header::{HEADER_LOOKAHEAD, KeyColumn};
use crate::records::json::JsonFile;
use crate::records::table::Table;

pub(super) const QUESTION: &[&str] = &["question", "query_text"];
/// The names of a question that needs no context. A record's first of these is taken.
pub(super) const LONE_QUESTION: &[&str] = &["question", "query_text", "query", "text"];

pub(super) enum QuestionFile {
    Json(JsonFile),
    Table(Table),
    Lines(Lines),
}

impl QuestionFile {
    pub(super) fn open(input: Input, columns: &Columns) -> Result<Self> {
        let unusable = [
            (columns.header == Some(false), "--header=false"),
            (columns.format == Some(TextFormat::Lines), "--input-format lines"),
        ];
        refuse_options(input.name(), columns, &unusable, "questions")?;
        let mut lines = input.into_lines()?;
        let is_json = settled_format(&mut lines, columns.format)? == Some(TextFormat::Json);
        let opens_as_json = lines
            .peek_non_blank()?
            .is_some_and(|line| line.text.trim_start().starts_with(['{', '[']));
        if is_json || opens_as_json && columns.format.is_none() {
            return JsonFile::open(lines).map(Self::Json);
        }
        let names = columns.header_names().chain(QUESTION.iter().copied());
        let needed = "`question` and `context`, or choose those columns by name with --text-column and --text-b-column";
        Table::open(lines, &KeyColumn::new(names, needed)).map(Self::Table)
    }

    /// Opens a file whose questions need no context, and so may also be plain lines.
    pub(super) fn open_without_contexts(input: Input, columns: &Columns) -> Result<Self> {
        let is_numbered = columns.text.is_some() && columns.names().next().is_none();
        let unusable = [
            (columns.text_b.is_some(), "--text-b-column"),
            (
                columns.header == Some(false) && !is_numbered,
                "--header=false without a numbered --text-column",
            ),
        ];
        refuse_options(input.name(), columns, &unusable, "questions without contexts")?;
        let mut lines = input.into_lines()?;
        let names = columns.header_names().chain(LONE_QUESTION.iter().copied());
        let key = KeyColumn::new(names, "`question`, or choose that column with --text-column");
        let settled = settled_format(&mut lines, columns.format)?;
        let opens_object =
            lines.peek_non_blank()?.is_some_and(|line| line.text.trim_start().starts_with('{'));
        let format = match settled {
            _ if opens_object && columns.format.is_none() => TextFormat::Json,
            Some(format) => format,
            None if columns.text.is_some() || columns.header == Some(true) => TextFormat::Table,
            None => {
                let key = key.clone();
                lines.judge(1 + HEADER_LOOKAHEAD, move |window| table_or_lines(window, &key))?
            }
        };
        match format {
            TextFormat::Json => JsonFile::open(lines).map(Self::Json),
            TextFormat::Table => open_table(lines, columns, key).map(Self::Table),
            TextFormat::Lines | TextFormat::Conll => {
                let unusable = [
                    (columns.text.is_some(), "--text-column"),
                    (columns.id.is_some(), "--id-column"),
                    (columns.label.is_some(), "--label-column"),
                    (columns.header.is_some(), "--header"),
                ];
                refuse_options(
                    lines.name(),
                    columns,
                    &unusable,
                    "a file with a question on each line",
                )?;
                Ok(Self::Lines(lines))
            }
        }
    }
}

/// Refuses the options that no file of questions can use, and those of the `others` that are given.
fn refuse_options(
    file: &str,
    columns: &Columns,
    others: &[(bool, &str)],
    what: &str,
) -> Result<()> {
    columns.refuse_tagging_options(file)?;
    let unusable = [
        (columns.text_b_neg.is_some(), "--negative-column"),
        (columns.format == Some(TextFormat::Conll), "--input-format conll"),
    ];
    let given = unusable.iter().chain(others).find(|(is_given, _)| *is_given);
    let Some((_, option)) = given else { return Ok(()) };
    Err(Place::file(file).ambiguous(format!("{option} does not apply to {what}"), "leave it out"))
}
