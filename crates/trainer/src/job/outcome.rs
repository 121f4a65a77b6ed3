//! What a job leaves when it ends.

use std::path::{Path, PathBuf};

use diptych_graph::CompiledModel;
use serde::Serialize;
use serde_json::Value;

use super::folder::{self, Folder};
use super::progress::{Meter, Progress};
use crate::{Error, Trainer, TrainingOptions};

/// How a job ended in this process.
pub enum Ending {
    /// It is the chief, or the only worker.
    Led(Box<Finished>),
    /// It is another of a cluster's workers.
    Followed(Outcome),
}

/// A job that has saved its model, and still holds its folder and its device.
pub struct Finished {
    /// What to tell the caller.
    pub outcome: Outcome,
    /// The model after the last step.
    pub trainer: Trainer,
    /// The config of the saved head.
    pub head_config: Value,
    pub(super) total_steps: u64,
    pub(super) options: TrainingOptions,
    pub(super) folder: Folder,
}

impl Finished {
    /// Where the predictions for a test file go.
    pub fn test_dir(&self) -> PathBuf {
        self.folder.path(folder::TEST)
    }

    /// The saved model, on the training device.
    pub fn saved_model(&self) -> Result<CompiledModel, Error> {
        if self.outcome.model_step == self.outcome.steps {
            return Ok(self.trainer.learner.model());
        }
        self.trainer.load_saved_model(&self.outcome.model)
    }

    /// A function that fails once the stop flag is set.
    pub fn stop_check(&self) -> impl Fn() -> Result<(), Error> + Send + Sync + use<> {
        let (options, step, total_steps) =
            (self.options.clone(), self.outcome.steps, self.total_steps);
        move || {
            if options.is_stopped() { Err(Error::Stopped { step, total_steps }) } else { Ok(()) }
        }
    }

    /// The progress of predicting a test file.
    pub fn progress(&self, done: usize, total: usize) -> Progress {
        Progress {
            predicting: Some((done, total)),
            ..Meter::new(self.total_steps).progress(self.outcome.steps)
        }
    }
}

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
    pub fn dev_score(&self, name: &str) -> Option<f64> {
        self.dev.as_ref()?.get(name)?.as_f64()
    }
}

fn serialize_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
