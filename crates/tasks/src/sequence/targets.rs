//! Checks a file's texts or pairs against a head, one at a time, and finds what it should predict for each.

use diptych_artifact::SequenceHeadConfig;
use diptych_data::{LabelList, LabelledText, parse_number};
use diptych_rows::{LabelLookup, Text, required_label, score};
use serde::{Deserialize, Serialize};

use super::head::is_pairwise;
use super::prediction::Meaning;
use crate::error::{Error, Result};
use crate::labelled::{Gaps, LabelledFile};

/// What a head should predict for a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Target {
    /// The index of its label.
    Class(usize),
    /// The indices of all its labels, in order.
    Classes(Vec<usize>),
    Score(f32),
    /// Its `text_b` should outscore its `text_b_neg`.
    Order,
    /// Its label and all earlier ones are -1, as in GLUE's test files. It counts only if other scores follow.
    Hidden,
    /// It or an earlier record has no label, so the file gets no scores.
    Unlabelled,
}

impl Target {
    /// The indices of its labels.
    pub fn classes(&self) -> &[usize] {
        match self {
            Self::Class(class) => std::slice::from_ref(class),
            Self::Classes(classes) => classes,
            _ => &[],
        }
    }
}

/// Reads the [`Target`] of each record of one file.
#[derive(Debug)]
pub(crate) struct TargetReader {
    file: LabelledFile,
    /// Absent if the head gives a score.
    lookup: Option<LabelLookup>,
    pairs: Option<bool>,
    can_rank: bool,
    is_pairwise: bool,
    needs_labels: bool,
    /// Whether lists of labels have a 1 or a 0 for each label, as the first one shows.
    is_multi_hot: Option<bool>,
    first: Option<First>,
    gaps: Gaps,
    /// The records before the first real label, whose labels are all -1.
    hidden: Cases,
    has_real_labels: bool,
    empty: Cases,
    kept: usize,
}

/// The first good record, which the others must be like.
#[derive(Clone, Copy, Debug)]
struct First {
    shape: (bool, bool),
    line: usize,
    compares: bool,
}

#[derive(Debug, Default)]
struct Cases {
    count: usize,
    first_line: usize,
}

impl Cases {
    fn add(&mut self, line: usize) {
        self.first_line = if self.count == 0 { line } else { self.first_line };
        self.count += 1;
    }
}

impl TargetReader {
    pub fn new(config: &SequenceHeadConfig, file: LabelledFile) -> Result<Self> {
        let meaning = Meaning::of(&config.output);
        let is_score = meaning.is_score();
        Error::if_set(is_score && file.chosen_names.is_some(), "labels", "the head gives a score")?;
        let lookup = (!is_score).then(|| file.lookup(meaning.labels, &config.data)).transpose()?;
        Ok(Self {
            file,
            lookup,
            pairs: config.pairs,
            can_rank: is_score || meaning.positive.is_some(),
            is_pairwise: is_pairwise(config),
            needs_labels: false,
            is_multi_hot: None,
            first: None,
            gaps: Gaps::default(),
            hidden: Cases::default(),
            has_real_labels: false,
            empty: Cases::default(),
            kept: 0,
        })
    }

    /// Whether a record with no label is an error, as it is in a training or dev file.
    pub fn needing_labels(self, needs_labels: bool) -> Self {
        Self { needs_labels, ..self }
    }

    /// The next record's target, or nothing if the record is bad and is to be skipped.
    pub fn read(&mut self, record: &LabelledText) -> Result<Option<Target>> {
        let target = self.target(record);
        let Some(target) = self.file.unless_skipped(target)? else { return Ok(None) };
        if Text::from(record).segments().any(|text| text.trim().is_empty()) {
            self.empty.add(record.line);
        }
        self.kept += 1;
        Ok(Some(target))
    }

    /// Logs what was found in the file. It is an error if every record was skipped.
    pub fn finish(&self) -> Result<()> {
        let file = &self.file.name;
        self.file.skipped.conclude(self.kept)?;
        self.gaps.conclude(file, "label")?;
        if let Cases { count: count @ 1.., first_line } = self.empty {
            log::warn!(
                "{file}: {count} records have an empty text, the first on line {first_line}"
            );
        }
        if let Cases { count: count @ 1.., first_line } = self.hidden
            && self.has_real_labels
            && self.lookup.is_some()
            && self.gaps.is_scored()
        {
            log::warn!(
                "{file}: {count} records from line {first_line} on have the label -1, and are not scored"
            );
        }
        self.lookup.iter().for_each(LabelLookup::report);
        Ok(())
    }

