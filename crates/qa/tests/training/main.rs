//! Fine-tuning through the public API, on the tiny saved model.

mod abstaining;
mod data;
mod heads;
mod jobs;
mod long_windows;
mod own_loop;
mod public_data;
mod support;
