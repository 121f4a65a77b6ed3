//! Resolves a handle: fetches what it names, converts that, and keeps the result in the cache.

mod adapted;
mod conversion;
mod files;
mod finder;
mod hub;
mod import_options;
mod inspect;
mod naming;
mod original;

pub use hub::{Hub, fetch_parts, fetch_preprocessor, fetch_unpacked};
pub use import_options::ImportOptions;
pub use inspect::Inspection;
