//! A sequence head's records as training examples.

use std::collections::BTreeMap;

use diptych_artifact::{SequenceHeadConfig, SequenceOutput};
use diptych_data::LabelledText;
use diptych_rows::{RowBuilder, Text};
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{Examples, TrainingOptions};

use super::data::Labelled;
use super::targets::Target;
use crate::error::Result;
use crate::files::collect_chunks;
use crate::model::CHUNK_RECORDS;

/// The examples of `records`, for a head of this `config`. One that is unlabelled gets a placeholder.
pub(super) fn examples<'a>(
    records: impl Iterator<Item = (&'a LabelledText, &'a Target)>,
    config: &SequenceHeadConfig,
    builder: &mut RowBuilder<'_>,
    options: &TrainingOptions,
) -> Result<Examples> {
    let label = |target: &Target| match (target, &config.output) {
        (Target::Order, _) => None,
        (_, SequenceOutput::MultiLabel { labels, .. }) => Some(Label::Scores(
            (0..labels.len()).map(|it| f32::from(target.classes().contains(&it))).collect(),
        )),
        (&Target::Score(score), _) => Some(Label::Score(score)),
        (_, SequenceOutput::Score) => Some(Label::Score(0.0)),
        _ => Some(Label::Index(target.classes().first().map_or(0, |&class| class as i32))),
    };
    let read = |chunk: &[(&LabelledText, &Target)]| -> Result<Vec<Example>> {
        let ordered = chunk.iter().filter(|(_, target)| **target == Target::Order);
        let worse = ordered
            .map(|&(record, _)| Text { text_b: record.text_b_neg.as_deref(), ..record.into() });
        let texts = chunk.iter().map(|&(record, _)| Text::from(record)).chain(worse);
        let mut rows = builder.truncated_rows(&Vec::from_iter(texts))?;
        let mut worse_rows = rows.split_off(chunk.len()).into_iter();
        let examples = rows.into_iter().zip(chunk).map(|(row, (_, target))| {
            let example = Example::new(row.word_ids, row.type_ids, Vec::from_iter(label(target)));
            match worse_rows.next() {
                Some(worse) => example.with_second(worse.word_ids, worse.type_ids),
                None => example,
            }
        });
        Ok(examples.collect())
    };
    collect_chunks(Vec::from_iter(records).chunks(CHUNK_RECORDS).map(read), options)
}

/// The number of records with each label that occurs in `train`. A mistyped label is a class of its own, which shows
/// in its count, so the rarest is logged.
pub(super) fn label_counts<'a>(
    train: &Labelled,
    names: &'a [String],
) -> BTreeMap<&'a String, usize> {
    let (file, records) = (&train.texts.name, &train.texts.records);
    let counts = names.iter().zip(train.label_counts(names.len()));
    let counts = BTreeMap::from_iter(counts.filter(|&(_, count)| count > 0));
    match counts.iter().min_by_key(|&(_, count)| count) {
        Some((name, &count)) if counts.len() == 1 && count == records.len() => log::warn!(
            "{file}, line {}: every record from here on has the label {name:?}, so the model can learn no other. This may be a test file with placeholders, or the start of a sorted one",
            records[0].line
        ),
        Some((name, count)) => log::info!(
            "{file}: of {} labels, the rarest is {name:?}, in {count} of {} records",
            counts.len(),
            records.len()
        ),
        None => {}
    }
    counts
}
