//! The top layer: a reader for each kind of record.

mod annotations;
pub(crate) mod columns;
pub(crate) mod documents;
mod headerless;
pub(crate) mod label_map;
pub(crate) mod labelled;
mod layout;
pub(crate) mod qa;
pub(crate) mod tagged;
mod taken;
pub(crate) mod texts;
