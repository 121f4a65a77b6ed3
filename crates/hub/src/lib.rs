//! Model handles, downloads, the cache, importers and installed runtimes.

mod error;
mod hub;
mod model_folder;
pub mod runtime;
mod tokenizer_import;

pub use error::Error;
pub use hub::{Hub, cache_root};
pub use model_folder::ModelFolder;
