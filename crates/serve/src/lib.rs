//! An HTTP server for Diptych's models, in the wire formats that existing clients speak.
//!
//! [`ServeOptions`] loads the models into a [`Server`]. That can listen by itself, or give its [router](Server::router)
//! to an axum application.

#![cfg_attr(not(feature = "search"), allow(dead_code, reason = "only an index uses some items"))]

mod access;
mod body;
mod call;
mod catalog;
mod cores;
mod embeddings;
mod error;
mod exchange;
mod limits;
mod listener;
mod metrics;
mod model;
mod openapi;
mod options;
mod queue;
mod readout;
mod refusal;
mod route;
mod router;
mod routes;
mod schedule;
#[cfg(feature = "search")]
mod search;
mod served_model;
mod server;
mod work;

/// The version of `axum` whose router a [`Server`] gives.
pub use axum;
pub use error::Error;
pub use metrics::REQUEST_LOG_TARGET;
pub use options::ServeOptions;
#[cfg(feature = "search")]
pub use search::ServedIndex;
pub use served_model::ServedModel;
pub use server::Server;
