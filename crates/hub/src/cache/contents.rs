//! An archive's contents, kept as they are for an engine that runs them, and unpacked again when found damaged.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::{Entry, LockedEntry, record};
use crate::Error;
use crate::archive::Unpacked;

const STEM: &str = "unpacked-";

/// The BLAKE3 of each file, by its path within the folder.
type Digests = BTreeMap<String, String>;

/// The folder with the verified contents. `stamp` changes whenever a local archive does.
pub(crate) fn keep_unpacked(
    entry: &Entry,
    stamp: &str,
    unpack: impl FnOnce(&LockedEntry) -> Result<Unpacked, Error>,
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
    let fresh = match damage.map(|file| format!("{} is damaged", file.display())) {
        Some(damage) => {
            log::warn!("{damage}; unpacking it again");
            unpack(&entry).map_err(|cause| Error::Unrepaired { damage, cause: Box::new(cause) })?
        }
        None => unpack(&entry)?,
    };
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
