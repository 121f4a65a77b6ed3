//! Turns a model's handle into opened parts.
//!
//! `fetch` downloads, unpacks and caches files. `import` converts other programs' files. Neither knows of
//! the other: `resolve` uses both to turn a handle into a [`ModelFolder`], which only reads the disk.
//! Without the feature `import` none of the three is compiled, and a handle is a folder in Diptych's format.

mod error;
#[cfg(feature = "import")]
mod fetch;
#[cfg(not(feature = "import"))]
mod folders_only;
mod foreign;
#[cfg(feature = "import")]
mod import;
mod model_folder;
#[cfg(feature = "import")]
mod resolve;
#[cfg(feature = "import")]
mod tokenizer_import;

pub use error::Error;
#[cfg(not(feature = "import"))]
pub use folders_only::{Hub, fetch_parts, fetch_preprocessor};
pub use model_folder::ModelFolder;
#[cfg(feature = "import")]
pub use {
    diptych_artifact::cache::cache_root,
    fetch::cache::CachedModel,
    resolve::{Hub, ImportOptions, Inspection},
    resolve::{fetch_parts, fetch_preprocessor, fetch_unpacked},
    tokenizer_import::TokenizerImportError,
};

/// The model that `handle` names, with every part verified. It is downloaded or repaired as in [`fetch_parts`].
pub fn fetch_model(hub: &Hub, handle: impl AsRef<std::path::Path>) -> Result<ModelFolder, Error> {
    fetch_parts(hub, handle, ModelFolder::verified)
}
