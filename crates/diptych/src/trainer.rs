//! Fine-tuning, on the `tensorflow` or the `pjrt` engine. A [`Job`] trains one task or several, and
//! [`QaTrainer`](crate::qa::QaTrainer) serves a program with a loop of its own.

pub use diptych_trainer::step::{Example, Gradients, Label, StepReport};
pub use diptych_trainer::{
    Batches, Error, Examples, Job, Mix, Outcome, Perturbation, Progress, Schedule, Sizing, Trainer,
    TrainingOptions,
};
