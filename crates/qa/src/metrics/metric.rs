//! The choice of a metric.

use std::fmt;
use std::str::FromStr;

use diptych_data::{QaDataset, QaExample, QaLayout};
use diptych_segmentation::is_ideograph;

use super::chinese;
use crate::error::Error;

/// A way to score answers. It parses from, and displays as, `squad`, `cmrc` or `dureader`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// SQuAD 1.1, or 2.0 for data of that version or with unanswerable questions.
    Squad,
    /// CMRC 2018.
    Cmrc,
    /// DuReader robust and checklist.
    DuReader,
}

impl Metric {
    /// The metric that suits a data set's layout and language.
    pub fn for_dataset(dataset: &QaDataset) -> Self {
        Traits::of(dataset).metric()
    }

    /// How this metric wants "no answer" spelled.
    pub fn no_answer_text(self) -> &'static str {
        match self {
            Self::Squad | Self::Cmrc => "",
            Self::DuReader => chinese::DUREADER_NO_ANSWER,
        }
    }

    pub(crate) fn check_can_score(self, dataset: &QaDataset) -> Result<(), Error> {
        Traits::of(dataset).check_can_score(self, dataset.name())
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Squad => "squad",
            Self::Cmrc => "cmrc",
            Self::DuReader => "dureader",
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Squad, Self::Cmrc, Self::DuReader]
            .into_iter()
            .find(|metric| metric.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::UnknownMetric { name: name.to_owned() })
    }
}

/// What a file's metric depends on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traits {
    layout: Option<QaLayout>,
    questions: usize,
    /// The questions that have an ideograph. Answers would not tell the language: many are numbers or names.
    chinese: usize,
    pub has_unanswerable: bool,
}

impl Traits {
    pub fn of(dataset: &QaDataset) -> Self {
        let mut traits = Self::default();
        dataset.examples().iter().for_each(|example| traits.push(example, dataset.layout()));
        traits
    }

    /// Takes the next question, and the file's `layout` as far as it is known.
    pub fn push(&mut self, example: &QaExample, layout: QaLayout) {
        self.layout = Some(layout);
        self.questions += 1;
        self.chinese += usize::from(example.question().chars().any(is_ideograph));
        self.has_unanswerable |= example.is_unanswerable();
    }

    pub fn metric(self) -> Metric {
        match self.layout {
            Some(QaLayout::DuReaderChecklist) => Metric::DuReader,
            Some(QaLayout::Cmrc) if !self.has_unanswerable => Metric::Cmrc,
            _ if 2 * self.chinese <= self.questions => Metric::Squad,
            Some(QaLayout::OneArticle) => Metric::DuReader,
            // Of the two Chinese metrics, only DuReader's can score "no answer".
            _ if self.has_unanswerable => Metric::DuReader,
            _ => Metric::Cmrc,
        }
    }

    /// Whether SQuAD's metric is that of version 2.0.
    pub fn is_version_2(self) -> bool {
        self.layout == Some(QaLayout::Squad2) || self.has_unanswerable
    }

    pub fn check_can_score(self, metric: Metric, file: &str) -> Result<(), Error> {
        if metric == Metric::Cmrc && self.has_unanswerable {
            return Err(Error::CannotScoreUnanswerable { file: file.to_owned() });
        }
        Ok(())
    }
}
