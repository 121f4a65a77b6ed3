//! Predicting with a token head.

mod decoding;
mod model;
mod records;

pub use decoding::Aggregation;
pub use model::{Entity, Tagger, Tagging};
