//! Files of any size as a stream of such inputs, with their labels.

pub use diptych_pipeline::{Batch, Batches, Error, Feature, Pipeline};
