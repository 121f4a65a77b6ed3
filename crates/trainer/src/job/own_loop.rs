//! Any task, for a program that runs the training loop itself.

use std::fmt;
use std::path::Path;

use diptych_encoder::EncoderOptions;
use serde_json::Value;

use super::evaluation::Evaluation;
use super::mix::Mix;
use super::prepared_task::{AnyTask, PreparedTask};
use super::task::{Resumed, Task};
use crate::step::TrainState;
use crate::{Error, Examples, TrainableModel, Trainer, TrainingOptions};

/// A model in training on one task, one step at a time.
///
/// The loop is the caller's, so the options for the schedule, logs and checkpoints play no part, nor does a test file.
pub struct TaskTrainer {
    task: PreparedTask,
    trainer: Trainer,
    /// The head's config as the last evaluation tuned it, and the steps that had been made then.
    tuned: Option<(u64, Value)>,
}

impl TaskTrainer {
    /// Reads the task's data, and puts the `model` of any handle on the engine. A head is saved under `name`.
    pub fn load(
        model: impl AsRef<Path>,
        name: &str,
        task: &impl Task,
        engine: &EncoderOptions,
        options: &TrainingOptions,
    ) -> Result<Self, Error> {
        let is_plain = diptych_artifact::layout::is_plain_name(name);
        Error::unless(
            is_plain,
            "a task's name",
            format!("{name:?}"),
            "one that a folder can have",
        )?;
        let mut model = TrainableModel::open(model.as_ref(), engine, options)?;
        let task = task.add_to(&mut model, name, "", Mix::new(), Resumed::default())?;
        Ok(Self { task, trainer: model.into_trainer()?, tuned: None })
    }

    /// The task's training examples, to take [batches](Examples::batches) from.
    pub fn examples(&self) -> &Examples {
        &self.task.examples
    }

    /// The variables.
    pub fn trainer(&self) -> &Trainer {
        &self.trainer
    }

    /// The step and the training flag.
    pub fn trainer_mut(&mut self) -> &mut Trainer {
        &mut self.trainer
    }

    /// Scores the present weights on the task's dev data, if it has any.
    pub fn evaluate(&mut self) -> Result<Option<Evaluation>, Error> {
        let Some(evaluate) = &self.task.evaluate else { return Ok(None) };
        let evaluation = evaluate(TrainState::of(&self.trainer), &mut |_, _| {})?;
        self.tuned = Some((self.trainer.steps_done(), evaluation.head_config.clone()));
        Ok(Some(evaluation))
    }

    /// Saves the model in `dir`, which must be absent or empty. If it has been [evaluated](Self::evaluate) since the
    /// last step, it has the thresholds that were tuned then.
    pub fn save(&self, dir: impl AsRef<Path>) -> Result<(), Error> {
        let tuned = self
            .tuned
            .as_ref()
            .filter(|(step, config)| *step == self.trainer.steps_done() && !config.is_null());
        TrainState::of(&self.trainer).save_model(dir.as_ref(), |_| tuned.map(|(_, config)| config))
    }
}

impl fmt::Debug for TaskTrainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("TaskTrainer");
        fields
            .field("task", &self.task.head.name)
            .field("trainer", &self.trainer)
            .finish_non_exhaustive()
    }
}
