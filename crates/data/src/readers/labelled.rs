//! Texts and pairs with their labels, for classifying and matching.

use super::annotations::{self, Class};
use super::columns::Columns;
use super::label_lists::{LabelList, LabelLists};
use super::layout::{Unnamed, open_texts};
use super::taken::{Notice, Taken};
use crate::error::Result;
use crate::input::Input;
use crate::records::field::FieldValue;
use crate::records::header::KeyColumn;
use crate::records::record::Record;
use crate::records::stream::{RecordStream, impl_record_iterator};

// In each list, the first that a record has is taken.
pub(super) const PAIRS: [[&str; 2]; 11] = [
    ["text_a", "text_b"],
    ["text", "text_b"],
    ["text", "text_pair"],
    ["text1", "text2"],
    ["sentence1", "sentence2"],
    ["question1", "question2"],
    ["premise", "hypothesis"],
    ["#1_string", "#2_string"],
    ["question", "sentence"],
    ["query", "passage"],
    ["query", "positive"],
];
pub(super) const SINGLES: [&str; 3] = ["text", "text_a", "sentence"];
const NEGATIVES: [&str; 2] = ["text_b_neg", "negative"];
const LABELS: [&str; 6] = ["label", "gold_label", "is_duplicate", "quality", "score", "labels"];

/// One text or a pair, with whatever else its record has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LabelledText {
    /// The record's own id.
    pub id: Option<String>,
    /// The text, or the first of the pair.
    pub text: String,
    /// The second text of a pair.
    pub text_b: Option<String>,
    /// The negative second text, for pairwise matching.
    pub text_b_neg: Option<String>,
    /// A class or a score, as it is spelled.
    pub label: Option<String>,
    /// Its labels, if the file is read for multi-label classification. `label` then lists them, with commas.
    #[doc(hidden)]
    pub label_list: Option<LabelList>,
    /// Whether the label is from a field that other files use for other things, such as `cats`.
    #[doc(hidden)]
    pub is_label_presumed: bool,
    /// The line that the record starts on, counted from 1.
    pub line: usize,
    /// Its place among the file's records, from 0. Skipped ones count.
    pub index: usize,
}

/// A stream of [`LabelledText`]s, which ends after its first error.
pub struct LabelledRecords {
    records: RecordStream<LabelledText>,
    taken: Taken,
}

impl LabelledRecords {
    /// Opens a table with or without a header, JSON Lines, a JSON list, or a text on each line.
    pub fn open(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let lines = input.into().into_lines()?;
        let key = KeyColumn::new(
            columns.header_names().chain(SINGLES).chain(PAIRS.map(|[first, _]| first)),
            "`text` (or `text_a` and `text_b`) and `label`, or the chosen columns",
        );
        let taken = Taken::new(&lines, columns, &LABELS);
        let (reader, columns) = open_texts(lines, columns, key, Unnamed::Detected)?;
        let (noted, has_columns) = (taken.clone(), reader.has_columns());
        let mut lists =
            columns.multi_label.clone().filter(|_| !columns.ignores_labels).map(LabelLists::new);
        let records = RecordStream::of(reader, move |record| {
            let columns = columns.for_record(record);
            let fields = Fields::of(record, &columns)?;
            let mut labelled = fields.read(record, &columns)?;
            if let Some(lists) = &mut lists {
                let id = record.id_field(&columns.id)?;
                let taken = [&fields.text].into_iter().chain(&fields.text_b).chain(&id);
                let taken = Vec::from_iter(taken.map(FieldValue::path));
                labelled.label_list = lists.read(record, &columns, &taken)?;
                labelled.label = labelled.label_list.as_ref().map(|list| list.chosen.join(", "));
            }
            if noted.is_first_record(record) && has_columns {
                fields.notice().id(record, &columns).log(record.file());
            }
            Ok(labelled)
        });
        Ok(Self { records, taken })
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

impl_record_iterator!(LabelledRecords, LabelledText);

/// The fields of a record that are taken.
struct Fields<'a> {
    text: FieldValue<'a>,
    text_b: Option<FieldValue<'a>>,
    text_b_neg: Option<FieldValue<'a>>,
    label: Option<Class<'a>>,
}

impl<'a> Fields<'a> {
    fn of(record: &Record<'a>, columns: &Columns) -> Result<Self> {
        let pair = PAIRS
            .iter()
            .find(|pair| columns.text.is_none() && pair.iter().all(|name| record.has(name)));
        let text = match (&columns.text, pair) {
            (Some(choice), _) => record.require(&[&record.chosen(choice)])?,
            (None, Some(pair)) => record.require(&pair[..1])?,
            (None, None) => record.require_text(&SINGLES)?,
        };
        let text_b = record.column(&columns.text_b, pair.map_or(&[], |pair| &pair[1..]))?;
        let (text_b_neg, label) = match columns.ignores_labels || columns.multi_label.is_some() {
            true => (None, None),
            false => (
                record.column(&columns.text_b_neg, &NEGATIVES)?,
                annotations::class(record, columns, &LABELS)?,
            ),
        };
        Ok(Self { text, text_b, text_b_neg, label })
    }

    fn read(&self, record: &Record<'_>, columns: &Columns) -> Result<LabelledText> {
        Ok(LabelledText {
            id: record.id(&columns.id)?,
            text: self.text.text()?,
            text_b: self.text_b.as_ref().map(FieldValue::text).transpose()?,
            text_b_neg: self.text_b_neg.as_ref().map(FieldValue::text).transpose()?,
            label: self.label.as_ref().map(|label| label.name.clone()),
            label_list: None,
            is_label_presumed: self.label.as_ref().is_some_and(|label| label.is_presumed),
            line: record.line(),
            index: 0,
        })
    }

    fn notice(&self) -> Notice {
        let notice = Notice::default()
            .field("text", Some(&self.text))
            .field("second text", self.text_b.as_ref());
        let notice = notice.field("negative", self.text_b_neg.as_ref());
        match &self.label {
            Some(label) => notice.column("label", label.field.path(), &crate::excerpt(&label.name)),
            None => notice,
        }
    }
}
