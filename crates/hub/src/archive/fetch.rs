//! From an archive's path or URL to its contents.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::unpack::unpack;
use crate::Error;
use crate::cache::{LockedEntry, record};
use crate::download::{self, ArchiveUrl, Client, Digest, Expected, Settings};

/// The contents of an archive, in a cache entry until this is dropped.
pub(crate) struct Unpacked {
    pub scratch: TempDir,
    /// The folder in `scratch` that holds the model.
    pub dir: PathBuf,
}

impl Unpacked {
    /// `name` is how the user knows the archive.
    pub fn from_file(
        settings: &Settings,
        name: &str,
        archive: &Path,
        entry: &LockedEntry,
    ) -> Result<Self, Error> {
        let scratch = entry.scratch()?;
        let dir = unpack(archive, name, scratch.path(), settings.size_limit)?;
        Ok(Self { scratch, dir })
    }

    /// Downloads the archive unless the entry has it intact. A failure leaves nothing of it behind.
    pub fn from_url(
        settings: &Settings,
        name: &str,
        url: &str,
        entry: &LockedEntry,
    ) -> Result<Self, Error> {
        let url = ArchiveUrl::parse(url)?;
        let downloads = entry.downloads();
        let (archive, receipt) = (downloads.join("model.tar.gz"), downloads.join("digest.json"));
        if record::read(&receipt).is_some_and(|digest: Digest| digest.matches(&archive)) {
            return Self::from_file(settings, name, &archive, entry);
        } else if settings.offline {
            let state = if archive.exists() { "damaged" } else { "missing" };
            return Err(Error::Offline { file: archive, state });
        }
        let fetch = || {
            let expected = Expected { size: None, digest: url.digest };
            download::download(&Client::new(settings), &url.address, name, &expected, &archive)?;
            let digest = expected.digest.map_or_else(|| Digest::sha256_of(&archive), Ok);
            record::write(&receipt, &digest.map_err(Error::cache(&archive))?)?;
            Self::from_file(settings, name, &archive, entry)
        };
        fetch().inspect_err(|_| drop(fs::remove_dir_all(&downloads)))
    }
}
