//! An HTTP server for models, which listens by itself or gives its router to an axum application.

#[cfg(feature = "search")]
pub use diptych_serve::ServedIndex;
pub use diptych_serve::{Error, REQUEST_LOG_TARGET, ServeOptions, ServedModel, Server, axum};
