//! The record that the binary still streams.

use diptych_data::TextRecord;

/// One text or a pair.
#[derive(Clone, Debug, Default)]
pub struct Text {
    /// The text, or the first of the pair.
    pub text: String,
    /// The second text of a pair.
    pub text_b: Option<String>,
    pub(crate) line: usize,
    /// Its place among the records, from 0. Skipped ones count.
    pub index: usize,
}

impl Text {
    /// The record at the place `line` of a list, from 1.
    pub fn new(text: String, text_b: Option<String>, line: usize) -> Self {
        Self { text, text_b, line, index: line - 1 }
    }

    /// Its bytes of text.
    pub fn size(&self) -> usize {
        self.text.len() + self.text_b.as_ref().map_or(0, String::len)
    }
}

impl From<TextRecord> for Text {
    fn from(TextRecord { text, text_b, line, index, .. }: TextRecord) -> Self {
        Self { text, text_b, line, index }
    }
}
