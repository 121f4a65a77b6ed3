//! The JSON files of a checkpoint.

use std::path::Path;

use diptych_artifact::AtomicFile;
use serde_json::Value;

use crate::error::Result;

pub(super) fn save_json(path: &Path, json: &Value) -> Result<()> {
    Ok(AtomicFile::save(path, format!("{json:#}\n").as_bytes())?)
}

/// Adds the members of the object `more` to the object `json`.
pub(super) fn extend(json: &mut Value, more: Value) {
    if let (Value::Object(members), Value::Object(more)) = (json, more) {
        members.extend(more);
    }
}
