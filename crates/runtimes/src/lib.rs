//! Finds and installs the libraries that the compiled engines open.
//!
//! A runtime is looked for in `$TENSORFLOW_DIR` (TensorFlow only), then in Diptych's cache, then
//! among the packages of the active Python. Nothing here opens a library.

mod discover;
mod error;
mod lookup;
mod pip;
mod runtime;
mod store;
#[cfg(test)]
mod tests;
mod wheel;

pub use error::RuntimeError;
pub use lookup::{Origin, Status};
pub use runtime::Runtime;
