//! The files that an importer reads: those on a hub, or those in a folder that may change at any time.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::fetch::download::{self, RepoFiles};
use crate::fetch::handle::{Archive, Handle};
use crate::import::{Adapter, ConfigFile, Files, Plan, SavedModels};

/// How much of a model is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Model,
    Preprocessor,
}

impl Files for RepoFiles {
    fn dir(&self) -> &Path {
        RepoFiles::dir(self)
    }

    fn fetch(&mut self, name: &str) -> Result<Option<PathBuf>, Error> {
        RepoFiles::fetch(self, name)
    }
}

pub(crate) struct LocalFiles {
    dir: PathBuf,
    /// The names that were asked for, whether or not there was such a file.
    asked: BTreeSet<String>,
    checks_blobs: bool,
}

impl LocalFiles {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), asked: BTreeSet::new(), checks_blobs: true }
    }

    fn unchecked(dir: &Path) -> Self {
        Self { checks_blobs: false, ..Self::new(dir) }
    }
}

impl Files for LocalFiles {
    fn dir(&self) -> &Path {
        &self.dir
    }

    fn fetch(&mut self, name: &str) -> Result<Option<PathBuf>, Error> {
        let path = self.dir.join(name);
        if self.asked.insert(name.to_owned()) && self.checks_blobs {
            download::check_blob(&path)?;
        }
        // A dangling link counts as present, so that reading it fails instead of passing for absent.
        Ok(path.symlink_metadata().is_ok().then_some(path))
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        Vec::from_iter(BTreeSet::from_iter(
            entries.filter_map(|entry| entry.file_name().into_string().ok()),
        ))
    }
}

/// A short text that changes when any file that a conversion reads does. It reads no weights.
pub(crate) fn stamp(handle: &Handle, scope: Scope) -> Result<String, Error> {
    let versions = match handle {
        Handle::Archive(Archive::Url(_)) | Handle::Repo(_) => return Ok("remote".into()),
        Handle::Archive(Archive::File(file)) => version(file).unwrap_or_default(),
        Handle::Folder { dir, .. } if let Some(models) = SavedModels::find(dir) => {
            let line = |file: &PathBuf| {
                Some(format!("{} {}\n", file.strip_prefix(dir).ok()?.display(), version(file)?))
            };
            models.files().iter().filter_map(line).collect()
        }
        Handle::Folder { dir, .. } => {
            let mut files = LocalFiles::unchecked(dir);
            match if Adapter::is_alone(&mut files)? { Adapter::fetch(&mut files)? } else { None } {
                // What is read of an adapter's folder depends on its base, so all of it counts.
                Some(adapter) => [dir.clone()]
                    .into_iter()
                    .chain(adapter.base().map(PathBuf::from))
                    .map(|dir| versions_within(&dir, 2))
                    .collect(),
                None => {
                    match scope {
                        Scope::Model => drop(Plan::fetch(&mut files)?),
                        Scope::Preprocessor => drop(ConfigFile::fetch_with_tokenizer(&mut files)?),
                    }
                    let line =
                        |name: &String| Some(format!("{name} {}\n", version(&dir.join(name))?));
                    files.asked.iter().filter_map(line).collect()
                }
            }
        }
    };
    Ok(blake3::hash(versions.as_bytes()).to_hex()[..16].to_owned())
}

/// A line for each file within `dir`, down to this `depth`.
fn versions_within(dir: &Path, depth: usize) -> String {
    let line = |name: String| match dir.join(&name) {
        path if path.is_dir() => (depth > 1).then(|| versions_within(&path, depth - 1)),
        path => Some(format!("{name} {}\n", version(&path)?)),
    };
    LocalFiles::new(dir).names().into_iter().filter_map(line).collect()
}

#[cfg(unix)]
fn version(path: &Path) -> Option<String> {
    use std::os::unix::fs::MetadataExt;
    let file = fs::metadata(path).ok()?;
    // A copy can keep the old modification time, but not the inode's change time.
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    Some(format!("{} {} {times:?}", file.len(), file.ino()))
}

#[cfg(not(unix))]
fn version(path: &Path) -> Option<String> {
    let file = fs::metadata(path).ok()?;
    Some(format!("{} {:?}", file.len(), file.modified().ok()))
}
