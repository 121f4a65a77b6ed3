use std::path::{Path, PathBuf};

use diptych_artifact::Part;

use crate::{Error, ModelFolder};

/// Where converted models and runtimes are kept: `$DIPTYCH_CACHE`, else the user's cache folder.
pub fn cache_root() -> PathBuf {
    match std::env::var_os("DIPTYCH_CACHE").filter(|dir| !dir.is_empty()) {
        Some(dir) => dir.into(),
        None => dirs::cache_dir().map_or(".diptych-cache".into(), |dir| dir.join("diptych")),
    }
}

/// Turns handles into models.
#[derive(Clone, Debug, Default)]
pub struct Hub {
    offline: bool,
}

impl Hub {
    /// A hub set up from the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Forbids requests. `HF_HUB_OFFLINE=1` does too, whatever is set here.
    pub fn offline(mut self, offline: bool) -> Self {
        self.offline = offline;
        self
    }

    /// The model that `handle` names.
    pub fn resolve(&self, handle: impl AsRef<Path>) -> Result<ModelFolder, Error> {
        let dir = handle.as_ref();
        ModelFolder::discover(&dir.to_string_lossy(), dir)?
            .ok_or_else(|| Error::NotAModel { dir: dir.to_owned() })
    }

    /// The preprocessor alone of the model that `handle` names, for which no weights are fetched.
    pub fn preprocessor(&self, handle: impl AsRef<Path>) -> Result<Part, Error> {
        self.resolve(handle)?.preprocessor()
    }
}
