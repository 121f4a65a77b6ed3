//! The per-user cache: a folder for each handle, with its downloads and what they were converted to.

mod contents;
mod conversion;
pub(crate) mod examples;
pub(crate) mod record;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::TempDir;

use crate::Error;
use crate::handle::Handle;
pub(crate) use contents::keep_unpacked;
pub(crate) use conversion::Conversion;

const MODELS: &str = "models";
/// Lock files are never removed: a process that had opened the old one would lock it alone.
const LOCKS: &str = "locks";
const HANDLE_FILE: &str = "handle.txt";

/// Where converted models and runtimes are kept: `$DIPTYCH_CACHE`, else the user's cache folder.
pub fn cache_root() -> PathBuf {
    match std::env::var_os("DIPTYCH_CACHE").filter(|dir| !dir.is_empty()) {
        Some(dir) => dir.into(),
        None => dirs::cache_dir().map_or(".diptych-cache".into(), |dir| dir.join("diptych")),
    }
}

/// A model in the cache, or the examples that training keeps there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CachedModel {
    /// The handle that it came from.
    pub handle: String,
    /// Its folder in the cache.
    pub dir: PathBuf,
    /// The bytes in that folder.
    pub size: u64,
}

/// Every cached model, sorted by handle.
pub(crate) fn list(root: &Path) -> Result<Vec<CachedModel>, Error> {
    let models = root.join(MODELS);
    let dirs = match fs::read_dir(&models) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        result => result.map_err(Error::cache(&models))?,
    };
    let mut list: Vec<_> = dirs
        .flatten()
        .filter(|entry| entry.path().is_dir())
        .map(|entry| CachedModel {
            handle: fs::read_to_string(entry.path().join(HANDLE_FILE))
                .unwrap_or_else(|_| entry.file_name().to_string_lossy().into_owned()),
            size: size_of_tree(&entry.path()),
            dir: entry.path(),
        })
        .collect();
    list.sort_by(|a, b| a.handle.cmp(&b.handle));
    Ok(list)
}

/// Removes the model that is listed as `handle`, or that `handle` names.
pub(crate) fn remove(root: &Path, handle: &Path) -> Result<CachedModel, Error> {
    if let Some(examples) =
        examples::find(root).filter(|found| handle.as_os_str() == found.handle.as_str())
    {
        return examples::remove(&examples).map(|()| examples);
    }
    let named = Handle::parse(handle).ok().map(|handle| Entry::of(root, &handle).dir);
    let absolute = std::path::absolute(handle).unwrap_or_default();
    let models = list(root)?;
    // URLs that differ only in their query or digest are listed alike, so the very one comes first.
    let model = models.iter().find(|model| Some(&model.dir) == named.as_ref());
    let is_listed_so = |model: &&CachedModel| [handle, &absolute].contains(&model.handle.as_ref());
    let model = model.or_else(|| models.iter().find(is_listed_so)).cloned();
    let model = model.ok_or_else(|| Error::NotFound {
        handle: handle.display().to_string(),
        reason: "it is not in the cache".into(),
        remedy: "`diptych cache list` shows what is".into(),
    })?;
    let entry = Entry { root: root.into(), dir: model.dir.clone(), label: model.handle.clone() };
    let _lock = entry.lock()?;
    remove_tree(&model.dir)?;
    Ok(model)
}

/// One handle's place in the cache. Reading needs no lock, because every file is verified.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    root: PathBuf,
    dir: PathBuf,
    label: String,
}

impl Entry {
    pub fn of(root: &Path, handle: &Handle) -> Self {
        let key = handle.canonical();
        let label = if let Handle::Url(_) = handle { handle.to_string() } else { key.clone() };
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
        let locks = self.root.join(LOCKS);
        let path = locks.join(self.dir.file_name().unwrap_or_default());
        let acquire = || {
            fs::create_dir_all(&locks)?;
            let file = File::options().create(true).append(true).read(true).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    log::info!("waiting for another process that is preparing {}", self.label);
                    file.lock()?;
                }
                result => result?,
            }
            Ok(file)
        };
        let lock = acquire().map_err(Error::cache(&path))?;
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

    fn remove_where(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<(), Error> {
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

fn size_of_tree(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.map(|entry| size_of_tree(&entry.path())).sum()
        }
        found => found.map_or(0, |file| file.len()),
    }
}

fn remove_tree(path: &Path) -> Result<(), Error> {
    let result = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    result.map_err(Error::cache(path))
}
