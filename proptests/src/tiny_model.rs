//! The tiny checkpoints, in Diptych's format.

use std::path::Path;

use diptych_hub::Hub;
use tempfile::TempDir;

use crate::family_dir;

/// A tiny checkpoint, imported without touching the user's cache. It is removed when dropped.
pub struct TinyModel(TempDir);

impl TinyModel {
    /// Imports one of the [`FAMILIES`](crate::FAMILIES).
    pub fn import(family: &str) -> Self {
        let (cache, model) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        Hub::new().cache_dir(cache.path()).import(family_dir(family), None, model.path()).unwrap();
        Self(model)
    }
}

impl AsRef<Path> for TinyModel {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}
