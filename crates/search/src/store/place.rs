//! A path that is still found after the index has moved, alone or together with what it names.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    from_index: String,
    absolute: String,
}

impl Place {
    /// The place of `path`, which exists. `index` is absolute and has no links.
    pub fn of(path: &Path, index: &Path) -> Result<Self> {
        let absolute = path.canonicalize().map_err(Error::io("read", path))?;
        let shared = index.components().zip(absolute.components());
        let shared = shared.take_while(|(a, b)| a == b).count();
        let up = index.components().skip(shared).map(|_| Component::ParentDir);
        let from_index = PathBuf::from_iter(up.chain(absolute.components().skip(shared)));
        Ok(Self { from_index: utf8(&from_index)?.into(), absolute: utf8(&absolute)?.into() })
    }

    /// Where it is now. A copy of a project that holds its index reads its own documents, and not the original's.
    pub fn resolve(&self, index: &Path) -> PathBuf {
        index.join(&self.from_index).canonicalize().unwrap_or_else(|_| self.absolute.clone().into())
    }
}

/// An index saves paths as JSON, and usearch opens only those that are UTF-8.
pub(crate) fn utf8(path: &Path) -> Result<&str> {
    let problem = || format!("the path {} is not valid UTF-8", path.display());
    path.to_str().ok_or_else(|| Error::setting(problem(), "rename it, or the folder that it is in"))
}
