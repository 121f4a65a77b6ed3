//! Reads, and never writes, the cache of Hugging Face's own clients.

use std::fs;
use std::path::{Path, PathBuf};

use super::Settings;
use super::digest::Digest;
use crate::Error;
use crate::fetch::handle::Repo;

/// The folder in which those clients assembled the files that they fetched of `repo`.
pub(crate) fn snapshot(settings: &Settings, repo: &Repo) -> Option<PathBuf> {
    let dir = repo_dir(settings, repo)?;
    let commit = fs::read_to_string(dir.join("refs").join(&repo.revision));
    let snapshot = dir.join("snapshots").join(commit.as_deref().unwrap_or(&repo.revision).trim());
    snapshot.is_dir().then_some(snapshot)
}

/// A sound copy of the file that has `digest`.
pub(super) fn blob(settings: &Settings, repo: &Repo, digest: &Digest) -> Option<PathBuf> {
    let blob = fs::canonicalize(repo_dir(settings, repo)?.join("blobs").join(digest.as_str()));
    blob.ok().filter(|blob| digest.matches(blob))
}

/// If `path` is a snapshot's link to a blob, checks the blob against the digest that names it.
pub(crate) fn check_blob(path: &Path) -> Result<(), Error> {
    if let Ok(target) = fs::read_link(path)
        && target.parent().is_some_and(|dir| dir.ends_with("blobs"))
        && let Some(digest) = target.file_name().and_then(|name| Digest::parse(name.to_str()?))
        && !digest.matches(path)
    {
        return Err(Error::invalid_checkpoint(path, "it has changed since it was downloaded"));
    }
    Ok(())
}

fn repo_dir(settings: &Settings, repo: &Repo) -> Option<PathBuf> {
    Some(settings.hf_cache.as_ref()?.join(format!("models--{}", repo.id.replace('/', "--"))))
}
