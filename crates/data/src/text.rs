use std::fmt;

use crate::error::{Problem, Result, excerpt};
use crate::header::{HEADER_LOOKAHEAD, Header, KeyColumn, declared_separator};
use crate::input::Input;
use crate::lines::{Line, Lines};
use crate::record::{Record, Source};
use crate::table::{Table, split_line};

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
        let (extension, is_typed) = (input.extension(), input.is_typed());
        let mut lines = Lines::open(input)?;
        let format = match (format, extension.as_str()) {
            (Some(format), _) => format,
            (None, "json" | "jsonl" | "ndjson") => TextFormat::Json,
            (None, "csv" | "tsv") => TextFormat::Table,
            (None, _) => detect_format(&mut lines, is_typed)?,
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

fn detect_format(lines: &mut Lines, is_typed: bool) -> Result<TextFormat> {
    let Some(first) = lines.peek_filled()? else { return Ok(TextFormat::Lines) };
    let (number, first) = (first.number, first.text.clone());
    if opens_json(&first) {
        return Ok(TextFormat::Json);
    }
    if declared_separator(&first).is_some() || plain_header(&first).is_some() {
        return Ok(TextFormat::Table);
    }
    // Someone who types expects an answer to each line, and so cannot be asked for more.
    if is_typed {
        return Ok(TextFormat::Lines);
    }
    let opening: Vec<&Line> = lines.peek(1 + HEADER_LOOKAHEAD)?.collect();
    let Some(doubt) = doubt_about_lines(&opening) else { return Ok(TextFormat::Lines) };
    Err(lines.place(number).error(Problem::Ambiguous {
        cause: format!("`{}` {doubt}", excerpt(&first)),
        remedy: "name the format with `--input-format lines`, `table` or `json` (in Rust, \
                 `TextRecords::open_as`); a table's header names `text`, or `text_a` and `text_b`",
    }))
}

/// Why an input that opens with these lines may be something other than a text on each.
fn doubt_about_lines(opening: &[&Line]) -> Option<String> {
    let (first, rest) = opening.split_first()?;
    let first = first.text.as_str();
    if !is_sentence(first) && !TEXT.headers(first).is_empty() && !rest.is_empty() {
        return Some("may be a table's header or a text".into());
    }
    let heads_rows = |pair: &&[&Line]| {
        plain_header(&pair[0].text).is_some_and(|Header { separator, names, .. }| {
            // A row that does not split has a quoted field of several lines.
            split_line(&pair[1].text, separator).is_none_or(|cells| cells.len() == names.len())
        })
    };
    if let Some(pair) = rest.windows(2).find(heads_rows) {
        return Some(format!(
            "may be a text, or a title above a header on line {}",
            pair[0].number
        ));
    }
    let is_comment = ["#", "//", "```"].iter().any(|mark| first.starts_with(mark));
    if let Some(json) = rest.iter().find(|line| is_comment && opens_json(&line.text)) {
        return Some(format!("may be a text, or a comment above JSON on line {}", json.number));
    }
    let is_row = tabs(first) > 0 && rest.iter().any(|line| tabs(&line.text) == tabs(first));
    is_row.then(|| "looks like a table's row, but names no `text` column".into())
}

fn opens_json(line: &str) -> bool {
    let opening: String = line.chars().filter(|c| !c.is_whitespace()).take(3).collect();
    opening.starts_with("{\"") || ["[{\"", "[{", "["].contains(&opening.as_str())
}

/// `line` as a header of several columns, unless it reads like prose.
fn plain_header(line: &str) -> Option<Header> {
    let is_short = |name: &String| name.split_whitespace().count() <= 2;
    TEXT.headers(line).into_iter().next().filter(|Header { separator, names, .. }| {
        !is_sentence(line) && names.len() > 1 && (*separator == '\t' || names.iter().all(is_short))
    })
}

/// A sentence, too, can have the word "text" between commas.
fn is_sentence(line: &str) -> bool {
    tabs(line) == 0 && line.trim_end().ends_with(['.', '?', '!'])
}

fn tabs(line: &str) -> usize {
    line.trim().matches('\t').count()
}
