//! A file of words, with its tags as a head's labels.

use diptych_artifact::TokenHeadConfig;
use diptych_data::{Columns, Input, TaggedRecords, TaggedText};
use diptych_trainer::ContentDigest;
use serde_json::json;

use super::entities::TagFormat;
use super::targets::TagReader;
use crate::error::Result;
use crate::files::{Dataset, take_chosen};

pub(super) fn read(input: Input, columns: &Columns) -> Result<Dataset<TaggedText>> {
    Dataset::read(input, |input| TaggedRecords::open(input, columns))
}

/// The records of a file, and the index of each word's tag if the file is wholly tagged.
pub(super) struct Tagged {
    pub texts: Dataset<TaggedText>,
    pub gold: Option<Vec<Vec<usize>>>,
}

impl Tagged {
    /// Finds each record's tags among a head's. The user may have given `names` for the file's
    /// numbers. A record with no tags is an error only if the file `needs_tags`.
    pub fn read(
        mut texts: Dataset<TaggedText>,
        (config, format): (&TokenHeadConfig, TagFormat),
        names: Option<&[String]>,
        needs_tags: bool,
    ) -> Result<Self> {
        let mut reader =
            TagReader::new(config, format, texts.labelled(names))?.needing_tags(needs_tags);
        let gold = texts.keep(|record| reader.read(record))?.into_iter().collect();
        reader.finish()?;
        texts.names_of_numbers = reader.names_of_numbers().unwrap_or_default().to_vec();
        Ok(Self { texts, gold })
    }

    /// Each record, with the index of each word's tag if the file is scored.
    pub fn examples(&self) -> impl ExactSizeIterator<Item = (&TaggedText, Option<&[usize]>)> {
        let gold = |index: usize| self.gold.as_ref().map(|gold| &gold[index][..]);
        self.texts.records.iter().enumerate().map(move |(index, record)| (record, gold(index)))
    }

    /// Takes out the records that are `chosen`, as the file's dev share.
    pub fn split_off_dev(&mut self, chosen: &[bool]) -> Self {
        Self {
            texts: self.texts.split_off_dev(chosen),
            gold: self.gold.as_mut().map(|gold| take_chosen(gold, chosen)),
        }
    }

    pub fn content_digest(&self) -> String {
        self.texts.digest(|record| json!([record.text, Vec::from_iter(tags_of(record))]))
    }
}

/// A key of a record's text, and its line.
pub(super) fn identify(record: &TaggedText) -> (u64, usize) {
    (ContentDigest::key_of([&record.text]), record.line)
}

/// A record's tags, as the file spells them.
pub(super) fn tags_of(record: &TaggedText) -> impl Iterator<Item = &str> {
    record.tags.iter().flatten().map(|(tag, _)| tag.as_str())
}
