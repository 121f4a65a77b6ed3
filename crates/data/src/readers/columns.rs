//! Which of a file's columns or fields are which, where their names do not tell.

use serde::Serialize;

use crate::records::format::TextFormat;

/// How to read a file of labelled texts. By default, PaddlePALM's and GLUE's names are found.
///
/// A column is chosen by its name, or by its number from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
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
    #[serde(skip)]
    pub(crate) ignores_labels: bool,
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

    /// Reads no label, tag or negative text, whatever the file has.
    pub fn without_labels(self) -> Self {
        Self { ignores_labels: true, ..self }
    }

    /// Whether a table's first row names its columns, where the file does not show that.
    pub fn header(self, header: bool) -> Self {
        Self { header: Some(header), ..self }
    }

    /// The format, in place of the one that the file's name or first lines suggest.
    pub fn format(self, format: TextFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// The columns that are chosen by name.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let chosen =
            [&self.text, &self.text_b, &self.text_b_neg, &self.label].into_iter().flatten();
        chosen.map(String::as_str).filter(|choice| choice.trim().parse::<usize>().is_err())
    }
}
