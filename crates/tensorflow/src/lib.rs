//! Runs Diptych's tensor programs on TensorFlow.
//!
//! A program becomes a function of stock TensorFlow operations, which XLA compiles. The library is
//! opened at run time, so building this crate downloads and links nothing.

mod builder;
mod call;
mod config;
mod executor;
mod function;
#[allow(unsafe_code)]
mod library;
mod options;
mod run;
mod saved_model;
mod tensor;
mod translate;
mod workers;

use diptych_graph::{Cause, EngineError};

pub use executor::{TensorFlowExecutor, list_devices};
pub use options::TensorFlowOptions;
pub use saved_model::{SavedModelSession, Value};

/// Reports that `action` failed.
fn failure(action: impl Into<String>, cause: impl Into<Cause>) -> EngineError {
    EngineError::new("tensorflow", action, cause)
}
