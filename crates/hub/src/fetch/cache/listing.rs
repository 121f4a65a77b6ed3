//! Listing and removing what the cache holds.

use std::path::{Path, PathBuf};
use std::{fs, io};

use diptych_artifact::cache::EXAMPLES;
use serde::Serialize;

use super::entry::{Entry, HANDLE_FILE, MODELS, remove_tree, size_of_tree};
use crate::Error;
use crate::fetch::handle::Handle;

/// What the trainer's examples are listed as. A model's handle is listed with a slash, so none reads the same.
const EXAMPLES_HANDLE: &str = "training-examples";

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
pub(crate) fn models(root: &Path) -> Result<Vec<CachedModel>, Error> {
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

/// The folder of the cached model that `path` is in, if it is in one.
pub(crate) fn entry_of(root: &Path, path: &Path) -> Option<PathBuf> {
    let (models, path) = (root.join(MODELS).canonicalize().ok()?, path.canonicalize().ok()?);
    Some(models.join(path.strip_prefix(&models).ok()?.components().next()?))
}

/// Removes the model that is listed as `handle`, or that `handle` names.
pub(crate) fn remove(root: &Path, handle: &Path) -> Result<CachedModel, Error> {
    if let Some(examples) = examples(root).filter(|_| handle.as_os_str() == EXAMPLES_HANDLE) {
        // A job that is running has its file open, and goes on reading it.
        example_files(&examples.dir).try_for_each(|file| remove_tree(&file))?;
        return Ok(examples);
    }
    let named = Handle::parse(handle).ok().map(|handle| Entry::of(root, &handle).dir);
    let absolute = std::path::absolute(handle).unwrap_or_default();
    let models = models(root)?;
    // URLs that differ only in their query or digest are listed alike, so an exact match comes first.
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

/// The examples that training jobs keep, which are listed and removed as one.
pub(crate) fn examples(root: &Path) -> Option<CachedModel> {
    let dir = root.join(EXAMPLES);
    let size = example_files(&dir).map(|file| size_of_tree(&file)).reduce(u64::saturating_add)?;
    Some(CachedModel { handle: EXAMPLES_HANDLE.into(), dir, size })
}

/// The finished files of examples. One that a job is still writing has another extension.
fn example_files(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == EXAMPLES))
}
