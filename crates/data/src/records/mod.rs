//! The fourth layer: lines as records of named fields, from JSON or from a table.

pub(crate) mod csv;
pub(crate) mod field;
pub(crate) mod format;
pub(crate) mod header;
pub(crate) mod json;
mod list;
mod origin;
pub(crate) mod python;
pub(crate) mod record;
pub(crate) mod stream;
pub(crate) mod table;
