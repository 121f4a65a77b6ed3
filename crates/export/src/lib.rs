//! A model for TensorFlow or for transformers, written with neither present.
//!
//! ```
//! use diptych_export::{Exporter, Format};
//!
//! # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1");
//! # let scratch = tempfile::tempdir()?;
//! # let out = scratch.path().join("out");
//! Exporter::new(Format::SavedModel).export(model, &out)?;
//! assert!(out.join("encoder/saved_model.pb").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod characters;
mod error;
mod exporter;
mod head;
mod hugging_face;
mod model;
mod saved_model;

pub use error::Error;
pub use exporter::{Exporter, Format};
