//! Texts and pairs, without labels.

use crate::error::Result;
use crate::input::Input;
use crate::records::format::{TextFormat, choose_format};
use crate::records::header::KeyColumn;
use crate::records::record::Record;
use crate::records::stream::{RecordStream, impl_record_iterator};
use crate::skipped::Skipped;

const TEXT: &[&str] = &["text", "text_a"];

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

impl TextRecord {
    fn from_fields(record: &Record<'_>) -> Result<Self> {
        let text = record.require(TEXT)?.text()?;
        let text_b = record.get(&["text_b"])?.map(|value| value.text()).transpose()?;
        Ok(Self { text, text_b, line: record.line(), index: 0 })
    }
}

/// A stream of [`TextRecord`]s, which ends after its first error. Blank lines are skipped.
pub struct TextRecords {
    records: RecordStream<TextRecord>,
    file: Option<String>,
    is_interactive: bool,
}

impl TextRecords {
    /// Opens `input`, taking the format from its extension or else from its first lines.
    pub fn open(input: impl Into<Input>) -> Result<Self> {
        Self::open_as(input, None)
    }

    /// Opens `input` as `format`, if that is given.
    pub fn open_as(input: impl Into<Input>, format: Option<TextFormat>) -> Result<Self> {
        let mut lines = input.into().into_lines()?;
        let key =
            KeyColumn::new(TEXT.iter().copied(), "`text`, or `text_a` and `text_b` for pairs");
        let format = choose_format(&mut lines, format, &key)?;
        let (file, is_interactive) = (Some(lines.name().to_owned()), lines.stream.is_interactive);
        let records = RecordStream::open(lines, format, &key, TextRecord::from_fields)?;
        Ok(Self { records, file, is_interactive })
    }

    /// Records of texts that are in memory, each with the second text of its pair if it has one. Their
    /// `line` counts them from 1.
    pub fn from_texts(texts: impl IntoIterator<Item = (String, Option<String>)>) -> Self {
        let record = |((text, text_b), line)| TextRecord { text, text_b, line, index: 0 };
        let mut records = Vec::from_iter(texts).into_iter().zip(1..).map(record);
        let records = RecordStream::new(Skipped::new(""), move || Ok(records.next()));
        Self { records, file: None, is_interactive: false }
    }

    /// What messages call the input, or `None` for [`Self::from_texts`].
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// Whether someone is typing the texts at a terminal, and expects an answer to each line.
    pub fn is_interactive(&self) -> bool {
        self.is_interactive
    }
}

impl_record_iterator!(TextRecords, TextRecord);
