//! Labels as numbers.

use diptych_data::{excerpt, parse_number};
use diptych_tasks::Labels;

use crate::error::{Error, Result};

/// The names of the classes, if they have any.
///
/// Names are never gathered from the file: a dev file that lacked one would number the rest differently.
pub(crate) struct Classes(Option<Labels>);

impl Classes {
    pub fn new(names: Option<&[String]>) -> Result<Self> {
        Ok(Self(names.map(Labels::chosen).transpose()?))
    }

    pub fn id(&self, label: &str, file: &str, line: usize) -> Result<i32> {
        if let Some(labels) = &self.0 {
            return labels.index(label, file, line).map(|index| index as i32).map_err(|_| {
                let (label, known) = (excerpt(label), excerpt(&labels.names.join(", ")));
                let problem = format!("the label `{label}` is not one of {known}");
                Error::record(file, line, problem, "correct it, or add it to --labels")
            });
        }
        let id = parse_number(label)
            .filter(|&number| number >= 0.0 && f64::from(number as i32) == number);
        id.map(|id| id as i32).ok_or_else(|| {
            let problem =
                format!("the label `{}` is not a class number: 0, 1, 2 and so on", excerpt(label));
            Error::record(
                file,
                line,
                problem,
                "list the labels in order with --labels; for scores, use --task regress",
            )
        })
    }
}

pub(crate) fn score(label: &str, file: &str, line: usize) -> Result<f32> {
    parse_number(label).map(|score| score as f32).filter(|score| score.is_finite()).ok_or_else(
        || {
            let problem = format!("the label `{}` is not a number", excerpt(label));
            Error::record(file, line, problem, "give each record a score")
        },
    )
}
