//! Converts other programs' models into Diptych's format.
//!
//! Files go in, and parts come out. Whoever implements [`Files`] does any downloading, and the caller any caching.

mod adapter;
mod checkpoint;
mod config_file;
mod files;
mod heads;
mod original_bert;
mod pairing;
mod parts;
mod plan;
mod saved_model;
mod sentence_transformers;
pub(crate) mod warnings;
mod weight_files;

pub(crate) use adapter::Adapter;
pub(crate) use config_file::ConfigFile;
pub(crate) use files::Files;
pub(crate) use pairing::Choices;
pub(crate) use plan::Plan;
pub(crate) use saved_model::SavedModels;

/// Part of every cache key. Raise it whenever the same files would convert to other bytes.
pub(crate) const CONVERTER_VERSION: u32 = 6;
