//! `modules.json`, which lists a model's modules in order.

use std::path::Path;

use diptych_artifact::layout;
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::foreign::MODULES;
use crate::import::files::{Files, Subfolder, fetch_json};

const REMEDY: &str = "Diptych follows a Transformer, a Pooling, any Dense layers and then a Normalize; \
    to import the encoder alone, leave modules.json out of a copy of the model";

#[derive(Deserialize)]
pub(super) struct Module {
    pub path: String,
    #[serde(rename = "type")]
    pub class: String,
}

impl Module {
    /// The model's modules, if it lists any. Each has its files in the model's own folder, or in one folder of it.
    pub fn fetch_all(files: &mut dyn Files) -> Result<Option<Vec<Self>>, Error> {
        let modules: Option<Vec<Self>> = fetch_json(files, MODULES)?;
        let mut paths = modules.iter().flatten().map(|module| &module.path);
        if let Some(path) = paths.find(|path| !path.is_empty() && !layout::is_plain_name(path)) {
            let problem = format!("{path:?} is not a folder of the model");
            return Err(Error::invalid_checkpoint(&files.dir().join(MODULES), problem));
        }
        Ok(modules)
    }

    /// The library's classes have moved between its packages, but kept their names.
    pub fn is(&self, name: &str) -> bool {
        self.class.starts_with("sentence_transformers.")
            && self.class.ends_with(&format!(".{name}"))
    }

    pub fn files<'a>(&self, model: &'a mut dyn Files) -> Subfolder<'a> {
        Subfolder::new(model, &self.path)
    }
}

/// The refusal of a setting or a module in `file`.
pub(super) fn unsupported(file: &Path, what: String) -> Error {
    Error::Unsupported { file: file.to_owned(), what, remedy: REMEDY }
}

/// Refuses a `key` of `config`, which was read from `file`, unless it is absent or has one of the `usual` values.
pub(super) fn only(file: &Path, config: &Value, key: &str, usual: &[Value]) -> Result<(), Error> {
    match &config[key] {
        found if found.is_null() || usual.contains(found) => Ok(()),
        found => Err(unsupported(file, format!("{key} = {found}"))),
    }
}
