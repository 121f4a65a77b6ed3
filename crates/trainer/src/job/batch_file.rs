//! A job's batches as JSON Lines, so that another program can train on the very same ones.

use std::io::Write;
use std::path::Path;

use diptych_artifact::{AtomicFile, TensorSpec};
use serde_json::{Value, json};

use super::plan::Plan;
use crate::step::{Example, Label};
use crate::{Error, Examples};

/// Each line has the `step`, its `learning_rate`, unpadded rows of ids, and a list for each label.
pub(super) fn write(
    path: &Path,
    examples: &Examples,
    plan: &Plan,
    labels: &[TensorSpec],
) -> Result<(), Error> {
    let mut file = AtomicFile::create(path)?;
    for (update, step) in plan.updates(examples, 0)?.zip(1..) {
        for batch in update?.chunks(plan.batch_size) {
            let column =
                |cell: &dyn Fn(&Example) -> Value| Value::from_iter(batch.iter().map(cell));
            let mut line = json!({
                "step": step,
                "learning_rate": plan.learning_rate(step),
                "input_word_ids": column(&|example| json!(example.word_ids)),
                "input_type_ids": column(&|example| json!(example.type_ids)),
            });
            for (index, label) in labels.iter().enumerate() {
                line[&label.name] =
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
        Label::TokenScores(scores) => json!(scores),
    }
}
