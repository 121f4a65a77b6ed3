//! Question-answering data: examples, and the predictions that are scored against them.

mod answers;
mod example;
mod predictions;
mod reader;

pub use example::{GoldAnswer, QaDataset, QaExample, QaLayout, QaRecords};
pub use predictions::{NullOdds, PredictedTexts};

use std::collections::HashSet;

use crate::error::{Place, Problem, Result};

fn check_filled(file: &str, examples: &[QaExample]) -> Result<()> {
    if examples.is_empty() {
        return Err(Place::file(file).error(Problem::Empty { wanted: "questions" }));
    }
    Ok(())
}

/// Refuses ids that occur twice, since results keyed by id would merge their questions.
fn check_unique<'a>(file: &str, ids: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    let mut repeated = ids.filter(|id| !seen.insert(*id));
    let Some(id) = repeated.next() else { return Ok(()) };
    let problem = Problem::RepeatedId { id: id.to_owned(), repeats: 1 + repeated.count() };
    Err(Place::file(file).error(problem))
}
