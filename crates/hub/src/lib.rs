//! Model handles, downloads, the cache, importers and installed runtimes.

mod archive;
mod cache;
mod download;
mod error;
mod handle;
mod hub;
mod import;
mod import_options;
mod inspect;
mod local;
mod model_folder;
mod original;
pub mod runtime;
mod tokenizer_import;

pub use cache::examples::EXAMPLES;
pub use cache::{CachedModel, cache_root};
pub use error::Error;
pub use hub::Hub;
#[doc(hidden)]
pub use import::transformers_names;
pub use import_options::ImportOptions;
pub use inspect::{Inspection, PartInspection};
pub use model_folder::ModelFolder;
pub use tokenizer_import::TokenizerImportError;
