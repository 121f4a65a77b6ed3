//! A checkpoint's `config.json`, or else its `bert_config.json`.

use std::path::PathBuf;
use std::sync::LazyLock;

use diptych_artifact::EncoderConfig;
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_families::{BERT, ConfigError, FAMILIES};
use serde_json::Value;

use super::files::{Files, fetch_json};
use super::original_bert;
use crate::foreign::{BERT_CONFIG, CONFIG};
use crate::{Error, tokenizer_import};

static USE_AN_ENCODER: LazyLock<String> = LazyLock::new(|| {
    let names = Vec::from_iter(FAMILIES.iter().map(|family| family.name));
    let (others, last) = names.split_at(names.len() - 1);
    format!("use a {} or {} encoder with absolute positions", others.join(", "), last[0])
});

pub(crate) struct ConfigFile {
    pub(super) path: PathBuf,
    /// Null if the checkpoint has neither file.
    pub json: Value,
}

impl ConfigFile {
    pub fn fetch(files: &mut dyn Files) -> Result<Self, Error> {
        if let Some(json) = fetch_json(files, CONFIG)? {
            return Ok(Self { path: files.dir().join(CONFIG), json });
        }
        Ok(match fetch_json::<serde_json::Map<_, _>>(files, BERT_CONFIG)? {
            Some(mut json) => {
                json.entry("model_type").or_insert(BERT.model_type.into());
                Self { path: files.dir().join(BERT_CONFIG), json: json.into() }
            }
            None => Self { path: files.dir().join(CONFIG), json: Value::Null },
        })
    }

    /// Fetches the checkpoint's tokenizer too.
    pub fn fetch_with_tokenizer(files: &mut dyn Files) -> Result<Self, Error> {
        fetch_tokenizer(files)?;
        Self::fetch(files)
    }

    /// The tokenizer beside this file. `lower_case` stands in if its files do not say.
    pub fn preprocessor(&self, lower_case: Option<bool>) -> Result<PreprocessorFiles, Error> {
        let dir = self.path.parent().unwrap_or(&self.path);
        if self.is_original() {
            return original_bert::preprocessor(dir, &self.json, lower_case);
        }
        Ok(tokenizer_import::import(dir, &self.json, lower_case)?)
    }

    /// The encoder that the file describes. It is taken to have no pooler, since only the weights can tell.
    pub(super) fn encoder(&self) -> Result<EncoderConfig, Error> {
        let unsupported =
            |what, remedy| Error::Unsupported { file: self.path.clone(), what, remedy };
        let family = diptych_families::of_config_json(&self.json);
        family.and_then(|family| family.read_config(&self.json)).map_err(|error| match error {
            ConfigError::Invalid(problem) => Error::invalid_checkpoint(&self.path, problem),
            ConfigError::UnsupportedNetwork(what) => unsupported(what, USE_AN_ENCODER.as_str()),
            ConfigError::UnsupportedActivation(what) => {
                unsupported(what, "use a model whose activation is a GELU, ReLU or tanh")
            }
        })
    }

    /// Whether the checkpoint is one of Google's original ones.
    pub(super) fn is_original(&self) -> bool {
        self.path.ends_with(BERT_CONFIG)
    }
}

pub(super) fn fetch_tokenizer(files: &mut dyn Files) -> Result<(), Error> {
    tokenizer_import::FILES.iter().try_for_each(|name| files.fetch(name).map(drop))
}
