//! A file of texts or pairs, checked against a head, with its labels as the head's targets.

use std::cmp::Reverse;
use std::collections::HashMap;

use diptych_artifact::SequenceHeadConfig;
use diptych_data::{Columns, Input, LabelledRecords, LabelledText};
use diptych_rows::required_label;
use diptych_trainer::ContentDigest;
use serde_json::json;

use super::targets::{Target, TargetReader, check_pairs, check_shape, shape};
use crate::error::Result;
use crate::files::{Dataset, take_chosen};

pub(super) type Texts = Dataset<LabelledText>;

impl Texts {
    /// Reads a file whose records all have the same texts.
    pub fn open(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let mut texts = Self::read(input.into(), |input| LabelledRecords::open(input, columns))?;
        let mut shapes = HashMap::new();
        for record in &texts.records {
            shapes.entry(shape(record)).or_insert((0, Reverse(record.index), record.line)).0 += 1;
        }
        // Of equally common ones, the first.
        let (usual, (_, _, line)) =
            shapes.into_iter().max_by_key(|&(_, rank)| rank).expect("there is a record");
        texts.sift(|file, record| check_shape(usual, line, record, file))?;
        Ok(texts)
    }

    pub fn has_pairs(&self) -> bool {
        self.records[0].text_b.is_some()
    }

    pub fn has_negatives(&self) -> bool {
        self.has_pairs() && self.records[0].text_b_neg.is_some()
    }

    pub fn content_digest(&self) -> String {
        self.digest(|record| {
            let label =
                record.label_list.as_ref().map_or(json!(record.label), |list| json!(list.chosen));
            json!([record.text, record.text_b, record.text_b_neg, label])
        })
    }

    /// Refuses single texts for a head that was trained on pairs, and the reverse.
    pub fn check_pairs(&self, pairs: Option<bool>) -> Result<()> {
        self.records.first().map_or(Ok(()), |first| check_pairs(pairs, first, &self.name))
    }

    /// Each record's label, which all must have.
    pub fn spellings(&mut self) -> Result<Vec<String>> {
        self.sift(|file, record| Ok(required_label(record, file)?.to_owned()))
    }
}

/// A key of a record's texts, and its line.
pub(super) fn identify(record: &LabelledText) -> (u64, usize) {
    (ContentDigest::key_of([&record.text].into_iter().chain(&record.text_b)), record.line)
}

/// A file that is known to suit a head, with its labels if it has them.
pub(super) struct Labelled {
    pub texts: Texts,
    targets: Vec<Target>,
}

impl Labelled {
    /// Finds each record's target. The user may have given `names` for the file's numbers.
    /// A record with no label is an error only if the file `needs_labels`.
    pub fn read(
        mut texts: Texts,
        config: &SequenceHeadConfig,
        names: Option<&[String]>,
        needs_labels: bool,
    ) -> Result<Self> {
        texts.check_pairs(config.pairs)?;
        let mut reader =
            TargetReader::new(config, texts.labelled(names))?.needing_labels(needs_labels);
        let targets = texts.keep(|record| reader.read(record))?;
        reader.finish()?;
        texts.names_of_numbers = reader.names_of_numbers().unwrap_or_default().to_vec();
        Ok(Self { texts, targets })
    }

    /// Each record, with what the head should predict for it.
    pub fn examples(&self) -> impl ExactSizeIterator<Item = (&LabelledText, &Target)> {
        self.texts.records.iter().zip(&self.targets)
    }

    /// The number of records that have each of so many `labels`.
    pub fn label_counts(&self, labels: usize) -> Vec<usize> {
        let mut counts = vec![0; labels];
        self.targets.iter().flat_map(Target::classes).for_each(|&class| counts[class] += 1);
        counts
    }

    /// Each record's key, and its stratum: its rarest label among so many `labels`, if it has any.
    pub fn strata(&self, labels: usize) -> impl Iterator<Item = (u64, usize)> {
        let counts = self.label_counts(labels);
        self.examples().map(move |(record, target)| {
            let rarest = target.classes().iter().min_by_key(|&&class| counts[class]);
            (identify(record).0, rarest.copied().unwrap_or(labels))
        })
    }

    /// Takes out the records that are `chosen`, as the file's dev share.
    pub fn split_off_dev(&mut self, chosen: &[bool]) -> Self {
        Self {
            texts: self.texts.split_off_dev(chosen),
            targets: take_chosen(&mut self.targets, chosen),
        }
    }
}
