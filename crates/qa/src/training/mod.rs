//! Fine-tuning a span head and its encoder.

mod answer_lengths;
mod dev;
mod dev_share;
mod findings;
mod job;
mod loss;
mod own_loop;
mod reader;
mod setup;
mod task;
mod teaching;

pub use job::QaJob;
pub use own_loop::QaTrainer;
pub use task::QaTask;
