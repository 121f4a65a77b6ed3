//! Runs Diptych's tensor programs on XLA's PJRT plugins, for the CPU, CUDA and TPU.
//!
//! A program is printed as StableHLO text and compiled by the plugin, which is opened at run time.

#[allow(unsafe_code)]
mod client;
mod executor;
mod ffi;
mod platform;
#[allow(unsafe_code)]
mod plugin;
mod stablehlo;

use diptych_graph::EngineError;

pub use executor::{PjrtExecutor, PjrtOptions};
pub use platform::Platform;

fn failure(action: impl Into<String>, cause: impl ToString) -> EngineError {
    EngineError::new("pjrt", action, cause)
}