    /// The names that the file's numbers stood for, if it had numbers and they had names.
    pub fn names_of_numbers(&self) -> Option<&[String]> {
        self.lookup.as_ref()?.names_of_numbers()
    }

    fn target(&mut self, record: &LabelledText) -> Result<Target> {
        let file = &self.file.name;
        check_pairs(self.pairs, record, file)?;
        let first = *self.first.get_or_insert(First {
            shape: shape(record),
            line: record.line,
            compares: shape(record) == (true, true)
                && self.can_rank
                && (self.is_pairwise || record.label.is_none()),
        });
        check_shape(first.shape, first.line, record, file)?;
        if first.compares {
            return Ok(Target::Order);
        } else if !self.needs_labels {
            let is_class =
                |label| self.lookup.as_ref().is_some_and(|l| l.labels().find(label).is_some());
            let is_hidden = |label| parse_number(label) == Some(-1.0) && !is_class(label);
            let label = record.label.as_deref();
            if label.is_some_and(is_hidden) && !self.has_real_labels {
                self.hidden.add(record.line);
                return Ok(Target::Hidden);
            } else if !self.gaps.push(record.line, label.is_some()) {
                return Ok(Target::Unlabelled);
            }
        }
        match self.labelled_target(record) {
            Err(fault) if !self.needs_labels => {
                self.gaps.excuse(fault, record.is_label_presumed, &self.file)?;
                Ok(Target::Unlabelled)
            }
            target => target,
        }
    }

    fn labelled_target(&mut self, record: &LabelledText) -> Result<Target> {
        let file = &self.file.name;
        self.has_real_labels = true;
        let Some(lookup) = &mut self.lookup else { return Ok(Target::Score(score(record, file)?)) };
        if self.hidden.count > 0 && !self.file.skipped.is_allowed() {
            // Among real labels, -1 is one that the head does not know.
            lookup.index("-1", self.hidden.first_line)?;
        }
        let Some(list) = &record.label_list else {
            return Ok(Target::Class(lookup.index(required_label(record, file)?, record.line)?));
        };
        let count = lookup.labels().names.len();
        let flags = as_flags(list).filter(|flags| flags.len() == count);
        let mut classes = match (*self.is_multi_hot.get_or_insert(flags.is_some()), flags) {
            (true, Some(flags)) => Vec::from_iter((0..count).filter(|&class| flags[class])),
            (true, None) => {
                let problem = format!(
                    "the labels are not a 1 or a 0 for each of {count}, as the first record's are"
                );
                return Err(Error::record(
                    file,
                    record.line,
                    problem,
                    "spell every record's labels in one way",
                ));
            }
            (false, _) => list
                .chosen
                .iter()
                .map(|name| lookup.index(name, record.line))
                .collect::<Result<_, _>>()?,
        };
        classes.sort_unstable();
        classes.dedup();
        Ok(Target::Classes(classes))
    }
}

/// Whether a record has a second text, and whether it has a worse one.
pub(super) fn shape(record: &LabelledText) -> (bool, bool) {
    (record.text_b.is_some(), record.text_b_neg.is_some())
}

/// Refuses a record that lacks the `usual` shape, which the record on `line` has.
pub(super) fn check_shape(
    usual: (bool, bool),
    line: usize,
    record: &LabelledText,
    file: &str,
) -> Result<()> {
    if shape(record) == usual {
        return Ok(());
    }
    let problem = format!("the record has more or fewer texts than that on line {line}");
    Err(Error::record(file, record.line, problem, "give every record the same fields"))
}

/// Refuses a single text for a head that was trained on `pairs`, and the reverse.
pub(super) fn check_pairs(pairs: Option<bool>, record: &LabelledText, file: &str) -> Result<()> {
    let (problem, remedy) = match (pairs, record.text_b.is_some()) {
        (Some(true), false) => (
            "there is no `text_b`, and the model takes pairs",
            "add that column, or choose one with --text-b-column (`Columns::text_b` in Rust)",
        ),
        (Some(false), true) => (
            "this is a pair, and the model takes single texts",
            "choose the one to read, with --text-column (`Columns::text` in Rust)",
        ),
        _ => return Ok(()),
    };
    Err(Error::record(file, record.line, problem, remedy))
}

/// The list as a multi-hot vector, if it has two items or more and each is a 1 or a 0.
pub(super) fn as_flags(list: &LabelList) -> Option<Vec<bool>> {
    let flag = |item: &String| match item.to_lowercase().trim_end_matches(".0") {
        "1" | "true" => Some(true),
        "0" | "false" => Some(false),
        _ => None,
    };
    let is_vector = list.chosen.len() > 1 && list.offered.is_empty();
    list.chosen.iter().map(flag).collect::<Option<_>>().filter(|_| is_vector)
}
