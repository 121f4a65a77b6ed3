//! Texts and pairs as one row each, with a class or a score if that is asked for.

use diptych_data::{LabelledText, TextRecord};
use diptych_preprocessor::Preprocessor;

use crate::error::{Error, Result};
use crate::labels::{Classes, score};
use crate::report::Fault;
use crate::rows::{Chunk, Kind, Layout, Recipe, Row, Value, index_value};

/// One text or a pair.
#[derive(Clone, Debug, Default)]
pub struct Text {
    /// The text, or the first of the pair.
    pub text: String,
    /// The second text of a pair.
    pub text_b: Option<String>,
    has_negative: bool,
    label: Option<String>,
    /// Its line in the file, or its place in a list, from 1.
    number: usize,
    /// Its place among the records, from 0. Skipped ones count.
    pub index: usize,
}

impl Text {
    /// The record at the place `number` of a list, from 1.
    pub fn new(text: String, text_b: Option<String>, number: usize) -> Self {
        Self { text, text_b, number, index: number - 1, ..Self::default() }
    }

    /// Its bytes of text.
    pub fn size(&self) -> usize {
        self.text.len() + self.text_b.as_ref().map_or(0, String::len)
    }
}

impl From<TextRecord> for Text {
    fn from(record: TextRecord) -> Self {
        let TextRecord { text, text_b, line, index, .. } = record;
        Self { text, text_b, number: line, index, ..Self::default() }
    }
}

impl From<LabelledText> for Text {
    fn from(record: LabelledText) -> Self {
        let LabelledText { text, text_b, text_b_neg, label, line, index, .. } = record;
        Self { text, text_b, has_negative: text_b_neg.is_some(), label, number: line, index }
    }
}

pub(crate) enum Target {
    Nothing,
    Class(Classes),
    Score,
}

pub(crate) struct Texts {
    /// `None` for texts from a list.
    pub file: Option<String>,
    pub preprocessor: Preprocessor,
    pub target: Target,
    pub skips_invalid: bool,
}

impl Recipe for Texts {
    type Record = Text;

    fn layout(&self) -> Layout {
        Layout {
            preprocessor: self.preprocessor.clone(),
            seq_length: self.preprocessor.default_seq_length(),
            features: match self.target {
                Target::Nothing => &[],
                Target::Class(_) => &[("label_ids", Kind::Int), ("record_index", Kind::Int)],
                Target::Score => &[("label_ids", Kind::Float), ("record_index", Kind::Int)],
            },
        }
    }

    fn size(record: &Text) -> usize {
        record.size()
    }

    fn make_rows(&self, records: &[Text], chunk: &mut Chunk) -> Result<()> {
        for record in records {
            if let Some(values) = chunk.unless_skipped(self.values(record), self.skips_invalid)? {
                self.add(record, values, chunk)?;
            }
            chunk.report.records += 1;
        }
        Ok(())
    }
}

impl Texts {
    fn values(&self, record: &Text) -> Result<Vec<Value>> {
        let (file, line) = (self.file.as_deref().unwrap_or_default(), record.number);
        let label = || record.label.as_deref().ok_or_else(|| Error::no_label(file, line));
        let value = match &self.target {
            Target::Nothing => return Ok(Vec::new()),
            Target::Class(classes) => Value::Int(classes.id(label()?, file, line)?),
            Target::Score => Value::Float(score(label()?, file, line)?),
        };
        Ok(vec![value, index_value(record.index)])
    }

    fn add(&self, record: &Text, values: Vec<Value>, chunk: &mut Chunk) -> Result<()> {
        let preprocessor = &self.preprocessor;
        // One at a time, a text stays on this thread.
        let segments = [&record.text]
            .into_iter()
            .chain(&record.text_b)
            .map(|text| preprocessor.tokenize(&[text]));
        let segments = segments.collect::<Result<Vec<_>, _>>()?;
        let ids = Vec::from_iter(segments.iter().map(|segment| segment[0].ids()));
        let (packed, dropped_tokens) =
            preprocessor.pack_row(&ids, preprocessor.default_seq_length())?;

        let place = || match &self.file {
            Some(file) => format!("line {} of {file}", record.number),
            None => format!("record {}", record.number),
        };
        if dropped_tokens > 0 {
            chunk.report.note(Fault::Cut, place);
        }
        if record.has_negative {
            chunk.report.note(Fault::NegativeLeftOut, place);
        }
        chunk.check_unknown(preprocessor, ids.iter().copied().flatten(), place);
        chunk.rows.push(Row { packed, dropped_tokens, values });
        Ok(())
    }
}
