//! Which of a file's columns or fields are which, where their names do not tell.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::error::{Place, Result};
use crate::records::format::TextFormat;
use crate::records::record::{Record, canonical_name, column_index};

/// What the offsets of character spans count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OffsetUnit {
    /// Unicode code points, as Python counts.
    CodePoints,
    /// UTF-16 code units, as JavaScript and Java count. An emoji is usually two.
    #[serde(rename = "utf-16")]
    Utf16,
    /// Bytes of UTF-8.
    Bytes,
}

/// The shape of a file without a header. A column's number means the same only in a file of that shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) width: usize,
    /// Whether the first column counts the words of CoNLL.
    pub(crate) has_counter: bool,
}

/// How to read records that may have any number of labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MultiLabel {
    pub(crate) separator: Option<String>,
    /// The labels, if they are known. A file may have a column for each.
    pub(crate) known_labels: Vec<String>,
}

/// How to read a file of records. By default, PaddlePALM's and GLUE's names are found.
///
/// A column is chosen by its name, or by its number from 1. In a file of questions, the text is the
/// question, the second text is the context, and the label is the answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct Columns {
    #[serde(rename = "text_column")]
    pub(crate) text: Option<String>,
    #[serde(rename = "text_b_column")]
    pub(crate) text_b: Option<String>,
    #[serde(rename = "negative_column")]
    pub(crate) text_b_neg: Option<String>,
    #[serde(rename = "label_column")]
    pub(crate) label: Option<String>,
    pub(crate) header: Option<bool>,
    #[serde(rename = "input_format")]
    pub(crate) format: Option<TextFormat>,
    #[serde(rename = "id_column", skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    #[serde(rename = "sentence_id_column", skip_serializing_if = "Option::is_none")]
    pub(crate) sentence_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label_separator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) offset_unit: Option<OffsetUnit>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) keep_longest_span: bool,
    /// The shape of the file in which columns were chosen by number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) shape: Option<Shape>,
    #[serde(skip)]
    pub(crate) ignores_labels: bool,
    #[serde(skip)]
    pub(crate) multi_label: Option<MultiLabel>,
    #[serde(skip)]
    pub(crate) is_for_predicting: bool,
    #[serde(skip)]
    pub(crate) remembered: Option<Box<Columns>>,
}

impl Columns {
    /// Chooses no column, so that each is found by its usual name.
    pub fn new() -> Self {
        Self::default()
    }

    /// The text, or the first of a pair. Once it is chosen, a second text is read only if it is chosen too.
    pub fn text(self, column: impl Into<String>) -> Self {
        Self { text: Some(column.into()), ..self }
    }

    /// The second text of a pair.
    pub fn text_b(self, column: impl Into<String>) -> Self {
        Self { text_b: Some(column.into()), ..self }
    }

    /// The negative second text, for pairwise matching.
    pub fn text_b_neg(self, column: impl Into<String>) -> Self {
        Self { text_b_neg: Some(column.into()), ..self }
    }

    /// The label, the score, or the tags.
    pub fn label(self, column: impl Into<String>) -> Self {
        Self { label: Some(column.into()), ..self }
    }

    /// For multi-label classification: what stands between the labels in a cell. By default a comma, a semicolon and a
    /// vertical bar all do.
    pub fn label_separator(self, separator: impl Into<String>) -> Self {
        Self { label_separator: Some(separator.into()), ..self }
    }

    /// Reads a list of labels for each record. The file may have a column for each of the `known_labels`.
    #[doc(hidden)]
    pub fn multi_label(self, known_labels: &[String]) -> Self {
        let remembered = self.remembered.as_ref().and_then(|old| old.label_separator.as_ref());
        let separator = self.label_separator.as_ref().or(remembered).cloned();
        Self {
            multi_label: Some(MultiLabel { separator, known_labels: known_labels.to_vec() }),
            ..self
        }
    }

    /// The record's id, which its result repeats.
    pub fn id(self, column: impl Into<String>) -> Self {
        Self { id: Some(column.into()), ..self }
    }

    /// For tagging a file with a word on each row: the column that says which sentence a word is in.
    pub fn sentence_id(self, column: impl Into<String>) -> Self {
        Self { sentence_id: Some(column.into()), ..self }
    }

    /// What the offsets of character spans count. The default is code points.
    pub fn offset_unit(self, unit: OffsetUnit) -> Self {
        Self { offset_unit: Some(unit), ..self }
    }

    /// Whether the longest of overlapping spans is kept, with a warning. By default they are an error,
    /// since a word has only one tag.
    pub fn keep_longest_span(self, keep_longest_span: bool) -> Self {
        Self { keep_longest_span, ..self }
    }

    /// The columns that a model was trained on. Each is used if none is chosen in its place and the
    /// file has it. Those given by number apply only to a file without a header that is
    /// laid out like the one that they were chosen in.
    pub fn remembered(self, columns: Self) -> Self {
        Self { remembered: (columns != Self::new()).then(|| Box::new(columns)), ..self }
    }

    /// Reads no label, tag or negative text, whatever the file has.
    pub fn without_labels(self) -> Self {
        Self { ignores_labels: true, ..self }
    }

    /// Whether [`Self::without_labels`] was called.
    #[doc(hidden)]
    pub fn ignores_labels(&self) -> bool {
        self.ignores_labels
    }

    /// For a file that needs no labels: a field that is only presumed to hold them, such as `entities` or
    /// `cats`, is passed over if it does not.
    #[doc(hidden)]
    pub fn for_predicting(self) -> Self {
        Self { is_for_predicting: true, ..self }
    }

    /// Whether a table's first row names its columns, where the file does not show that.
    pub fn header(self, header: bool) -> Self {
        Self { header: Some(header), ..self }
    }

