//! Handles in a build without the feature `import`: each is a folder in Diptych's format.

use std::path::{Path, PathBuf};

use diptych_artifact::Part;

use crate::{Error, ModelFolder};

/// Turns handles into models. In this build it opens only Diptych's own folders, and makes no request.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hub {}

impl Hub {
    /// A hub, which in this build has no settings.
    pub fn new() -> Self {
        Self {}
    }

    /// Forbids requests, which this build never makes.
    pub fn offline(self, _offline: bool) -> Self {
        self
    }

    /// Whether requests are forbidden. In this build they always are.
    pub fn is_offline(&self) -> bool {
        true
    }

    /// The folder for the packed weights of `part`. This build has no cache to hold one.
    #[doc(hidden)]
    pub fn packed_weights_dir(&self, _part: &Part) -> Option<PathBuf> {
        None
    }
}

/// Runs `open` on the model in the folder `handle`.
pub fn fetch_parts<T, E: From<Error>>(
    _hub: &Hub,
    handle: impl AsRef<Path>,
    mut open: impl FnMut(&ModelFolder) -> Result<T, E>,
) -> Result<T, E> {
    let (dir, handle) = (handle.as_ref(), handle.as_ref().display().to_string());
    if !dir.is_dir() && !dir.is_file() {
        let reason = "there is no such folder, and this build downloads nothing".into();
        let remedy = "check the path; for a URL or a name on huggingface.co, turn on the Cargo feature `hub`";
        return Err(Error::NotFound { handle, reason, remedy: remedy.into() }.into());
    }
    let model = if dir.is_dir() { ModelFolder::discover(&handle, dir)? } else { None };
    open(&model.ok_or(Error::NeedsFeature { handle })?)
}

/// The preprocessor of the model in the folder `handle`.
pub fn fetch_preprocessor(hub: &Hub, handle: impl AsRef<Path>) -> Result<Part, Error> {
    fetch_parts(hub, handle, ModelFolder::preprocessor)
}
