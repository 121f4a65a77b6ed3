//! The cache's own small files. Each carries its digest, so a damaged one reads as absent.

use std::fs;
use std::path::Path;

use diptych_artifact::AtomicFile;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Error;

#[derive(Serialize, Deserialize)]
struct Record {
    blake3: String,
    content: Box<RawValue>,
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let record: Record = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    let is_intact = record.blake3 == digest(&record.content);
    serde_json::from_str(record.content.get()).ok().filter(|_| is_intact)
}

pub(crate) fn write(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    let bytes = serde_json::value::to_raw_value(content)
        .and_then(|content| serde_json::to_vec(&Record { blake3: digest(&content), content }))
        .map_err(|cause| Error::cache(path)(cause.into()))?;
    Ok(AtomicFile::save(path, &bytes)?)
}

fn digest(content: &RawValue) -> String {
    blake3::hash(content.get().as_bytes()).to_string()
}
