//! Operations on files that leave nothing half-done under a real name if the process is killed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use diptych_artifact::AtomicFile;
use serde::Serialize;

use crate::Error;

pub(crate) fn save_json(path: PathBuf, value: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string_pretty(value).expect("a job's records are plain data") + "\n";
    Ok(AtomicFile::save(path, text.as_bytes())?)
}

/// Whether this is a file or folder that a killed process left half-written or half-removed.
pub(crate) fn is_leftover(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".diptych-") && name.ends_with(".tmp")
}

pub(crate) fn entries(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    match fs::read_dir(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .map_err(Error::io("list", dir)),
    }
}

/// Removes a file or a folder, if it is there. No half of it is ever left under its name.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    let hidden = path.with_file_name(".diptych-removed.tmp");
    match fs::rename(path, &hidden) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        renamed => renamed.map_err(Error::io("remove", path)).and_then(|()| remove_now(&hidden)),
    }
}

pub(crate) fn remove_now(path: &Path) -> Result<(), Error> {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
        .map_err(Error::io("remove", path))
}

/// Copies a folder, sharing the files' space where the file system can.
pub(crate) fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            link_tree(&from.join(&name), &to.join(&name))?;
        }
    } else if fs::hard_link(from, to).is_err() {
        fs::copy(from, to)?;
        File::open(to)?.sync_all()?;
    }
    Ok(())
}
