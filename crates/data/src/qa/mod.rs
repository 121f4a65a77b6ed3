//! Question-answering data: examples, and the predictions that are scored against them.

mod answers;
mod example;
mod predictions;
mod reader;
mod stream;

pub use example::{GoldAnswer, QaDataset, QaExample, QaLayout, QaRecords};
pub use predictions::{NullOdds, PredictedTexts};
pub use stream::QaExamples;

use std::collections::HashSet;

use crate::error::{Place, Problem, Result};
use crate::skipped::Skipped;

fn check_filled(file: &str, examples: &[QaExample]) -> Result<()> {
    if examples.is_empty() {
        return Err(Place::file(file).error(Problem::Empty { wanted: "questions" }));
    }
    Ok(())
}

/// The indices of the `ids` that occurred before. Results that go by id would merge their questions.
fn find_repeats<'a>(ids: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let mut seen = HashSet::new();
    ids.enumerate().filter(|&(_, id)| !seen.insert(id)).map(|(index, _)| index).collect()
}

/// Refuses `examples` whose ids repeat, or skips all but the first with each id. They are on `lines`, if
/// they came from a file.
fn make_unique(
    file: &str,
    examples: &mut Vec<QaExample>,
    lines: &[usize],
    skipped: &Skipped,
) -> Result<()> {
    let repeats = find_repeats(examples.iter().map(QaExample::id));
    for &index in &repeats {
        let problem =
            Problem::RepeatedId { id: examples[index].id().to_owned(), repeats: repeats.len() };
        let error = match lines.get(index) {
            Some(&line) => Place::line(file, line).error(problem).in_record(),
            None => Place::file(file).error(problem),
        };
        skipped.sift::<()>(Err(error))?;
    }
    let mut is_kept = (0..).map(|index| repeats.binary_search(&index).is_err());
    examples.retain(|_| is_kept.next() == Some(true));
    Ok(())
}
