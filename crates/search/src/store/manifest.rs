//! The one file of an index that changes. It gives the format's version, and names the catalog in force.

use std::io;
use std::path::{Path, PathBuf};

use diptych_artifact::AtomicFile;
use diptych_artifact::limits::{MAX_SETTINGS_BYTES, read_limited};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checksum::Checksum;
use crate::error::{Error, Result};

pub(crate) const MANIFEST: &str = "diptych-index.json";
pub(super) const CATALOG_PREFIX: &str = "catalog-";
/// The newest format. This build reads it and every earlier one.
const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format_version: u64,
    /// The number in the catalog's name.
    pub generation: u64,
    pub catalog: Checksum,
}

impl Manifest {
    /// The manifest in `dir`, if there is one.
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = &dir.join(MANIFEST);
        let bytes = match read_limited(path, MAX_SETTINGS_BYTES) {
            Ok(bytes) => bytes,
            Err(cause) => match cause.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => return Ok(None),
                _ => return Err(Error::unreadable(path)(cause)),
            },
        };
        let damaged = |cause| Error::damaged(path, cause);
        let json: Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        // A later format may have other keys, so its version is read first.
        match json["format_version"].as_u64() {
            Some(found) if found > FORMAT_VERSION => {
                Err(Error::NewerFormat { dir: dir.to_owned(), found, supported: FORMAT_VERSION })
            }
            _ => serde_json::from_value(json).map_err(damaged),
        }
    }

    /// Saves `catalog` under `generation`, and then makes it the one in force.
    pub fn commit(dir: &Path, generation: u64, catalog: &[u8]) -> Result<Self> {
        let catalog = Checksum::save(&catalog_path(dir, generation), catalog)?;
        sync_dir(dir);
        let manifest = Self { format_version: FORMAT_VERSION, generation, catalog };
        let json = serde_json::to_string_pretty(&manifest).expect("a manifest holds only numbers");
        AtomicFile::save(dir.join(MANIFEST), (json + "\n").as_bytes())?;
        Ok(manifest)
    }

    pub fn catalog_path(self, dir: &Path) -> PathBuf {
        catalog_path(dir, self.generation)
    }
}

fn catalog_path(dir: &Path, generation: u64) -> PathBuf {
    dir.join(format!("{CATALOG_PREFIX}{generation}.json"))
}

/// Makes the names in `dir` outlast a power cut. Some file systems cannot, which is no reason to fail.
pub(super) fn sync_dir(dir: &Path) {
    let _ = std::fs::File::open(dir).and_then(|dir| dir.sync_all());
}
