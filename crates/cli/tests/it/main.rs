//! Drives the real binary on tiny models.

mod background;
mod cluster;
mod conduct;
mod corpus;
mod export;
mod files;
mod interruptions;
mod job_files;
mod manual;
mod models;
mod pipelines;
mod qa;
mod released;
mod runtimes;
mod sandbox;
mod saved_models;
mod shell;
mod sizing;
mod tasks;
mod texts;
mod training;
