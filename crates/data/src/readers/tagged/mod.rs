//! Words with their tags: CoNLL, a word or a sentence on each row of a table, lists in JSON, or spans.

mod conll;
mod conll_layout;
mod fields;
mod layout;
mod numbering;
mod rows;
mod sentence;
mod spans;
mod tags;
mod text;

pub use text::TaggedText;

use super::columns::Columns;
use super::headerless::SAMPLE_LINES;
use super::taken::Taken;
use crate::error::Result;
use crate::input::Input;
use crate::records::format::{TextFormat, settled_format};
use crate::records::header::KeyColumn;
use crate::records::stream::{RecordReader, RecordStream, impl_record_iterator};
use crate::records::table::Table;
use conll::Conll;
use fields::{TAGS, WORDS};
use layout::Layout;
use numbering::Numbering;
use rows::{RowKind, Sentences};

/// A stream of [`TaggedText`]s, which ends after its first error.
pub struct TaggedRecords {
    records: Numbering,
    taken: Taken,
}

impl TaggedRecords {
    /// Opens CoNLL, a table, JSON, or a text on each line. Character spans become words with IOB2 tags.
    pub fn open(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let input = input.into();
        let (is_live, mut lines) = (input.is_live(), input.into_lines()?);
        let needed = "`tokens` and `tags`, or choose columns by name or number with --text-column and --label-column";
        let key = KeyColumn::new(columns.header_names().chain(WORDS), needed);
        let by_extension = lines.extension.starts_with("conll").then_some(TextFormat::Conll);
        let layout = match settled_format(&mut lines, columns.format.or(by_extension))? {
            Some(format @ (TextFormat::Json | TextFormat::Lines)) => Layout::Usual(format),
            format => {
                let (columns, key) = (columns.clone(), key.clone());
                lines.judge(SAMPLE_LINES, move |window| {
                    layout::detect(window, format, &columns, &key)
                })?
            }
        };
        let (file, skipped) = (lines.name().to_owned(), lines.skipped.clone());
        let may_have_spans = matches!(layout, Layout::Usual(_) | Layout::Headerless(_));
        columns.warn_of_unused_in_tagging(&file, may_have_spans);
        let (taken, columns) = (Taken::new(&lines, columns, &TAGS), columns.clone());
        let ((reader, columns), kind) = match layout {
            Layout::Conll(layout) => {
                let mut conll = Conll::new(lines, layout, taken.clone());
                let records = RecordStream::new(skipped, move || conll.sentence());
                return Ok(Self { records: Numbering::new(records, is_live), taken });
            }
            Layout::Usual(format) => {
                ((RecordReader::open(lines, format, &key)?, columns), RowKind::Unknown)
            }
            Layout::Headerless(table) => {
                let (table, columns) = table.open(lines)?;
                ((RecordReader::of_table(table), columns), RowKind::Text)
            }
            Layout::WordRows { kind, has_literal_quotes } => {
                lines.blank_lines = None;
                let table = Table::open(lines, &key)?;
                let table = if has_literal_quotes { table.with_literal_quotes() } else { table };
                ((RecordReader::of_table(table), columns), kind)
            }
        };
        let mut sentences = Sentences::new(file, reader, kind, columns, taken.clone());
        let records = RecordStream::new(skipped, move || sentences.next());
        Ok(Self { records: Numbering::new(records, is_live), taken })
    }

    /// The columns that were chosen, with each number replaced by the header's name for it. This is what
    /// to pass to [`Columns::remembered`] later. It is empty until a record has been read.
    pub fn chosen_columns(&self) -> Columns {
        self.taken.chosen_columns()
    }

    /// The names that a Parquet file's metadata gives to the numbers in the label column, in their
    /// order. The records keep the numbers.
    pub fn label_names(&self) -> Option<&[String]> {
        self.taken.label_names()
    }
}

impl_record_iterator!(TaggedRecords, TaggedText);
