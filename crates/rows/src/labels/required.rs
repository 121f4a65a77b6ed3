//! The label, the tags or the score of a record that must have them.

use diptych_data::{LabelledText, Place, TaggedText, excerpt, parse_number};

use crate::error::LabelError;

/// The label of a record that must have one.
pub fn required_label<'a>(record: &'a LabelledText, file: &str) -> Result<&'a str, LabelError> {
    let remedy = "give every record one, or choose its column with --label-column (`Columns::label` in Rust); \
                  a column for each label needs `train classify --multi-label`";
    record.label.as_deref().ok_or_else(|| missing(file, record.line, remedy))
}

/// The tags of a record that must have them, each with its line.
pub fn required_tags<'a>(
    record: &'a TaggedText,
    file: &str,
) -> Result<&'a [(String, usize)], LabelError> {
    let remedy = "give each word a tag, or choose their column with --label-column (`Columns::label` in Rust)";
    record.tags.as_deref().ok_or_else(|| missing(file, record.line, remedy))
}

/// The label of a record, as a score to predict.
pub fn score(record: &LabelledText, file: &str) -> Result<f32, LabelError> {
    let label = required_label(record, file)?;
    let score = parse_number(label).map(|score| score as f32).filter(|score| score.is_finite());
    score.ok_or_else(|| LabelError::InvalidRecord {
        place: Place::line(file, record.line),
        problem: format!("the label `{}` is not a number", excerpt(label)),
        remedy: "give each record a score",
    })
}

fn missing(file: &str, line: usize, remedy: &'static str) -> LabelError {
    let (place, problem) = (Place::line(file, line), "there is no `label`".into());
    LabelError::InvalidRecord { place, problem, remedy }
}
