//! A job's batches as JSON Lines, so that another program can train on the very same ones.

use std::io::Write;
use std::path::Path;

use diptych_artifact::AtomicFile;
use serde_json::{Value, json};

use super::prepared::PreparedJob;
use crate::Error;
use crate::step::{Example, Label};

/// Each line has the `step`, its `learning_rate`, unpadded rows of ids, and a list for each label.
/// It may also have the `task`, and the rows of second sequences, and a list of each example's further rows.
pub(super) fn write(path: &Path, job: &PreparedJob<'_>) -> Result<(), Error> {
    let mut file = AtomicFile::create(path)?;
    for (update, step) in job.updates(0)?.zip(1..) {
        let update = update?;
        for batch in update.batches() {
            let column =
                |cell: &dyn Fn(&Example) -> Value| Value::from_iter(batch.iter().map(cell));
            let mut line = json!({
                "step": step,
                "learning_rate": job.plan.learning_rate(step),
                "input_word_ids": column(&|example| json!(example.word_ids)),
                "input_type_ids": column(&|example| json!(example.type_ids)),
            });
            if job.is_multi_task() {
                line["task"] = json!(update.task.head.name);
            }
            if batch[0].second.is_some() {
                line["second_word_ids"] =
                    column(&|example| json!(example.second.as_ref().map(|ids| &ids.0)));
                line["second_type_ids"] =
                    column(&|example| json!(example.second.as_ref().map(|ids| &ids.1)));
            }
            if !batch[0].further.is_empty() {
                line["further_word_ids"] =
                    column(&|example| example.further.iter().map(|ids| json!(ids.0)).collect());
            }
            for (index, label) in update.task.head.labels.iter().enumerate() {
                line[label.name] =
                    column(&|example| example.labels.get(index).map_or(Value::Null, label_json));
            }
            writeln!(file, "{line}").map_err(Error::io("write", path))?;
        }
    }
    Ok(file.commit()?)
}

fn label_json(label: &Label) -> Value {
    match label {
        Label::Index(index) => json!(index),
        Label::Score(score) => json!(score),
        Label::TokenIndices(indices) => json!(indices),
        Label::TokenScores(scores) | Label::Scores(scores) => json!(scores),
    }
}
