//! Other people's files as plain data. Nothing here runs code from a file, or needs TensorFlow or Python.

pub mod checkpoint;
pub mod checksum;
mod element;
mod input;
mod outline;
pub mod pickle;
pub mod saved_model;
pub mod sentencepiece;
pub mod tfrecord;

pub use element::{ElementType, transpose};
pub use input::{ReadError, read_limited};
pub use outline::Outline;
