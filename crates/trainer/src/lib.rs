//! Fine-tuning: a reader's examples, a backbone, and each head's loss.
//!
//! A [`TrainableModel`] is a backbone with its heads. A [`step::TrainState`] has its weights on a
//! device, and makes one update at a time. A [`Trainer`] offers that to a program with a loop of
//! its own, and a [`Job`] is the usual loop: schedule, evaluation, checkpoints and logs.

mod cluster;
pub mod dev_data;
mod distillation;
mod error;
mod files;
mod inference;
mod input;
mod job;
mod logs;
mod lora;
mod model;
mod options;
mod saving;
mod schedule;
pub mod setting;
pub mod step;
mod steps;
mod teacher;
mod trainer;

pub use distillation::{Lesson, Teachers, Ticker};
pub use error::{Error, TaskError, register_error_kind};
pub use input::{Batches, ContentDigest, Examples, Reader};
pub use job::{
    Description, Embedding, Evaluation, Job, Mix, OnProgress, Outcome, Prepared, Progress, Sizing,
    Task, TaskContext, TaskTrainer,
};
pub use model::TrainableModel;
pub use options::{LoraTargets, Perturbation, TrainingOptions, training_fields};
pub use saving::NewModel;
pub use schedule::{CustomSchedule, Schedule};
pub use teacher::Teacher;
pub use trainer::Trainer;
