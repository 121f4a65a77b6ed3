//! A model for TensorFlow or for transformers, written with neither present.

pub use diptych_export::{Error, Exporter, Format};
