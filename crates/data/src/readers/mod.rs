//! The top layer: a reader for each kind of record.

mod annotations;
pub(crate) mod columns;
pub(crate) mod documents;
pub(crate) mod groups;
mod headerless;
pub(crate) mod label_lists;
pub(crate) mod label_map;
pub(crate) mod labelled;
mod layout;
pub(crate) mod objects;
pub(crate) mod qa;
pub(crate) mod tagged;
mod taken;
pub(crate) mod texts;
