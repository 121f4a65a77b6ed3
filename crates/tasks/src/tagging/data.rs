//! A file of words, and its tags as a head's labels.

use diptych_data::{Columns, Input, TaggedRecords, TaggedText};

use crate::error::{Error, Result};
use crate::files::Dataset;
use crate::labels::Labels;

pub(super) type Tagged = Dataset<TaggedText>;

impl Tagged {
    pub fn open_tagged(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        Self::read(input.into(), |input| TaggedRecords::open(input, columns))
    }

    /// The index of each word's tag, which all records must have.
    pub fn gold_tags(&mut self, labels: &Labels) -> Result<Vec<Vec<usize>>> {
        self.sift(|file, record| {
            let remedy = "give each word a tag, or choose their column with --label-column";
            let missing = || Error::record(file, record.line, "there is no `label`", remedy);
            let tags = record.tags.as_ref().ok_or_else(missing)?;
            tags.iter().map(|(tag, line)| labels.index(tag, file, *line)).collect()
        })
    }

    /// The same, unless the file is not wholly tagged.
    pub fn gold_tags_if_any(&mut self, labels: &Labels) -> Result<Option<Vec<Vec<usize>>>> {
        let Some(untagged) = self.records.iter().find(|record| record.tags.is_none()) else {
            return self.gold_tags(labels).map(Some);
        };
        if self.records.iter().any(|record| record.tags.is_some()) {
            log::warn!("{} will not be scored: line {} has no tags", self.name, untagged.line);
        }
        Ok(None)
    }
}
