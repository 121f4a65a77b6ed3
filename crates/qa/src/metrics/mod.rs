//! The official SQuAD, CMRC 2018 and DuReader metrics, with their quirks.
//!
//! ```
//! use diptych_data::{GoldAnswer, PredictedTexts, QaDataset, QaExample};
//! use diptych_qa::metrics::Evaluation;
//!
//! let example = QaExample::new("q1", "Where?", "In New York City.")
//!     .with_answers([GoldAnswer::new("New York City", None)]);
//! let dataset = QaDataset::new("dev", vec![example])?;
//! let mut predicted = PredictedTexts::default();
//! predicted.insert("q1", Some("new york"));
//! let report = Evaluation::new(&dataset, &predicted).run()?;
//! assert_eq!((report.exact_match(), report.f1().round()), (0.0, 80.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod chinese;
mod evaluation;
mod report;
mod squad;
mod threshold;
mod words;

use std::fmt;
use std::str::FromStr;

use diptych_data::{QaDataset, QaLayout};

#[doc(hidden)]
pub use chinese::cmrc_units;
pub use evaluation::Evaluation;
pub use report::{BestThreshold, Report, Scores};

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
            Self::DuReader => "no answer",
        }
    }

    pub(crate) fn check_can_score(self, dataset: &QaDataset) -> Result<(), Error> {
        if self == Self::Cmrc && dataset.has_unanswerable() {
            return Err(Error::CannotScoreUnanswerable { file: dataset.name().to_owned() });
        }
        Ok(())
    }

    fn name(self) -> &'static str {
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

/// One question's exact match and F1, from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Score {
    exact: f64,
    f1: f64,
}

impl Score {
    fn all_or_nothing(right: bool) -> Self {
        Self { exact: right.into(), f1: right.into() }
    }

    /// Of `predicted` and `gold` units, `overlap` agree.
    fn from_overlap(exact: bool, overlap: usize, predicted: usize, gold: usize) -> Self {
        let (precision, recall) = (overlap as f64 / predicted as f64, overlap as f64 / gold as f64);
        let f1 = if overlap == 0 { 0.0 } else { 2.0 * precision * recall / (precision + recall) };
        Self { exact: exact.into(), f1 }
    }

    /// The best of each measure, which may come from different gold answers.
    fn best(scores: impl Iterator<Item = Self>) -> Self {
        scores
            .fold(Self::default(), |a, b| Self { exact: a.exact.max(b.exact), f1: a.f1.max(b.f1) })
    }
}

/// White space as the official scripts' Python sees it, which includes four separators.
fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\u{1C}'..='\u{1F}').contains(&character)
}
