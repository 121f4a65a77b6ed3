use std::fmt;

use crate::detect::detect_format;
use crate::error::Result;
use crate::header::KeyColumn;
use crate::input::Input;
use crate::lines::Lines;
use crate::record::Record;
use crate::records::{Item, Records};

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
    /// Its place among the file's records, from 0. Skipped ones count.
    pub index: usize,
}

impl Item for TextRecord {
    fn with_index(self, index: usize) -> Self {
        Self { index, ..self }
    }
}

impl TextRecord {
    fn from_fields(record: &Record<'_>) -> Result<Self> {
        let text = record.require(TEXT.names)?.text()?;
        let text_b = record.get(&["text_b"])?.map(|value| value.text()).transpose()?;
        Ok(Self { text, text_b, line: record.line(), index: 0 })
    }
}

/// How a file holds its texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TextFormat {
    /// Each line is a text.
    Lines,
    /// Each line is a JSON object, or the file is one list of objects.
    Json,
    /// CSV or TSV.
    Table,
    /// A word and its tag on each line, and a blank line after each sentence. It is for tagging alone.
    Conll,
}

/// A stream of [`TextRecord`]s, which ends after its first error. Blank lines are skipped.
pub struct TextRecords(Records<TextRecord>);

impl TextRecords {
    /// Opens `input`, taking the format from its extension or else from its first lines.
    pub fn open(input: impl Into<Input>) -> Result<Self> {
        Self::open_as(input, None)
    }

    /// Opens `input` as `format`, if that is given.
    pub fn open_as(input: impl Into<Input>, format: Option<TextFormat>) -> Result<Self> {
        let input = input.into();
        let is_typed = input.is_typed();
        let mut lines = Lines::open(input)?;
        let format =
            lines.format(format).map_or_else(|| detect_format(&mut lines, TEXT, is_typed), Ok)?;
        Records::open(lines, format, TEXT, TextRecord::from_fields).map(Self)
    }
}

impl Iterator for TextRecords {
    type Item = Result<TextRecord>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl fmt::Debug for TextRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextRecords").finish_non_exhaustive()
    }
}
