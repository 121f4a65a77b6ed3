//! BERT-family encoders on a choice of engines.
//!
//! An [`Embedder`] goes from strings to embeddings in one call. An [`Encoder`] takes a
//! preprocessor's tensors and gives every output. [`EncoderOptions`] chooses where they compute.
//!
//! ```
//! # use diptych_encoder::Encoder;
//! # use diptych_preprocessor::Preprocessor;
//! # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1");
//! let inputs = Preprocessor::load(model)?.preprocess(&["Snow fell.", "The ferry left."])?;
//! let encoder = Encoder::load(model)?;
//! let outputs = encoder.encode(&inputs)?;
//! assert_eq!(outputs.default_output()?.dim(), (2, encoder.hidden_size()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod any_backbone;
mod assembly;
mod backbone;
mod backend;
mod choices;
mod embedder;
mod encoder;
mod engines;
mod error;
mod features;
#[cfg(feature = "pjrt")]
mod gpus;
mod head;
mod headed;
mod model;
#[doc(hidden)]
pub mod network;
mod opening;
mod options;
mod outputs;
mod parse;
mod precision;
#[cfg(feature = "tensorflow")]
mod saved_model;
#[cfg(feature = "tensorflow")]
mod saved_model_options;
mod shared;
#[doc(hidden)]
pub mod tokens;
mod view;

pub use backbone::{Backbone, BackboneSpec};
pub use choices::{AttentionKernel, Device, Engine, Feature, Output, Precision};
pub use diptych_ops::Variable;
pub use embedder::Embedder;
pub use encoder::Encoder;
pub use engines::native_kernels;
#[cfg(feature = "hub")]
pub use engines::{devices_of, runtime_for_host};
pub use error::Error;
pub use features::Features;
pub use head::Head;
pub use headed::HeadedModel;
pub use options::EncoderOptions;
pub use outputs::EncoderOutputs;
#[doc(hidden)]
pub use {
    any_backbone::AnyBackbone,
    embedder::{HeadOrEmbedder, prompt_row_length, skipped_tokens},
    head::declare_head,
    opening::OpenedModel,
    shared::{HeadLoader, SharedParts},
    view::ModelView,
};
#[cfg(feature = "tensorflow")]
pub use {saved_model::SavedModel, saved_model_options::SavedModelOptions};
