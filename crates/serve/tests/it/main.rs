//! The server on a loopback port, beside the library's own results.

mod access;
mod concurrency;
mod connections;
mod embeddings;
mod gate;
mod models;
mod ranking;
mod refusals;
mod support;
mod tf_serving;
