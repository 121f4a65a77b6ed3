//! Fine-tuning, on any engine. A [`Job`] trains one task or several, a
//! [`JobFile`] reads one from a `job.toml`, and [`QaTrainer`](crate::qa::QaTrainer) serves a program
//! with a loop of its own.

mod job_file;
mod settings;

pub use diptych_trainer::setting::{Setting, ValueKind};
pub use diptych_trainer::step::{Example, Gradients, Label, StepReport};
pub use diptych_trainer::{
    Batches, Error, Examples, Job, Mix, Outcome, Perturbation, Progress, Schedule, Sizing, Trainer,
    TrainingOptions,
};
pub use job_file::JobFile;
