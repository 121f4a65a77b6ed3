//! A path that is still found after the index has moved, alone or together with what it names.

use std::io;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    from_index: String,
    absolute: String,
}

impl Place {
    /// The place of `path`, which must exist. `index` is absolute and has no links.
    pub fn of(path: &Path, index: &Path) -> Result<Self> {
        let absolute = path.metadata().and_then(|_| absolute(path));
        let absolute = absolute.map_err(Error::io("read", path))?;
        let shared = index.components().zip(absolute.components());
        let shared = shared.take_while(|(a, b)| a == b).count();
        let up = index.components().skip(shared).map(|_| Component::ParentDir);
        let from_index = PathBuf::from_iter(up.chain(absolute.components().skip(shared)));
        Ok(Self { from_index: utf8(&from_index)?.into(), absolute: utf8(&absolute)?.into() })
    }

    /// Where it was when it was recorded.
    pub fn recorded(&self) -> &Path {
        Path::new(&self.absolute)
    }

    /// Where it is now. If the `index` has moved, that is the same place beside it, provided that what is there
    /// `is_the_same`. So a copy of a project reads its own documents, and an index that moved alone reads the old ones.
    pub fn resolve(&self, index: &Path, is_the_same: impl FnOnce(&Path) -> bool) -> PathBuf {
        let beside = self.beside(index).filter(|path| is_the_same(path));
        beside.unwrap_or_else(|| self.recorded().into())
    }

    /// The same place beside the `index`, if that has moved.
    pub fn beside(&self, index: &Path) -> Option<PathBuf> {
        absolute(&index.join(&self.from_index)).ok().filter(|path| path != self.recorded())
    }
}

/// `path` with no links, unless it is one itself: a link such as `current` may later point elsewhere.
fn absolute(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(parent.canonicalize()?.join(name)),
        _ => path.canonicalize(),
    }
}

/// An index saves paths as JSON, and usearch opens only those that are UTF-8.
pub(crate) fn utf8(path: &Path) -> Result<&str> {
    let problem = || format!("the path {} is not valid UTF-8", path.display());
    path.to_str().ok_or_else(|| Error::setting(problem(), "rename it, or the folder that it is in"))
}
