//! Fine-tuning a span head and its encoder.

mod dev;
mod findings;
mod job;
mod locate;
mod own_loop;
mod reader;
mod scorer;
mod setup;

pub use job::QaJob;
pub use own_loop::QaTrainer;