    /// The format, in place of the one that the file's name or first lines suggest.
    pub fn format(self, format: TextFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// The column that is chosen for the text.
    pub fn text_column(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// The format, if one was chosen.
    pub fn input_format(&self) -> Option<TextFormat> {
        self.format
    }

    /// The column that is chosen for the second text.
    pub fn text_b_column(&self) -> Option<&str> {
        self.text_b.as_deref()
    }

    /// The column that is chosen for the negative second text.
    pub fn negative_column(&self) -> Option<&str> {
        self.text_b_neg.as_deref()
    }

    /// The column that is chosen for the label.
    pub fn label_column(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The column that is chosen for the id.
    pub fn id_column(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The column that is chosen for the sentence id.
    pub fn sentence_id_column(&self) -> Option<&str> {
        self.sentence_id.as_deref()
    }

    /// Refuses the options that only a file of words and tags has a use for.
    pub(crate) fn refuse_tagging_options(&self, file: &str) -> Result<()> {
        let option = match self {
            Self { sentence_id: Some(_), .. } => "--sentence-id-column",
            Self { offset_unit: Some(_), .. } => "--offset-unit",
            Self { keep_longest_span: true, .. } => "--keep-longest-span",
            _ => return Ok(()),
        };
        Err(Place::file(file)
            .ambiguous(format!("{option} applies only to tagging"), "leave it out"))
    }

    /// Refuses a separator of labels that is empty, or that has no lists of labels to split.
    pub(crate) fn check_label_separator(&self, file: &str) -> Result<()> {
        let problem = match self.label_separator.as_deref() {
            Some(_) if self.multi_label.is_none() => "applies only to multi-label classification",
            Some("") => "is empty",
            _ => return Ok(()),
        };
        Err(Place::file(file).ambiguous(format!("--label-separator {problem}"), "leave it out"))
    }

    /// Warns of the options that a file of words and tags has no use for.
    pub(crate) fn warn_of_unused_in_tagging(&self, file: &str, may_have_spans: bool) {
        let unused = [
            (self.text_b.is_some(), "--text-b-column", "a tagger reads single texts"),
            (self.text_b_neg.is_some(), "--negative-column", "a tagger reads single texts"),
            (self.label_separator.is_some(), "--label-separator", "a word has one tag"),
            (self.offset_unit.is_some() && !may_have_spans, "--offset-unit", "it has no spans"),
            (self.keep_longest_span && !may_have_spans, "--keep-longest-span", "it has no spans"),
        ];
        for (_, option, reason) in unused.iter().filter(|(is_unused, ..)| *is_unused) {
            log::warn!("{file}: {option} has no effect, since {reason}");
        }
    }

    fn choices(&self) -> [&Option<String>; 6] {
        [&self.text, &self.text_b, &self.text_b_neg, &self.label, &self.id, &self.sentence_id]
    }

    fn choices_mut(&mut self) -> [&mut Option<String>; 6] {
        let Self { text, text_b, text_b_neg, label, id, sentence_id, .. } = self;
        [text, text_b, text_b_neg, label, id, sentence_id]
    }

    /// The columns that are chosen by name.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let chosen = self.choices().into_iter().flatten();
        chosen.map(String::as_str).filter(|choice| choice.trim().parse::<usize>().is_err())
    }

    /// The names by which a header is recognized, beside the usual ones.
    pub(crate) fn header_names(&self) -> impl Iterator<Item = &str> {
        let remembered = self.remembered.as_ref().and_then(|columns| columns.text.as_deref());
        self.names().chain(remembered.filter(|choice| column_index(choice).is_none()))
    }

    /// The chosen columns, with those of the remembered ones that are `present`.
    fn recall(&self, present: impl Fn(&str) -> bool) -> Cow<'_, Self> {
        let Some(remembered) = &self.remembered else { return Cow::Borrowed(self) };
        let mut columns = Self { remembered: None, ..self.clone() };
        for (choice, remembered) in columns.choices_mut().into_iter().zip(remembered.choices()) {
            if choice.is_none() {
                *choice = remembered.clone().filter(|column| present(column));
            }
        }
        Cow::Owned(columns)
    }

    /// The chosen columns, with the remembered names that `record` has.
    pub(crate) fn for_record(&self, record: &Record<'_>) -> Cow<'_, Self> {
        self.recall(|name| column_index(name).is_none() && record.has(&canonical_name(name)))
    }

    /// The chosen columns, with the remembered numbers if they suit a file of this `shape`.
    pub(crate) fn for_shape(&self, shape: Shape) -> Self {
        let fits = |column: &str| column_index(column).is_some_and(|index| index < shape.width);
        let is_alike = self.remembered.as_ref().is_some_and(|old| {
            // A file to predict may lack the label, if that was the last column.
            let lacks_label = old.label.as_deref().and_then(column_index) == Some(shape.width);
            let unlabelled = Shape { width: shape.width + usize::from(lacks_label), ..shape };
            old.text.as_deref().is_none_or(fits)
                && old.shape.is_none_or(|old| old == shape || old == unlabelled)
        });
        self.recall(|column| is_alike && fits(column)).into_owned()
    }

    /// The chosen columns, each under the name that `name_of` gives it in a file of this `shape`.
    pub(crate) fn renamed(&self, name_of: impl Fn(&str) -> String, shape: Shape) -> Self {
        let mut columns = Self { remembered: None, ..self.clone() };
        for choice in columns.choices_mut().into_iter().flatten() {
            *choice = name_of(choice);
        }
        let has_numbers =
            columns.choices().into_iter().flatten().any(|it| column_index(it).is_some());
        columns.shape = has_numbers.then_some(shape);
        columns
    }
}
