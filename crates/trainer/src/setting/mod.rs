//! Settings by name, as job files and command-line flags give them.
//!
//! A [`Key`] says how one setting is spelled and parsed, a [`Field`] ties it to a field of a struct,
//! and a [`Table`] has all the fields of that struct.

mod file;
mod key;
mod table;

pub use file::read_toml;
pub use key::{Field, Key, Relation, Setting, ValueKind};
pub use table::{Table, Values, refusal};
