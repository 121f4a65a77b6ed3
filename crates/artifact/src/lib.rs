//! Diptych's model format: manifests, configs, digests and atomic saves.
//!
//! A *part* is a folder with a `manifest.json` that describes it and gives a digest of each of its
//! files. A *model* is a folder of parts: `preprocessor/`, `encoder/` and `heads/NAME/`.

mod adapter_config;
mod architecture;
mod atomic;
#[cfg(feature = "cache")]
pub mod cache;
mod digested_file;
mod embedding_config;
mod encoder_config;
mod error;
pub mod functions;
mod hashing;
mod head_config;
pub mod layout;
pub mod limits;
mod manifest;
mod open_file;
mod part;
mod positioned;
pub mod preprocessor;
pub mod results;
mod signature;
mod tensor_file;
mod training_data;
mod unfinished;
mod version;
mod weight_source;
mod weights;
mod weights_writer;
mod writer;

pub use adapter_config::AdapterConfig;
pub use architecture::{
    Architecture, DisentangledConfig, LocalAttention, PredictionHead, RelativeBiasConfig,
    RotaryConfig, SharedLayers, Unbiased,
};
pub use atomic::{AtomicFile, StagedDir};
pub use embedding_config::{DenseConfig, EmbeddingConfig};
pub use encoder_config::{DefaultOutput, Dropouts, EncoderConfig};
pub use error::Error;
pub use functions::{Activation, Pooling};
pub use head_config::{
    CrfConfig, MaskedLmConfig, ScoreActivation, SequenceHeadConfig, SequenceInput, SequenceOutput,
    TokenHeadConfig,
};
pub use manifest::{FileDigest, Manifest};
pub use part::Part;
pub use signature::{Axis, DataType, Signature, TensorSpec};
pub use tensor_file::{TensorFile, WeightSpec};
pub use training_data::TrainingData;
pub use unfinished::{Unfinished, discard_unfinished};
pub use version::FORMAT_VERSION;
pub use weight_source::{WeightReader, WeightSource};
pub use weights::Weights;
pub use weights_writer::{WeightsWriter, safetensors_header};
pub use writer::{ModelWriter, PartWriter, config_value};
