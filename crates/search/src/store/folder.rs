//! An index's folder, as its one writer holds it.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use diptych_artifact::AtomicFile;

use super::catalog::{SEGMENT_PREFIX, SegmentEntry};
use super::manifest::{CATALOG_PREFIX, MANIFEST, Manifest};
use super::place::utf8;
use crate::error::{Error, Result};

const LOCK: &str = "diptych-index.lock";

pub(crate) struct LockedFolder {
    /// Absolute, and with no links.
    pub dir: PathBuf,
    /// Whether this run made the folder.
    is_new: bool,
    _lock: File,
}

/// Whether `dir` is an index, finished or not.
pub(crate) fn is_index(dir: &Path) -> bool {
    dir.join(LOCK).exists() || dir.join(MANIFEST).exists()
}

/// Says why `dir` has no manifest.
pub(crate) fn no_index(dir: &Path) -> Error {
    let problem = match () {
        _ if !dir.exists() => "the folder does not exist",
        _ if !dir.is_dir() => "it is a file, and an index is a folder",
        _ if is_index(dir) => "its first build has not finished, or diptych-index.json was deleted",
        _ => "the folder has no diptych-index.json",
    };
    Error::NoIndex { dir: dir.to_owned(), problem }
}

impl LockedFolder {
    /// Takes `dir`, which must be an index, an empty folder or absent. The system frees it however the process ends.
    pub fn lock(dir: &Path) -> Result<Self> {
        let is_new = !dir.exists();
        let is_empty = || fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none());
        if !is_new && !is_empty() && !is_index(dir) {
            return Err(Error::Occupied { dir: dir.to_owned() });
        }
        utf8(&std::path::absolute(dir).map_err(Error::io("create", dir))?)?;
        let open = || {
            fs::create_dir_all(dir)?;
            let lock = File::options().create(true).append(true).open(dir.join(LOCK))?;
            Ok((dir.canonicalize()?, lock))
        };
        let (absolute, lock) = open().map_err(Error::io("write", dir))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::InUse { dir: dir.to_owned() }),
            // A file system without locks is no reason to refuse the job.
            Err(TryLockError::Error(cause)) => log::warn!(
                "{} cannot be locked ({cause}), so a second update at the same time would damage it",
                dir.display()
            ),
        }
        Ok(Self { dir: absolute, is_new, _lock: lock })
    }

    /// A number that no segment or catalog here has, and that no greater one has either.
    pub fn next_number(&self) -> Result<u64> {
        let numbers = self.numbered()?.into_iter().map(|(_, number, _)| number);
        Ok(numbers.max().map_or(1, |last| last.saturating_add(1)))
    }

    /// Removes the segments and catalogs that are not in force. A reader that has them open keeps them.
    /// What cannot be removed now is tried again by the next run.
    pub fn remove_all_but(&self, manifest: Option<Manifest>, segments: &[SegmentEntry]) {
        AtomicFile::remove_leftovers(&self.dir);
        for (prefix, number, path) in self.numbered().unwrap_or_default() {
            if prefix == CATALOG_PREFIX && manifest.is_none_or(|it| it.generation != number) {
                let _ = fs::remove_file(path);
            } else if prefix == SEGMENT_PREFIX && segments.iter().all(|it| it.number != number) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }

    /// Leaves no trace of a first build that failed before it had any work to keep.
    pub fn remove_if_unused(self) {
        if fs::read_dir(&self.dir).is_ok_and(|entries| entries.count() == 1) {
            let _ = fs::remove_file(self.dir.join(LOCK));
            if self.is_new {
                let _ = fs::remove_dir(&self.dir);
            }
        }
    }

    fn numbered(&self) -> Result<Vec<(&'static str, u64, PathBuf)>> {
        let entries = fs::read_dir(&self.dir).map_err(Error::io("read", &self.dir))?;
        let numbered = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            [(SEGMENT_PREFIX, ""), (CATALOG_PREFIX, ".json")].into_iter().find_map(
                |(before, after)| {
                    let number = name.strip_prefix(before)?.strip_suffix(after)?.parse().ok()?;
                    Some((before, number, entry.path()))
                },
            )
        };
        Ok(entries.flatten().filter_map(numbered).collect())
    }
}
