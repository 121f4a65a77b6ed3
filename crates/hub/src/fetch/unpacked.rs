//! From an archive's path or URL to its contents.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::archive::unpack;
use super::cache::{Entry, LockedEntry, record};
use super::download::{self, ArchiveUrl, Client, Digest, Expected, Settings};
use super::handle::Archive;
use crate::Error;

const STEM: &str = "unpacked-";

/// The BLAKE3 of each file, by its path within the folder.
type Digests = BTreeMap<String, String>;

/// The contents of an archive, in a cache entry until this is dropped.
pub(crate) struct Unpacked {
    pub scratch: TempDir,
    /// The folder in `scratch` that holds the model.
    pub dir: PathBuf,
}

impl Unpacked {
    /// Unpacks `archive`, after downloading it unless the entry has it intact. A download that fails,
    /// or that cannot be unpacked, leaves nothing behind.
    pub fn fetch(
        settings: &Settings,
        archive: &Archive,
        entry: &LockedEntry,
    ) -> Result<Self, Error> {
        let name = archive.to_string();
        let unpack = |file: &Path| {
            let scratch = entry.scratch()?;
            Ok(Self { dir: unpack(file, &name, scratch.path(), settings.size_limit)?, scratch })
        };
        let url = match archive {
            Archive::File(file) => return unpack(file),
            Archive::Url(url) => ArchiveUrl::parse(url)?,
        };
        let downloads = entry.downloads();
        let (file, receipt) = (downloads.join("model.tar.gz"), downloads.join("digest.json"));
        if record::read(&receipt).is_some_and(|digest: Digest| digest.matches(&file)) {
            return unpack(&file);
        }
        settings.allow_download(&file)?;
        let fetch = || {
            let expected = Expected { size: None, digest: url.digest };
            download::download(&Client::new(settings), &url.address, &name, &expected, &file)?;
            let digest = expected.digest.map_or_else(|| Digest::sha256_of(&file), Ok);
            record::write(&receipt, &digest.map_err(Error::cache(&file))?)?;
            unpack(&file)
        };
        fetch().inspect_err(|_| drop(fs::remove_dir_all(&downloads)))
    }
}

/// Keeps the contents of `archive` in the cache as they are, for an engine that runs them, and gives their
/// folder. They are unpacked again if found damaged. `stamp` changes whenever a local archive does.
pub(crate) fn keep_unpacked(
    settings: &Settings,
    archive: &Archive,
    entry: &Entry,
    stamp: &str,
) -> Result<PathBuf, Error> {
    let dir = entry.dir().join(format!("{STEM}{stamp}"));
    let listing = dir.with_added_extension("json");
    let entry = entry.lock()?;
    let damage = match (dir.exists(), record::read(&listing)) {
        (false, _) => None,
        (true, None) => Some(listing.clone()),
        (true, Some(expected)) => {
            match first_difference(&expected, &digests(&dir).unwrap_or_default()) {
                Some(name) => Some(dir.join(name)),
                None => return Ok(dir),
            }
        }
    };
    let damage = damage.map(|file| format!("{} is damaged", file.display()));
    damage.iter().for_each(|damage| log::warn!("{damage}; unpacking it again"));
    let fresh = Unpacked::fetch(settings, archive, &entry).map_err(Error::unrepaired(damage))?;
    entry.remove_where(|name| name.starts_with(STEM))?;
    record::write(&listing, &digests(&fresh.dir).map_err(Error::cache(&fresh.dir))?)?;
    fs::rename(&fresh.dir, &dir).map_err(Error::cache(&dir))?;
    Ok(dir)
}

fn first_difference(expected: &Digests, found: &Digests) -> Option<String> {
    expected
        .keys()
        .chain(found.keys())
        .find(|name| expected.get(*name) != found.get(*name))
        .cloned()
}

fn digests(root: &Path) -> io::Result<Digests> {
    let (mut digests, mut pending) = (Digests::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let inner = folder.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                pending.push(inner);
            } else {
                let digest =
                    blake3::Hasher::new().update_reader(File::open(entry.path())?)?.finalize();
                digests.insert(inner.display().to_string(), digest.to_string());
            }
        }
    }
    Ok(digests)
}
