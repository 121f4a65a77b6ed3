//! What a job leaves when it ends.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

/// How a job ended. In JSON it has `model`, `steps`, `stopped_early`, `model_step` and, after an evaluation, `dev`.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    #[serde(serialize_with = "serialize_path")]
    pub(super) model: PathBuf,
    pub(super) steps: u64,
    pub(super) stopped_early: bool,
    pub(super) model_step: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dev: Option<Value>,
    #[serde(skip)]
    pub(super) is_chief: bool,
}

impl Outcome {
    /// The saved model's folder.
    pub fn model_dir(&self) -> &Path {
        &self.model
    }

    /// Whether this process wrote the results. A cluster's other workers write nothing, and have no dev scores.
    pub fn is_chief(&self) -> bool {
        self.is_chief
    }

    /// The updates that were made.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Whether patience ran out before the last step.
    pub fn stopped_early(&self) -> bool {
        self.stopped_early
    }

    /// The step that the saved model is from: the best on the dev data, or the last.
    pub fn model_step(&self) -> u64 {
        self.model_step
    }

    /// One of the saved model's dev scores, by its name in `metrics.json`, such as `f1`.
    /// With several tasks, it is `task/f1`.
    pub fn dev_score(&self, name: &str) -> Option<f64> {
        self.dev.as_ref()?.pointer(&format!("/{name}"))?.as_f64()
    }
}

fn serialize_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
