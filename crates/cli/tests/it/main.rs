//! Drives the real binary on tiny models.

mod conduct;
mod interruptions;
mod job_files;
mod models;
mod qa;
mod runtimes;
mod sandbox;
mod texts;
mod training;
