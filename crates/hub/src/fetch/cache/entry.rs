//! One handle's folder in the cache, and the lock under which it changes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use diptych_artifact::cache::lock_file;
use tempfile::TempDir;

use crate::Error;
use crate::fetch::handle::{Archive, Handle};

pub(super) const MODELS: &str = "models";
pub(super) const HANDLE_FILE: &str = "handle.txt";
const LOCKS: &str = "locks";

/// One handle's place in the cache. Reading needs no lock, because every file is verified.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(super) root: PathBuf,
    pub(super) dir: PathBuf,
    /// What the entry is listed as.
    pub(super) label: String,
}

impl Entry {
    pub fn of(root: &Path, handle: &Handle) -> Self {
        let key = handle.canonical();
        let label = match handle {
            Handle::Archive(url @ Archive::Url(_)) => url.to_string(),
            _ => key.clone(),
        };
        // The readable part is for someone who browses the cache; the hash tells entries apart.
        let last_name = label.rsplit(['/', '\\']).next().unwrap_or_default();
        let readable: String =
            last_name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(48).collect();
        let name = format!("{readable}-{}", &blake3::hash(key.as_bytes()).to_hex()[..16]);
        Self { root: root.to_owned(), dir: root.join(MODELS).join(name), label }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Waits until no other process or thread is changing the entry. The system releases the lock
    /// of a process that dies.
    pub fn lock(&self) -> Result<LockedEntry, Error> {
        let path = self.root.join(LOCKS).join(self.dir.file_name().unwrap_or_default());
        let lock =
            lock_file(&path, format_args!("another process that is preparing {}", self.label))
                .map_err(Error::cache(&path))?;
        let entry = LockedEntry { dir: self.dir.clone(), _lock: lock };
        fs::create_dir_all(&self.dir)
            .and_then(|()| fs::write(self.dir.join(HANDLE_FILE), &self.label))
            .map_err(Error::cache(&self.dir))?;
        // Work in progress is hidden, and with the lock held any that is here was abandoned.
        entry.remove_where(|name| name.starts_with('.'))?;
        Ok(entry)
    }
}

/// The right to change an entry.
pub(crate) struct LockedEntry {
    dir: PathBuf,
    _lock: File,
}

impl LockedEntry {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Where the original files go. They are kept, so that converting again needs no network.
    pub fn downloads(&self) -> PathBuf {
        self.dir.join("downloads")
    }

    /// Whether a whole model was ever converted here.
    pub fn has_conversion(&self) -> bool {
        let mut entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"model-"))
    }

    pub fn scratch(&self) -> Result<TempDir, Error> {
        TempDir::with_prefix_in(".scratch-", &self.dir).map_err(Error::cache(&self.dir))
    }

    pub fn remove_where(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<(), Error> {
        for entry in fs::read_dir(&self.dir).map_err(Error::cache(&self.dir))?.flatten() {
            if is_unwanted(&entry.file_name().to_string_lossy()) {
                remove_tree(&entry.path())?;
            }
        }
        Ok(())
    }
}

/// A load that failed before it had anything worth keeping leaves no entry.
impl Drop for LockedEntry {
    fn drop(&mut self) {
        if size_of_tree(&self.dir) == size_of_tree(&self.dir.join(HANDLE_FILE)) {
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}

pub(super) fn size_of_tree(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.map(|entry| size_of_tree(&entry.path())).sum()
        }
        found => found.map_or(0, |file| file.len()),
    }
}

pub(super) fn remove_tree(path: &Path) -> Result<(), Error> {
    let result = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    result.map_err(Error::cache(path))
}
