//! Load, run and fine-tune BERT-family text models.
//!
//! A model has two parts. The [`preprocessor`] turns strings into tensors, and the [`encoder`] turns those into
//! embeddings. Heads sit on top: [`qa`] answers questions, and [`tasks`] classify, match, tag and fill masks.
//! [`trainer`] fine-tunes them, [`custom`] takes parts of your own, and [`export`] hands a model to other programs.
//!
//! ```
//! use diptych::encoder::Encoder;
//! use diptych::preprocessor::Preprocessor;
//!
//! # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1");
//! // `model` is a folder, a .tar.gz, a URL, or a name on huggingface.co.
//! let preprocessor = Preprocessor::load(model)?;
//! let premises = preprocessor.tokenize(&["The ferry left at dawn."])?;
//! let hypotheses = preprocessor.tokenize(&["It was early."])?;
//! let inputs = preprocessor.bert_pack_inputs(&[premises, hypotheses], 32)?;
//!
//! let encoder = Encoder::load(model)?;
//! let outputs = encoder.encode(&inputs)?;
//! assert_eq!(outputs.sequence_output()?.dim(), (1, 32, encoder.hidden_size()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Loaded models are `Send + Sync`. Loading and computing block, so in an async program they belong in
//! `spawn_blocking`. Notices and warnings go through the `log` crate, and downloads draw a bar on a terminal only if
//! the level `info` is logged.
//!
//! # Errors
//!
//! Each module has an error type of its own, and `?` converts them all into [`Error`]. Every error has an
//! [`ErrorKind`], which is the same whichever module reports the failure, and gives its reason and its remedy apart.
//!
//! # Features
//!
//! The `native` engine is always there, for inference and for training. No feature links or downloads anything
//! while building.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tensorflow` | TensorFlow with XLA, on the CPU or a GPU |
//! | `pjrt` | An XLA plugin, on a GPU, a TPU or the CPU |
//! | `parquet` | Reading Parquet files |
//! | `search` | The module `search`, which indexes documents and answers questions from them. It needs a C++ compiler. |
//! | `serve` | The module `serve`, an HTTP server on axum and Tokio |

pub mod custom;
pub mod data;
pub mod encoder;
mod error;
pub mod export;
pub mod hub;
pub mod output;
pub mod pipeline;
pub mod preprocessor;
pub mod qa;
#[cfg(feature = "search")]
pub mod search;
#[cfg(feature = "serve")]
pub mod serve;
pub mod tasks;
pub mod trainer;

pub use diptych_error::ErrorKind;
pub use error::Error;
/// The version of `ndarray` whose arrays this crate takes and gives.
pub use ndarray;
