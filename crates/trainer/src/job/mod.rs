//! A whole job, for any tasks: the loop, evaluation, checkpoints, logs and the output folder.

mod batch_file;
mod crew;
mod description;
mod execution;
mod folder;
mod mix;
mod outcome;
mod plan;
mod progress;
mod roster;
mod run;
mod sizing;
mod state;
mod task;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use diptych_encoder::EncoderOptions;
use serde::Serialize;

pub use description::Description;
pub(crate) use folder::is_leftover;
pub use mix::Mix;
pub use outcome::Outcome;
pub use progress::Progress;
pub use sizing::Sizing;
pub use task::{Evaluation, OnProgress, Prepared, Task, TaskContext};

use crate::{Blueprint, Error, TrainingOptions};
use execution::Execution;
use folder::Folder;
use roster::{Member, Roster};
use task::AnyTask;

/// Fine-tunes a model on one task or several, and saves it with its checkpoints and logs.
///
/// The tasks share the encoder. Each has a head, which is saved under the task's name.
#[derive(Clone)]
#[must_use]
pub struct Job {
    model: PathBuf,
    out: PathBuf,
    engine: EncoderOptions,
    options: TrainingOptions,
    tasks: Vec<(String, Arc<dyn AnyTask>, Mix)>,
}

impl Job {
    /// A job that starts from the `model` of any handle, and writes to the folder `out`.
    pub fn new(model: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        let (engine, options, tasks) = Default::default();
        Self { model: model.into(), out: out.into(), engine, options, tasks }
    }

    /// Adds a task. Its `name` is of letters, digits, `_` and `-`.
    pub fn task(self, name: impl Into<String>, task: impl Task) -> Self {
        self.mixed_task(name, task, Mix::new())
    }

    /// Adds a task with its own share of the steps.
    pub fn mixed_task(mut self, name: impl Into<String>, task: impl Task, mix: Mix) -> Self {
        self.tasks.push((name.into(), Arc::new(task), mix));
        self
    }

    /// The engine, device and precision, and where models come from.
    pub fn encoder(self, engine: EncoderOptions) -> Self {
        Self { engine, ..self }
    }

    /// How to train.
    pub fn training(self, options: TrainingOptions) -> Self {
        Self { options, ..self }
    }

    /// Runs the job to its end.
    pub fn run(&self) -> Result<Outcome, Error> {
        self.run_with_progress(|_| {})
    }

    /// Runs the job, and tells `on_progress` how far it has come.
    pub fn run_with_progress(
        &self,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<Outcome, Error> {
        let Self { out, options, .. } = self;
        options.check()?;
        let is_chief = options.is_chief()?;
        if is_chief {
            Folder::check(out, options)?;
        }
        let (blueprint, roster) = self.prepare()?;
        options.check_job(roster.chooses_best())?;
        let mut description = Description::of_job(&self.engine, options)?;
        description.add_input("model", &self.model, Some(blueprint.digest()));
        roster.describe(&mut description);

        let execution = Execution { out, options, description: &description, roster: &roster };
        if is_chief {
            execution.lead(blueprint, &mut on_progress)
        } else {
            execution.follow(blueprint, &mut on_progress)
        }
    }

    /// Compiles the job's largest step for a card (`h100`) or a TPU slice (`v5e:2x2`) that need not be
    /// at hand, and says whether it fits. Nothing is trained, and the output folder is not touched.
    pub fn compile_only(&self, target: &str) -> Result<Sizing, Error> {
        let (blueprint, roster) = self.prepare()?;
        Sizing::of(blueprint, &roster, &self.options, target)
    }

    fn prepare(&self) -> Result<(Blueprint, Roster), Error> {
        Mix::check_all(&Vec::from_iter(self.tasks.iter().map(|&(_, _, mix)| mix)))?;
        for (index, (name, ..)) in self.tasks.iter().enumerate() {
            let is_plain = !name.is_empty()
                && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
            // Some file systems ignore case.
            let is_new = self.tasks[..index]
                .iter()
                .all(|(other, ..)| other.to_lowercase() != name.to_lowercase());
            let allowed = "letters, digits, `_` and `-`, and to no other task's";
            Error::unless(is_plain && is_new, "a task's name", format!("{name:?}"), allowed)?;
        }
        let mut blueprint = Blueprint::open(&self.model, &self.engine, &self.options)?;
        let mut members = Vec::new();
        for (name, task, mix) in &self.tasks {
            let scope = if self.tasks.len() > 1 { format!("{name}:") } else { String::new() };
            let work;
            (blueprint, work) = task.join(blueprint, name, &scope, &self.options)?;
            members.push(Member { name: name.clone(), mix: *mix, work });
        }
        Ok((blueprint, Roster(members)))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tasks = Vec::from_iter(self.tasks.iter().map(|(name, ..)| name));
        let mut fields = f.debug_struct("Job");
        fields
            .field("model", &self.model)
            .field("out", &self.out)
            .field("tasks", &tasks)
            .finish_non_exhaustive()
    }
}

fn pretty_json(value: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string_pretty(value).expect("these are plain data") + "\n").into_bytes()
}
