//! `manifest.json`: what a part is, and the digests of its files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hashing::FileHasher;
use crate::limits::{self, MAX_FILE_BYTES, MAX_SETTINGS_BYTES};
use crate::version::FORMAT_VERSION;
use crate::{Error, Signature, layout};

/// The key of a manifest's last member, which holds the digest of the text before it.
const SEAL_KEY: &str = "manifest_blake3";

/// A part's description.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The lowest version of the format that describes the part.
    pub format_version: u64,
    /// `preprocessor`, `encoder`, or the kind of a head.
    pub kind: String,
    /// Settings, whose layout depends on the kind.
    pub config: Value,
    /// The fingerprint of the preprocessor whose ids the part's weights were trained on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preprocessor_fingerprint: Option<String>,
    /// What the part takes and gives.
    #[serde(flatten)]
    pub signature: Signature,
    /// Every other file of the part, by name.
    pub files: BTreeMap<String, FileDigest>,
}

impl Manifest {
    /// Reads and checks the manifest in `dir`, without looking at the files that it lists.
    pub fn read(dir: &Path) -> Result<Self, Error> {
        let file = dir.join(layout::MANIFEST);
        let bytes =
            limits::read_limited(&file, MAX_SETTINGS_BYTES).map_err(Error::unreadable(&file))?;
        let damaged = |problem: &dyn ToString| Error::damaged(&file, problem.to_string());
        let text = std::str::from_utf8(&bytes).map_err(|cause| damaged(&cause))?;
        let json: Value = serde_json::from_str(text).map_err(|cause| damaged(&cause))?;

        // The version comes first: a later format may change everything else.
        match json["format_version"].as_u64() {
            None | Some(0) => return Err(damaged(&"it has no valid format_version")),
            Some(found) if found > FORMAT_VERSION => {
                return Err(Error::NewerFormat { file, found, supported: FORMAT_VERSION });
            }
            Some(_) => {}
        }
        let sealed = text.rsplit_once(&format!("\"{SEAL_KEY}\"")).map(|(body, _)| seal(body));
        if sealed.is_none() || sealed.as_deref() != json[SEAL_KEY].as_str() {
            return Err(damaged(&"it has changed since it was saved"));
        }
        let manifest: Self = serde_json::from_value(json).map_err(|cause| damaged(&cause))?;
        for (name, FileDigest { size, .. }) in &manifest.files {
            if !layout::is_plain_name(name) {
                return Err(damaged(&format!("it lists {name:?}, which is not a file name")));
            } else if *size > MAX_FILE_BYTES {
                return Err(damaged(&format!(
                    "it gives {name} {size} bytes, {}",
                    limits::over(MAX_FILE_BYTES)
                )));
            }
        }
        Ok(manifest)
    }

    pub(crate) fn to_text(&self) -> serde_json::Result<String> {
        let json = serde_json::to_string_pretty(self)?;
        let body = format!("{},\n  ", json.strip_suffix("\n}").unwrap_or(&json));
        Ok(format!("{body}\"{SEAL_KEY}\": \"{}\"\n}}\n", seal(&body)))
    }
}

/// Hashes text, not parsed values, so that no JSON library's way of printing numbers becomes part
/// of the format. Whitespace is left out so that converted line ends do no harm.
fn seal(body: &str) -> String {
    let compact: String = body.split_ascii_whitespace().collect();
    blake3::hash(compact.as_bytes()).to_string()
}

/// What a file held when it was saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileDigest {
    /// Its length in bytes.
    pub size: u64,
    /// Its BLAKE3 hash, in hexadecimal.
    pub blake3: String,
}

impl FileDigest {
    pub(crate) fn of(hasher: &blake3::Hasher) -> Self {
        Self { size: hasher.count(), blake3: hasher.finalize().to_string() }
    }

    /// Opens `path`, if it still holds what was saved.
    pub fn open_verified(&self, path: &Path) -> Result<File, Error> {
        let file = self.open_unverified(path)?;
        self.verify(path, &file, &FileHasher::new(self.size)).map(|()| file)
    }

    /// Opens `path`, if it still has the size that was saved.
    pub(crate) fn open_unverified(&self, path: &Path) -> Result<File, Error> {
        // The size is checked before opening, because opening a named pipe would block.
        let size = fs::metadata(path).map_err(Error::unreadable(path))?.len();
        if size != self.size {
            return Err(Error::damaged(path, format!("it has {size} bytes, not {}", self.size)));
        }
        File::open(path).map_err(Error::unreadable(path))
    }

    /// Finishes the hash of the `file` at `path`, and compares it with this digest.
    pub(crate) fn verify(
        &self,
        path: &Path,
        file: &File,
        hasher: &FileHasher,
    ) -> Result<(), Error> {
        let hash = hasher.finish(file).map_err(Error::unreadable(path))?;
        if hash.to_string() != self.blake3 {
            return Err(Error::damaged(path, "its digest is not the one in the manifest"));
        }
        Ok(())
    }
}
