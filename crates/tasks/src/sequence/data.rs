//! Labelled texts as rows of ids and as a head's labels.

use std::cmp::Reverse;
use std::collections::HashMap;

use diptych_artifact::{SequenceHeadConfig, SequenceOutput};
use diptych_data::{Columns, Input, LabelledRecords, LabelledText, excerpt, parse_number};
use diptych_preprocessor::{PackedRow, Preprocessor};
use diptych_trainer::step::Label;
use serde_json::json;

use super::prediction::Meaning;
use crate::error::{Error, Result};
use crate::files::{Dataset, Tally};

pub(super) type Texts = Dataset<LabelledText>;
/// A text, and the second of its pair.
pub(super) type Item<'a> = (&'a str, Option<&'a str>);

impl Texts {
    /// Reads a file whose records all have the same texts.
    pub fn open(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let mut texts = Self::read(input.into(), |input| LabelledRecords::open(input, columns))?;
        let shape = |record: &LabelledText| (record.text_b.is_some(), record.text_b_neg.is_some());
        let mut shapes = HashMap::new();
        for record in &texts.records {
            shapes.entry(shape(record)).or_insert((0, Reverse(record.index), record.line)).0 += 1;
        }
        // Of equally common ones, the first.
        let (usual, (_, _, line)) =
            shapes.into_iter().max_by_key(|&(_, rank)| rank).expect("there is a record");
        texts.sift(|file, record| {
            if shape(record) == usual {
                return Ok(());
            }
            let problem = format!("the record has more or fewer texts than that on line {line}");
            Err(Error::record(file, record.line, problem, "give every record the same fields"))
        })?;
        let has_gap = |record: &&LabelledText| {
            [&record.text].into_iter().chain(&record.text_b).any(|text| text.trim().is_empty())
        };
        let mut gaps = texts.records.iter().filter(has_gap);
        if let Some(first) = gaps.next() {
            let (file, count, line) = (&texts.name, 1 + gaps.count(), first.line);
            log::warn!("{file}: {count} records have an empty text, the first on line {line}");
        }
        Ok(texts)
    }

    pub fn has_pairs(&self) -> bool {
        self.records[0].text_b.is_some()
    }

    pub fn has_negatives(&self) -> bool {
        self.has_pairs() && self.records[0].text_b_neg.is_some()
    }

    pub fn content_digest(&self) -> String {
        self.digest(|record| json!([record.text, record.text_b, record.text_b_neg, record.label]))
    }

    /// Refuses single texts for a head that was trained on pairs, and the reverse.
    pub fn check_pairs(&self, pairs: Option<bool>) -> Result<()> {
        let (problem, remedy) = match (pairs, self.has_pairs()) {
            (Some(true), false) => (
                "there is no `text_b`, and the model takes pairs",
                "add that column, or choose one with --text-b-column",
            ),
            (Some(false), true) => (
                "this is a pair, and the model takes single texts",
                "choose the one to read, with --text-column",
            ),
            _ => return Ok(()),
        };
        Err(Error::record(&self.name, self.records[0].line, problem, remedy))
    }

    /// Each record's label, which all must have.
    pub fn spellings(&mut self) -> Result<Vec<String>> {
        self.sift(|file, record| spelling(file, record).map(str::to_owned))
    }

    /// Each record's class or score.
    pub(super) fn gold(&mut self, meaning: &Meaning) -> Result<Vec<Label>> {
        self.sift(|file, record| {
            let spelling = spelling(file, record)?;
            if !meaning.is_score() {
                return Ok(Label::Index(meaning.labels.index(spelling, file, record.line)? as i32));
            }
            let score =
                parse_number(spelling).map(|score| score as f32).filter(|score| score.is_finite());
            score.map(Label::Score).ok_or_else(|| {
                let problem = format!("the label `{}` is not a number", excerpt(spelling));
                Error::record(file, record.line, problem, "give each record a score")
            })
        })
    }

    /// The same, unless the file is not wholly labelled. GLUE's hidden labels are all -1.
    pub(super) fn gold_if_any(&mut self, meaning: &Meaning) -> Result<Option<Vec<Label>>> {
        let is_hidden = |record: &LabelledText| {
            record.label.as_deref().is_none_or(|label| parse_number(label) == Some(-1.0))
        };
        if self.records.iter().all(is_hidden)
            && (meaning.labels.find("-1").is_none() || self.records[0].label.is_none())
        {
            return Ok(None);
        } else if let Some(record) = self.records.iter().find(|record| record.label.is_none()) {
            log::warn!("{} will not be scored: line {} has no label", self.name, record.line);
            return Ok(None);
        }
        self.gold(meaning).map(Some)
    }
}

fn spelling<'a>(file: &str, record: &'a LabelledText) -> Result<&'a str> {
    let remedy = "give every record one, or choose its column with --label-column";
    record
        .label
        .as_deref()
        .ok_or_else(|| Error::record(file, record.line, "there is no `label`", remedy))
}

pub(super) fn item(record: &LabelledText) -> Item<'_> {
    (&record.text, record.text_b.as_deref())
}

pub(super) fn worse_item(record: &LabelledText) -> Item<'_> {
    (&record.text, record.text_b_neg.as_deref())
}

/// A row of at most `length` tokens for each item.
pub(super) fn rows(
    preprocessor: &Preprocessor,
    items: &[Item<'_>],
    length: usize,
    tally: &mut Tally,
) -> Result<Vec<PackedRow>> {
    let texts =
        Vec::from_iter(items.iter().flat_map(|&(text, text_b)| [Some(text), text_b]).flatten());
    let tokenized = preprocessor.tokenize(&texts)?;
    let mut tokenized = tokenized.iter();
    let row = |(_, text_b): &Item<'_>| {
        let segments = Vec::from_iter(
            tokenized.by_ref().take(1 + usize::from(text_b.is_some())).map(|text| text.ids()),
        );
        let (row, dropped) = preprocessor.pack_row(&segments, length)?;
        tally.add(preprocessor, &row.word_ids, dropped > 0);
        Ok(row)
    };
    items.iter().map(row).collect()
}

/// A file that is known to suit a head, with its labels if it has them.
pub(super) struct Labelled {
    pub texts: Texts,
    pub gold: Option<Vec<Label>>,
    /// Whether it is scored by how often `text_b` beats `text_b_neg`.
    pub compares: bool,
}

impl Labelled {
    pub fn new(mut texts: Texts, config: &SequenceHeadConfig, must_score: bool) -> Result<Self> {
        texts.check_pairs(config.pairs)?;
        let meaning = Meaning::of(&config.output);
        let is_pairwise =
            matches!(config.output, SequenceOutput::Relevance { margin: Some(_), .. });
        let compares = texts.has_negatives()
            && (meaning.is_score() || meaning.positive.is_some())
            && (is_pairwise || texts.records.iter().all(|record| record.label.is_none()));
        let gold = match compares {
            true => None,
            false if must_score => Some(texts.gold(&meaning)?),
            false => texts.gold_if_any(&meaning)?,
        };
        Ok(Self { texts, gold, compares })
    }
}
