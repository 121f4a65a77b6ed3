//! Fine-tuning: a reader's examples, a backbone, and each head's loss.
//!
//! [`step`] makes one update. A [`Trainer`] puts that in the hands of a program with a loop of its
//! own, and a [`Job`] is the usual loop: schedule, evaluation, checkpoints and logs.

mod blueprint;
mod cluster;
mod error;
mod input;
mod job;
mod logs;
mod options;
mod saving;
mod schedule;
pub mod step;
mod trainer;

pub use error::{Error, TaskError};
pub use input::{Batches, Examples};
pub use job::{
    Evaluation, Job, Mix, OnProgress, Outcome, Prepared, Progress, Sizing, Task, TaskContext,
};
pub use options::{Perturbation, TrainingOptions};
pub use saving::NewModel;
pub use schedule::{CustomSchedule, Schedule};
pub use trainer::Trainer;

// For Diptych's own tasks.
#[doc(hidden)]
pub use {
    blueprint::Blueprint,
    input::{ContentDigest, Reader},
    job::Description,
};
