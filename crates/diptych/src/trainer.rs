//! Fine-tuning, on any engine. A [`Job`] trains one task or several, a
//! [`JobFile`] reads one from a `job.toml`, and a [`TaskTrainer`] serves a program with a loop of its own.

mod job_file;
mod settings;
mod task_settings;

pub use diptych_trainer::setting::{Setting, ValueKind};
pub use diptych_trainer::step::{Example, Gradients, Label, StepReport};
pub use diptych_trainer::{
    Batches, Error, Evaluation, Examples, Job, LoraTargets, Mix, Outcome, Perturbation, Progress,
    Schedule, Sizing, TaskTrainer, Teacher, Trainer, TrainingOptions,
};
pub use job_file::JobFile;
