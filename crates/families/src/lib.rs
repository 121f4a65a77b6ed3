//! The encoder families: their networks, and their names and settings in other programs.
//!
//! A [`Network`] declares its weights in a `Schema`, and that is the only list of them. A [`Family`] says how
//! transformers spells those weights and the network's settings. Import and export both read the same [`Family`].

mod attention;
mod block;
mod config_keys;
mod declare;
mod embedding;
mod families;
mod family;
pub mod heads;
mod left_out;
pub mod model_garden;
mod names;
mod network;
pub mod pooling_modes;
mod rope_keys;
mod tokenizer;
pub mod torch_modules;

pub use config_keys::ConfigError;
pub use embedding::DenseModule;
pub use families::{ALBERT, BERT, FAMILIES, ROBERTA, find, of, of_config_json};
pub use family::{AccurateIn, Family, MaskedLmHead, Saved, SequenceHead, Substitution};
pub use names::{LayerNames, Mapping};
pub use network::Network;
pub use tokenizer::{Algorithm, Tokenizer, UnigramClass};
