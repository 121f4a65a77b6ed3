//! The choice of a metric.

use std::fmt;
use std::str::FromStr;

use diptych_data::{QaDataset, QaLayout};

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
        match dataset.layout() {
            QaLayout::DuReaderChecklist => Self::DuReader,
            QaLayout::Cmrc if !dataset.has_unanswerable() => Self::Cmrc,
            _ if !is_chinese(dataset) => Self::Squad,
            QaLayout::OneArticle => Self::DuReader,
            // Of the two Chinese metrics, only DuReader's can score "no answer".
            _ if dataset.has_unanswerable() => Self::DuReader,
            _ => Self::Cmrc,
        }
    }

    /// How this metric wants "no answer" spelled.
    pub fn no_answer_text(self) -> &'static str {
        match self {
            Self::Squad | Self::Cmrc => "",
            Self::DuReader => chinese::DUREADER_NO_ANSWER,
        }
    }

    pub(crate) fn check_can_score(self, dataset: &QaDataset) -> Result<(), Error> {
        if self == Self::Cmrc && dataset.has_unanswerable() {
            return Err(Error::CannotScoreUnanswerable { file: dataset.name().to_owned() });
        }
        Ok(())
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

/// Whether most questions have an ideograph. Answers would not tell: many are numbers or names.
fn is_chinese(dataset: &QaDataset) -> bool {
    let examples = dataset.examples();
    let chinese = examples.iter().filter(|e| e.question().chars().any(chinese::is_ideograph));
    2 * chinese.count() > examples.len()
}
