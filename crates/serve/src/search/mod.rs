//! Serving an index: its options and models, its updates, and the routes that search it and answer from it.

mod models;
mod options;
mod retriever;
mod routes;
mod schemas;
mod stages;

pub use options::ServedIndex;
