//! Diptych's model format: manifests, configs, digests and atomic saves.

mod encoder_config;
pub mod preprocessor;
mod weight_source;

pub use encoder_config::{Activation, DefaultOutput, EncoderConfig, Pooling};
pub use weight_source::WeightSource;

/// Why an artifact could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model needs a weight that its file lacks.
    #[error("the weight {name} is missing\nhelp: import the model again")]
    MissingWeight {
        /// The weight's name.
        name: String,
    },
}
