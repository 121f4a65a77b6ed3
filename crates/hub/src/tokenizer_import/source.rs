//! The JSON files that describe a tokenizer.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use diptych_artifact::limits::{MAX_WHOLE_FILE_BYTES, read_limited};
use serde_json::{Map, Value};

use super::error::{Result, TokenizerImportError};

pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(super) const SPECIAL_TOKENS_MAP: &str = "special_tokens_map.json";
pub(super) const ADDED_TOKENS: &str = "added_tokens.json";

/// The setting that says whether text is lower-cased.
pub(super) const LOWER_CASE: &str = "do_lower_case";

/// A folder's tokenizer files. Each value is an object, or null if its file is absent.
pub(super) struct Source {
    folder: PathBuf,
    pub tokenizer: Value,
    /// `tokenizer_config.json`, overlaid with `special_tokens_map.json` where transformers would read that.
    pub settings: Value,
    /// The settings of sentence-transformers' module that loads and calls the tokenizer.
    pub module: Value,
    /// What the user should know of settings that are not followed.
    pub warnings: Vec<String>,
}

impl Source {
    pub fn empty(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            tokenizer: Value::Null,
            settings: Value::Null,
            module: Value::Null,
            warnings: Vec::new(),
        }
    }

    /// Reads the settings alone. Those that the `module` passes to the tokenizer win over the files'.
    pub fn read_settings(folder: &Path, module: &Value) -> Result<Self> {
        let mut source = Self { module: module.clone(), ..Self::empty(folder) };
        source.settings = source.object(TOKENIZER_CONFIG)?.into();
        if source.settings["added_tokens_decoder"].is_null() {
            for (role, token) in source.object(SPECIAL_TOKENS_MAP)?.unwrap_or_default() {
                source.settings[role] = token;
            }
        }
        for (key, value) in module["processor_kwargs"].as_object().into_iter().flatten() {
            source.settings[key] = value.clone();
        }
        Ok(source)
    }

    pub fn read(folder: &Path, module: &Value) -> Result<Self> {
        let source = Self::read_settings(folder, module)?;
        Ok(Self { tokenizer: source.object(TOKENIZER)?.into(), ..source })
    }

    /// An argument that the module passes in each call of the tokenizer, or null.
    pub fn argument(&self, key: &str) -> &Value {
        let arguments = &self.module["processing_kwargs"];
        arguments["common"].get(key).unwrap_or(&arguments["text"][key])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).is_file()
    }

    /// The text of a file, without any byte-order mark.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let file = self.path(name);
        let as_text = |bytes| String::from_utf8(bytes).map_err(std::io::Error::other);
        match read_limited(&file, MAX_WHOLE_FILE_BYTES).and_then(as_text) {
            Ok(text) => Ok(Some(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(TokenizerImportError::Unreadable { file, cause }),
        }
    }

    pub fn object(&self, name: &str) -> Result<Option<Map<String, Value>>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        // Python writes an unlimited length this way, though it is not JSON.
        let text = text.replace("\"model_max_length\": Infinity", "\"model_max_length\": null");
        serde_json::from_str(&text).map(Some).map_err(|cause| self.invalid(name, cause))
    }

    /// A setting that is true, false or unstated.
    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        match &self.settings[key] {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(*flag)),
            other => {
                Err(self.invalid(TOKENIZER_CONFIG, format!("{key} is {other}, not true or false")))
            }
        }
    }

    /// An error in the file `name`, or in the whole folder if that is empty.
    pub fn invalid(&self, name: &str, reason: impl ToString) -> TokenizerImportError {
        TokenizerImportError::Invalid { path: self.path(name), reason: reason.to_string() }
    }

    pub fn missing(&self, needs: &'static str) -> TokenizerImportError {
        TokenizerImportError::Missing { folder: self.folder.clone(), needs }
    }

    pub fn unsupported(&self, what: impl ToString) -> TokenizerImportError {
        TokenizerImportError::Unsupported { folder: self.folder.clone(), what: what.to_string() }
    }

    /// A refusal that the user can lift by following the `remedy`.
    pub fn unsupported_unless(&self, what: impl ToString, remedy: String) -> TokenizerImportError {
        TokenizerImportError::UnsuitableFiles {
            folder: self.folder.clone(),
            what: what.to_string(),
            remedy,
        }
    }
}

/// The text of a token, which is saved either as a string or as an object with options.
pub(super) fn token_content(token: &Value) -> Option<&str> {
    token.as_str().or_else(|| token["content"].as_str())
}
