//! An open index, which follows the updates of its folder when it is asked to.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use crate::error::{Error, Result};
use crate::snapshot::Snapshot;
use crate::store::folder::no_index;
use crate::store::manifest::Manifest;

/// An open index. It holds no model and no lock, and writes nothing.
#[derive(Debug)]
pub struct Index {
    dir: PathBuf,
    snapshot: RwLock<Arc<Snapshot>>,
    /// Held while an update is opened, so that an older one never replaces a newer.
    refreshing: Mutex<()>,
}

impl Index {
    /// Opens the index in `dir`, and verifies all of its files.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        let snapshot = RwLock::new(open_newest(dir, None)?.into());
        // Links are kept, so that pointing one at another index is an update too.
        let dir = std::path::absolute(dir).map_err(Error::io("read", dir))?;
        Ok(Self { dir, snapshot, refreshing: Mutex::default() })
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The index as it was last opened or refreshed.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.snapshot.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Takes in the newest update, and says whether there was one. After an error, the snapshot is as before.
    pub fn refresh(&self) -> Result<bool> {
        self.refresh_if(|_| Ok(()))
    }

    /// [`Self::refresh`], unless `accept` refuses the new snapshot.
    pub fn refresh_if(&self, accept: impl FnOnce(&Snapshot) -> Result<()>) -> Result<bool> {
        let _turn = self.refreshing.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = self.snapshot();
        if Manifest::read(&self.dir)? == Some(earlier.manifest) {
            return Ok(false);
        }
        let newest = open_newest(&self.dir, Some(&earlier))?;
        accept(&newest)?;
        *self.snapshot.write().unwrap_or_else(PoisonError::into_inner) = newest.into();
        Ok(true)
    }
}

fn open_newest(dir: &Path, earlier: Option<&Snapshot>) -> Result<Snapshot> {
    let read = || Manifest::read(dir)?.ok_or_else(|| no_index(dir));
    loop {
        let manifest = read()?;
        let opened = Snapshot::open(dir, manifest, earlier);
        // An update that commits meanwhile removes the files that it has replaced.
        if opened.is_ok() || read()? == manifest {
            return opened;
        }
    }
}
