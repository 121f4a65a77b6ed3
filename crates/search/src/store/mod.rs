//! An index on disk. docs/index-format.md describes the format.
//!
//! Every file is written once and never changed, but for the manifest. Replacing that commits an update.

pub(crate) mod catalog;
pub(crate) mod checksum;
pub(crate) mod folder;
mod graph;
pub(crate) mod manifest;
pub(crate) mod place;
pub(crate) mod segment;
pub(crate) mod segment_writer;
pub(crate) mod stamp;
pub(crate) mod vectors;
