//! Finds what a handle names, and opens it unconverted.

use std::path::{Path, PathBuf};

use super::naming;
use super::original::Original;
use crate::Error;
use crate::fetch::cache::Entry;
use crate::fetch::download::{self, RepoFiles, Settings};
use crate::fetch::handle::{Archive, Handle};

pub(crate) struct Finder {
    pub cache: PathBuf,
    pub settings: Settings,
}

impl Finder {
    /// A model that only TF Hub's cache has is read from there like any folder. So, offline, is one in
    /// Hugging Face's cache. It is not filed under its name, because that cache may hold only some of its files.
    pub fn parse(&self, handle: &Path) -> Result<Handle, Error> {
        let handle = self.parse_url(handle)?;
        if let Handle::Repo(repo) = &handle
            && self.settings.offline
            && !RepoFiles::exist_in(Entry::of(&self.cache, &handle).dir())
            && let Some(snapshot) = download::snapshot(&self.settings, repo)
        {
            return Ok(Handle::Folder { dir: snapshot, name: Some(handle.to_string()) });
        }
        Ok(handle)
    }

    pub fn parse_url(&self, handle: &Path) -> Result<Handle, Error> {
        let handle = Handle::parse(handle)?;
        if let Handle::Archive(Archive::Url(url)) = &handle
            && !Entry::of(&self.cache, &handle).dir().exists()
            && let Some(module) = download::tfhub_module(&self.settings, url)
        {
            return Ok(Handle::Folder { dir: module, name: Some(handle.to_string()) });
        }
        Ok(handle)
    }

    pub fn with_original<T>(
        &self,
        handle: &Handle,
        work: impl FnOnce(&mut Original) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Handle::Folder { dir, .. } = handle {
            let original = Original::in_folder(&handle.to_string(), dir);
            return original.and_then(|mut it| work(&mut it)).map_err(naming::in_folder(handle));
        }
        let entry = Entry::of(&self.cache, handle).lock()?;
        Original::with(&self.settings, handle, &entry, work)
    }
}
