//! Drives the real binary on tiny models.

mod conduct;
mod models;
mod qa;
mod runtimes;
mod sandbox;
mod texts;
