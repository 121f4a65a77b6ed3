//! The server on a loopback port, beside the library's own results.

mod access;
mod collection;
mod concurrency;
mod connections;
mod embeddings;
mod gate;
mod models;
mod ranking;
mod refusals;
mod searching;
mod support;
mod tasks;
mod tasks_recorded;
mod tf_serving;
mod updates;
