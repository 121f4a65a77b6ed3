//! Converts other programs' models into Diptych's format.

mod checkpoint;
mod config;
mod head_names;
mod heads;
mod original_bert;
mod pairing;
mod parts;
mod saved_model;
mod sentence_transformers;
mod weight_files;
mod weight_names;

use std::path::{Path, PathBuf};

use diptych_artifact::limits::MAX_SETTINGS_BYTES;
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{Activation, DefaultOutput, EncoderConfig, ModelWriter};
use diptych_formats::read_limited;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, tokenizer_import};
use checkpoint::Checkpoint;
pub(crate) use pairing::Choices;
use parts::Parts;
pub(crate) use saved_model::SavedModels;
use weight_files::WeightFiles;

/// transformers' names for classes and weights, which an export writes as an import reads them.
pub mod transformers_names {
    pub use super::config::FAMILIES;
    pub use super::head_names::{classifier, masked_lm, masked_lm_layers, sequence_layers, span};
    pub use super::weight_names::{Mapping, encoder, usual_prefix};
}

/// Part of every cache key. Raise it whenever the same files would convert to other bytes.
pub(crate) const CONVERTER_VERSION: u32 = 3;

pub(crate) const CONFIG: &str = "config.json";
/// Marks TF Hub's format for TensorFlow 1, which is not read.
pub(crate) const TF1_MODULE: &str = "tfhub_module.pb";

/// A checkpoint's files, which may have to be downloaded.
pub(crate) trait Files {
    /// The folder that holds what has been fetched.
    fn dir(&self) -> &Path;

    /// Makes the file `name` present in that folder, or says that the checkpoint has none.
    fn fetch(&mut self, name: &str) -> Result<Option<PathBuf>, Error>;

    /// The names of its files, sorted, where those can be listed.
    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A checkpoint's `config.json`, or else its `bert_config.json`.
pub(crate) struct ConfigFile {
    path: PathBuf,
    /// Null if it has neither.
    pub json: Value,
}

impl ConfigFile {
    pub fn fetch(files: &mut dyn Files) -> Result<Self, Error> {
        if let Some(json) = fetch_json(files, CONFIG)? {
            return Ok(Self { path: files.dir().join(CONFIG), json });
        }
        Ok(match fetch_json::<serde_json::Map<_, _>>(files, original_bert::CONFIG)? {
            Some(mut json) => {
                json.entry("model_type").or_insert("bert".into());
                Self { path: files.dir().join(original_bert::CONFIG), json: json.into() }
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

    fn is_original(&self) -> bool {
        self.path.ends_with(original_bert::CONFIG)
    }
}

fn fetch_tokenizer(files: &mut dyn Files) -> Result<(), Error> {
    tokenizer_import::FILES.iter().try_for_each(|name| files.fetch(name).map(drop))
}

/// A checkpoint whose files are all present, and whose settings Diptych supports.
pub(crate) struct Plan {
    dir: PathBuf,
    file: ConfigFile,
    config: EncoderConfig,
    sentence_output: Option<DefaultOutput>,
    weights: WeightFiles,
}

impl Plan {
    /// Fetches the weights last, so that an unsupported model is refused before a long download.
    pub fn fetch(files: &mut dyn Files) -> Result<Self, Error> {
        let dir = files.dir().to_owned();
        let file = ConfigFile::fetch(files)?;
        if file.json.is_null() {
            return Err(Error::not_a_model(&dir));
        }
        let mut config = config::translate(&file.json, &file.path)?;
        let sentence_output = sentence_transformers::default_output(files)?;
        fetch_tokenizer(files)?;
        let weights = WeightFiles::fetch(files)?;
        // By `gelu`, Google's code means the tanh form.
        if matches!(weights, WeightFiles::TensorFlow(_)) && config.activation == Activation::GeluErf
        {
            config.activation = Activation::GeluTanh;
        }
        Ok(Self { dir, file, config, sentence_output, weights })
    }

    /// Writes the model's parts.
    pub fn write(self, choices: Choices, model: &ModelWriter) -> Result<(), Error> {
        let Self { dir, file, config, sentence_output, weights } = self;
        let offered_casing = choices.preprocessor.as_ref().map(|offered| offered.config.lower_case);
        let own =
            file.preprocessor(choices.lower_case.or(offered_casing.filter(|_| file.is_original())));
        let encoder = pairing::Encoder {
            dir: &dir,
            config: &config,
            padding: file.json["pad_token_id"].as_i64(),
        };
        let preprocessor = encoder.pair(own, choices)?;

        let checkpoint = &Checkpoint::open(&dir, weights)?;
        let parts = Parts {
            checkpoint,
            config,
            default_output: sentence_output,
            cut_length: tokenizer_import::cut_length(&dir)?,
            json: &file.json,
            config_file: &file.path,
        };
        parts.write(&preprocessor, model)?;
        sentence_transformers::report_prompt(&dir);
        Ok(())
    }
}

fn fetch_json<T: DeserializeOwned>(files: &mut dyn Files, name: &str) -> Result<Option<T>, Error> {
    files.fetch(name)?.map(|path| read_json(&path)).transpose()
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = read_limited(path, MAX_SETTINGS_BYTES)?;
    let without_mark = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(without_mark).map_err(|cause| Error::invalid_checkpoint(path, cause))
}
