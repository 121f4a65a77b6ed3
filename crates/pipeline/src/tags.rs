//! Tagged words as rows, in the way that training lays them out.

use diptych_data::TaggedText;
use diptych_preprocessor::Preprocessor;
use diptych_tasks::tagged_rows;

use crate::error::{Error, Result};
use crate::labels::Classes;
use crate::report::Fault;
use crate::rows::{Chunk, Kind, Layout, Recipe, Row, Value, index_value};

pub(crate) struct Tags {
    pub file: String,
    pub preprocessor: Preprocessor,
    pub classes: Classes,
    pub skips_invalid: bool,
}

impl Recipe for Tags {
    type Record = TaggedText;

    fn layout(&self) -> Layout {
        Layout {
            preprocessor: self.preprocessor.clone(),
            seq_length: self.preprocessor.default_seq_length(),
            features: &[("label_ids", Kind::PerToken), ("record_index", Kind::Int)],
        }
    }

    fn size(record: &TaggedText) -> usize {
        record.text.len()
    }

    fn make_rows(&self, records: &[TaggedText], chunk: &mut Chunk) -> Result<()> {
        for record in records {
            if let Some(tags) = chunk.unless_skipped(self.tag_ids(record), self.skips_invalid)? {
                self.add(record, &tags, chunk)?;
            }
            chunk.report.records += 1;
        }
        Ok(())
    }
}

impl Tags {
    fn tag_ids(&self, record: &TaggedText) -> Result<Vec<usize>> {
        let tags = record.tags.as_ref().ok_or_else(|| Error::no_label(&self.file, record.line))?;
        tags.iter()
            .map(|(tag, line)| Ok(self.classes.id(tag, &self.file, *line)? as usize))
            .collect()
    }

    fn add(&self, record: &TaggedText, tags: &[usize], chunk: &mut Chunk) -> Result<()> {
        let preprocessor = &self.preprocessor;
        let tokens = &preprocessor.tokenize(&[&record.text])?[0];
        let (layout, length) = (preprocessor.row_layout()?, preprocessor.default_seq_length());
        let (rows, untagged) = tagged_rows(layout, length, record, tokens, tags);
        let place = || format!("line {} of {}", record.line, self.file);
        if untagged > 0 {
            chunk.report.note(Fault::WordsWithoutTokens, place);
        }
        chunk.check_unknown(preprocessor, tokens.ids().iter(), place);
        for (packed, tags) in rows {
            let values = vec![Value::PerToken(tags), index_value(record.index)];
            chunk.rows.push(Row { packed, dropped_tokens: 0, values });
        }
        Ok(())
    }
}
