//! Fine-tuning: a reader's examples, the encoder as backbone, and a head's loss.
//!
//! [`step`] makes one update. A [`Trainer`] puts that in the hands of a program with a loop of its
//! own, and [`job`] is the usual loop: schedule, evaluation, checkpoints and logs.

mod blueprint;
mod cluster;
mod error;
mod input;
#[doc(hidden)]
pub mod job;
mod logs;
mod options;
mod schedule;
pub mod step;
mod trainer;

pub use error::Error;
pub use input::{Batches, Examples};
pub use job::{Outcome, Progress, Sizing};
pub use options::{Perturbation, TrainingOptions};
pub use schedule::Schedule;
pub use trainer::Trainer;

// What a task brings.
#[doc(hidden)]
pub use {
    blueprint::{Backbone, Blueprint, HeadDescription},
    input::{ContentDigest, Reader},
};
