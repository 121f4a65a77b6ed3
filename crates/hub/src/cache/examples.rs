//! The examples that training jobs keep in the cache, which are listed and removed as one.

use std::fs;
use std::path::{Path, PathBuf};

use super::{CachedModel, remove_tree, size_of_tree};
use crate::Error;

/// The folder in the cache where the trainer keeps examples, and the extension of each file of them.
#[doc(hidden)]
pub const EXAMPLES: &str = "examples";

/// What they are listed as. A model's handle is listed with a slash, so none reads the same.
const NAME: &str = "training-examples";

pub(crate) fn find(root: &Path) -> Option<CachedModel> {
    let dir = root.join(EXAMPLES);
    let size = files(&dir).map(|file| size_of_tree(&file)).reduce(u64::saturating_add)?;
    Some(CachedModel { handle: NAME.into(), dir, size })
}

/// A job that is running has its file open, and goes on reading it.
pub(super) fn remove(examples: &CachedModel) -> Result<(), Error> {
    files(&examples.dir).try_for_each(|file| remove_tree(&file))
}

/// A file that a job is still writing has another extension.
fn files(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == EXAMPLES))
}
