//! Chooses what a sequence head gives for a training file: which classes or labels, a score, or a relevance.

use diptych_artifact::SequenceOutput;
use diptych_data::parse_number;
use diptych_rows::{LabelCounts, Labels, are_alike};
use serde::Serialize;

use super::data::Texts;
use super::multi_label;
use super::prediction::Meaning;
use crate::class_loss::LossChoices;
use crate::error::{Error, Result};

const DEFAULT_MARGIN: f64 = 0.5;

/// What the user chose, under the names of a job file.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Choices {
    pub labels: Option<Vec<String>>,
    pub positive_label: Option<String>,
    pub regression: Option<bool>,
    pub margin: Option<f64>,
    pub multi_label: Option<bool>,
    #[serde(flatten)]
    pub loss: LossChoices,
}

/// What decides a head's output, besides the training file.
pub(super) struct OutputChoice<'a> {
    pub choices: &'a Choices,
    pub is_match: bool,
    pub is_multi_label: bool,
    /// What the teacher's head gives, or else the starting model's.
    pub trained: Option<&'a SequenceOutput>,
    /// Whether classes stay as they are spelled. They do not in a job that began when `0101` was `101`.
    pub as_spelled: bool,
}

impl OutputChoice<'_> {
    /// What the head should give for this file, and whether the trained head can go on to that.
    pub fn for_file(&self, train: &mut Texts) -> Result<(SequenceOutput, bool)> {
        let Self { choices, is_match, trained, .. } = *self;
        if self.is_multi_label {
            return self.for_label_lists(train);
        }
        let trained = trained.filter(|output| !matches!(output, SequenceOutput::MultiLabel { .. }));
        let has_one_logit =
            matches!(trained, Some(SequenceOutput::Score | SequenceOutput::Relevance { .. }));
        let names_labels = choices.labels.is_some() || choices.positive_label.is_some();
        if is_match && train.has_negatives() {
            let has_label_option = names_labels || choices.regression.is_some();
            Error::if_set(has_label_option, "a label option", "the file has `text_b_neg`")?;
            let margin = choices.margin.unwrap_or(DEFAULT_MARGIN);
            let allowed = "above 0 and below 1, as probabilities are";
            Error::unless(margin > 0.0 && margin < 1.0, "margin", margin, allowed)?;
            let labels = ["0", "1"].map(String::from);
            return Ok((SequenceOutput::Relevance { labels, margin: Some(margin) }, has_one_logit));
        }
        Error::if_set(choices.margin.is_some(), "margin", "the file has no `text_b_neg`")?;

        let spellings = train.spellings()?;
        let is_regression = match choices.regression {
            Some(chosen) => chosen,
            None => !names_labels && are_scores(&spellings, &train.name)?,
        };
        if is_regression {
            Error::if_set(names_labels, "a label's name", "labels are scores")?;
            log::info!("{}: the labels are scores, so this is a regression", train.name);
            return Ok((SequenceOutput::Score, matches!(trained, Some(SequenceOutput::Score))));
        }

        let known = trained.map(Meaning::of);
        let labels = self.labels(train, &spellings, known.as_ref().map(|known| &known.labels))?;
        if labels.names.len() < 2 {
            let problem = format!("every record has the label {:?}", labels.names[0]);
            return Err(Error::file(&train.name, problem, "give records of at least two labels"));
        }
        let same = known.filter(|known| are_alike(&known.labels.names, &labels.names));
        // Where a file's metadata names its numbers, a number still says which class is meant.
        let numbered = |number: usize| labels.find(train.own_labels()?.names.get(number)?);
        let positive = match &choices.positive_label {
            Some(name) => {
                let index = labels
                    .find(name)
                    .or_else(|| numbered(name.parse().ok()?))
                    .filter(|_| labels.names.len() == 2);
                Error::unless(
                    index.is_some(),
                    "positive_label",
                    name,
                    "one of exactly two labels",
                )?;
                index
            }
            None => {
                same.as_ref().and_then(|known| known.positive).or(labels.positive()).or_else(|| {
                    numbered(1).filter(|_| labels.names.len() == 2 && choices.labels.is_none())
                })
            }
        };
        Ok(match positive {
            // A cross-encoder goes on with its one logit.
            Some(yes) if is_match && has_one_logit => (
                SequenceOutput::Relevance {
                    labels: [1 - yes, yes].map(|index| labels.names[index].clone()),
                    margin: None,
                },
                true,
            ),
            _ => (
                SequenceOutput::Classes { labels: labels.names, positive },
                same.is_some() && !has_one_logit,
            ),
        })
    }

    fn for_label_lists(&self, train: &mut Texts) -> Result<(SequenceOutput, bool)> {
        let Self { choices, trained, .. } = *self;
        let reason = "a text may have any number of labels";
        Error::if_set(choices.positive_label.is_some(), "positive_label", reason)?;
        Error::if_set(choices.regression == Some(true), "regression", reason)?;
        train.spellings()?;
        let known =
            trained.map(Meaning::of).filter(|it| it.thresholds.is_some()).map(|it| it.labels);
        let labels = match &choices.labels {
            Some(names) => Labels::chosen(names)?,
            None => multi_label::labels_of(train, known.as_ref())
                .inspect(|_| multi_label::warn_of_doubts(train))?,
        };
        let keeps = known.is_some_and(|known| are_alike(&known.names, &labels.names));
        Ok((SequenceOutput::MultiLabel { labels: labels.names, thresholds: Vec::new() }, keeps))
    }

    /// The classes for a file with these `spellings`, where the trained head has the `known` ones.
    fn labels(
        &self,
        train: &Texts,
        spellings: &[String],
        known: Option<&Labels>,
    ) -> Result<Labels> {
        if let Some(names) = &self.choices.labels {
            return Ok(Labels::chosen(names)?);
        }
        let spellings = || spellings.iter().map(String::as_str);
        let found = match self.as_spelled {
            true => Labels::found(spellings()),
            false => Labels::found_by_value(spellings()),
        };
        let named = train.own_labels();
        if named.is_none() {
            let lines = train.records.iter().map(|record| record.line);
            let doubts = LabelCounts::new(spellings().zip(lines)).doubts_of_classes(&train.name);
            doubts.iter().for_each(|doubt| log::warn!("{doubt}"));
        }
        let suits =
            |known: &&Labels| [&found].into_iter().chain(&named).any(|own| known.covers(own));
        Ok(known.filter(suits).cloned().or(named).unwrap_or(found))
    }
}

/// Whether any label has a fraction. Most must be numbers, so that a stray `n/a` is named, and is not made a class.
fn are_scores(spellings: &[String], file: &str) -> Result<bool> {
    let numbers = Vec::from_iter(
        spellings.iter().filter_map(|spelling| Some((spelling, parse_number(spelling)?))),
    );
    let fractions = Vec::from_iter(numbers.iter().filter(|(_, number)| number.fract() != 0.0));
    let Some((first, _)) = fractions.first().filter(|_| 2 * numbers.len() > spellings.len()) else {
        return Ok(false);
    };
    if 3 * fractions.len() < numbers.len()
        && fractions.iter().all(|(spelling, _)| spelling.contains(','))
    {
        let problem =
            format!("among whole numbers, the label `{first}` may be a score or two classes");
        let remedy = "add --regression (`regression` in Rust) for scores, or --multi-label for several classes";
        return Err(Error::file(file, problem, remedy));
    }
    Ok(true)
}
