use std::fmt;

use crate::error::{Problem, Result, excerpt};
use crate::input::Input;
use crate::lines::Lines;
use crate::record::{Record, Source};
use crate::table::{KeyColumn, Table};

const TEXT: KeyColumn =
    KeyColumn { names: &["text", "text_a"], needed: "`text`, or `text_a` and `text_b` for pairs" };

/// One text, or a pair.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextRecord {
    /// The text, or the first of the pair.
    pub text: String,
    /// The second text of a pair.
    pub text_b: Option<String>,
    /// The line that the record starts on, counted from 1.
    pub line: usize,
}

impl TextRecord {
    fn from_fields(record: &Record<'_>, line: usize) -> Result<Self> {
        let text = record.require(TEXT.names)?.text()?;
        let text_b = record.get(&["text_b"])?.map(|value| value.text()).transpose()?;
        Ok(Self { text, text_b, line })
    }
}

/// How a file holds its texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextFormat {
    /// Each line is a text.
    Lines,
    /// Each line is a JSON object, or the file is one list of objects.
    Json,
    /// CSV or TSV with a header row.
    Table,
}

/// A stream of [`TextRecord`]s, which ends after its first error. Blank lines are skipped.
pub struct TextRecords(Reader);

enum Reader {
    Lines(Lines),
    JsonLines(Lines),
    Table(Table),
    Buffered(std::vec::IntoIter<TextRecord>),
}

impl TextRecords {
    /// Opens `input`, taking the format from its extension or else from its first lines.
    pub fn open(input: impl Into<Input>) -> Result<Self> {
        Self::open_as(input, None)
    }

    /// Opens `input` as `format`, if that is given.
    pub fn open_as(input: impl Into<Input>, format: Option<TextFormat>) -> Result<Self> {
        let input = input.into();
        let extension = input.extension();
        let mut lines = Lines::open(input)?;
        let format = match (format, extension.as_str()) {
            (Some(format), _) => format,
            (None, "json" | "jsonl" | "ndjson") => TextFormat::Json,
            (None, "csv" | "tsv") => TextFormat::Table,
            (None, _) => detect_format(&mut lines)?,
        };
        let is_list = lines.peek_filled()?.is_some_and(|l| l.text.trim_start().starts_with('['));
        Ok(Self(match format {
            TextFormat::Lines => Reader::Lines(lines),
            TextFormat::Json if is_list => Reader::Buffered(read_list(lines)?.into_iter()),
            TextFormat::Json => Reader::JsonLines(lines),
            TextFormat::Table => Reader::Table(Table::open(lines, TEXT, &extension)?),
        }))
    }

    fn read(&mut self) -> Result<Option<TextRecord>> {
        match &mut self.0 {
            Reader::Lines(lines) => Ok((lines.next_filled()?).map(|line| TextRecord {
                text: line.text,
                text_b: None,
                line: line.number,
            })),
            Reader::JsonLines(lines) => {
                let Some(line) = lines.next_filled()? else { return Ok(None) };
                let source =
                    Source { file: lines.name(), text: &line.text, first_line: line.number };
                match &source.json_values().collect::<Result<Vec<_>>>()?[..] {
                    [value] => TextRecord::from_fields(&value.record()?, line.number).map(Some),
                    _ => Err(lines.place(line.number).error(Problem::InvalidJson {
                        cause: "the line holds more than one value".into(),
                    })),
                }
            }
            Reader::Table(table) => (table.next_row()?)
                .map(|(line, record)| TextRecord::from_fields(&record, line))
                .transpose(),
            Reader::Buffered(records) => Ok(records.next()),
        }
    }
}

impl Iterator for TextRecords {
    type Item = Result<TextRecord>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.read();
        if !matches!(record, Ok(Some(_))) {
            self.0 = Reader::Buffered(Vec::new().into_iter());
        }
        record.transpose()
    }
}

impl fmt::Debug for TextRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextRecords").finish_non_exhaustive()
    }
}

fn read_list(mut lines: Lines) -> Result<Vec<TextRecord>> {
    let text = lines.rest()?;
    let mut records = Vec::new();
    let (mut line, mut counted) = (1, 0);
    for list in (Source { file: lines.name(), text: &text, first_line: 1 }).json_values() {
        for item in list?.list()? {
            line += text[counted..item.offset()].matches('\n').count();
            counted = item.offset();
            records.push(TextRecord::from_fields(&item.record()?, line)?);
        }
    }
    Ok(records)
}

fn detect_format(lines: &mut Lines) -> Result<TextFormat> {
    let Some(first) = lines.peek_filled()? else { return Ok(TextFormat::Lines) };
    let (number, first) = (first.number, first.text.clone());
    let opening: String = first.chars().filter(|c| !c.is_whitespace()).take(3).collect();
    if opening.starts_with("{\"") || ["[{\"", "[{", "["].contains(&opening.as_str()) {
        return Ok(TextFormat::Json);
    }
    let tabs = |text: &str| text.trim().matches('\t').count();
    // A sentence, too, can have the word "text" between commas.
    let is_sentence = tabs(&first) == 0 && first.trim_end().ends_with(['.', '?', '!']);
    let is_short = |name: &String| name.split_whitespace().count() <= 2;
    let cause = match TEXT.headers(&first).first().filter(|_| !is_sentence) {
        Some((separator, names))
            if names.len() > 1 && (*separator == '\t' || names.iter().all(is_short)) =>
        {
            return Ok(TextFormat::Table);
        }
        Some(_) if lines.peek(2)?.count() > 1 => "may be a table's header or a text",
        _ if tabs(&first) > 0
            && lines.peek(20)?.filter(|line| tabs(&line.text) == tabs(&first)).count() > 1 =>
        {
            "looks like a table's row, but names no `text` column"
        }
        _ => return Ok(TextFormat::Lines),
    };
    Err(lines.place(number).error(Problem::Ambiguous {
        cause: format!("`{}` {cause}", excerpt(&first)),
        remedy: "for a table, use a .csv or .tsv file whose header names `text` (or `text_a` and \
                 `text_b`); for other text, write each line as JSON: {\"text\": \"...\"}",
    }))
}
