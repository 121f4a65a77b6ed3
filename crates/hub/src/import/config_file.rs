//! A checkpoint's `config.json`, or else its `bert_config.json`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use diptych_artifact::EncoderConfig;
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_families::{BERT, ConfigError, FAMILIES};
use serde_json::Value;

use super::files::{Files, Subfolder, fetch_json};
use super::original_bert;
use super::sentence_transformers::TransformerModule;
use super::warnings::warn;
use crate::foreign::{BERT_CONFIG, CONFIG};
use crate::{Error, tokenizer_import};

static USE_AN_ENCODER: LazyLock<String> = LazyLock::new(|| {
    let names = Vec::from_iter(FAMILIES.iter().map(|family| family.name));
    let (others, last) = names.split_at(names.len() - 1);
    format!("use a {} or {} encoder with its family's usual layers", others.join(", "), last[0])
});

pub(crate) struct ConfigFile {
    pub(super) path: PathBuf,
    /// Null if the checkpoint has neither file.
    pub json: Value,
    /// Where sentence-transformers keeps the checkpoint, and how it loads it.
    pub(super) module: TransformerModule,
}

impl ConfigFile {
    pub fn fetch(files: &mut dyn Files) -> Result<Self, Error> {
        let module = TransformerModule::fetch(files)?;
        let files = &mut Subfolder::new(files, &module.folder);
        let (name, mut json) = match fetch_json(files, CONFIG)? {
            Some(json) => (CONFIG, json),
            None => match fetch_json::<serde_json::Map<_, _>>(files, BERT_CONFIG)? {
                Some(mut json) => {
                    json.entry("model_type").or_insert(BERT.model_type.into());
                    (BERT_CONFIG, json.into())
                }
                None => (CONFIG, Value::Null),
            },
        };
        module.override_config(&mut json);
        Ok(Self { path: files.dir().join(name), json, module })
    }

    /// Fetches the checkpoint's tokenizer too.
    pub fn fetch_with_tokenizer(files: &mut dyn Files) -> Result<Self, Error> {
        let file = Self::fetch(files)?;
        file.fetch_tokenizer(&mut Subfolder::new(files, &file.module.folder))?;
        Ok(file)
    }

    /// Fetches the tokenizer from the `files` beside this one.
    pub(super) fn fetch_tokenizer(&self, files: &mut dyn Files) -> Result<(), Error> {
        tokenizer_import::FILES.iter().try_for_each(|name| files.fetch(name).map(drop))?;
        let more =
            tokenizer_import::sentencepiece_files(self.dir(), &self.json, &self.module.settings);
        more.into_iter().try_for_each(|name| files.fetch(name).map(drop))
    }

    /// The tokenizer beside this file. `lower_case` overrides what its files say.
    pub fn preprocessor(&self, lower_case: Option<bool>) -> Result<PreprocessorFiles, Error> {
        if self.is_original() {
            return original_bert::preprocessor(self.dir(), &self.json, lower_case);
        }
        let (files, warnings) =
            tokenizer_import::import(self.dir(), &self.json, &self.module.settings, lower_case)?;
        warnings.into_iter().for_each(warn);
        Ok(files)
    }

    /// The folder that holds the file, the tokenizer and the weights.
    pub(super) fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Warns of the settings that would make transformers compute otherwise.
    pub(super) fn warn(&self) {
        let mut types = ["dtype", "torch_dtype"].into_iter();
        if let Some((key, dtype @ ("float16" | "bfloat16"))) =
            types.find_map(|key| Some((key, self.json[key].as_str()?)))
        {
            // Results are only more exact, so the cache does not repeat this.
            log::warn!(
                "{key} = {dtype:?} is not applied: Diptych computes in f32, as transformers does with \
                 dtype=\"float32\", so results differ by {dtype}'s rounding"
            );
        }
        if !self.json["auto_map"].is_null() {
            warn(
                "auto_map names code of the model's own, which Diptych does not run; results are those of \
                 transformers without trust_remote_code",
            );
        }
        self.module.warn();
    }

    /// The encoder that the file describes. It is taken to have no pooler, since only the weights can tell.
    pub(super) fn encoder(&self) -> Result<EncoderConfig, Error> {
        let unsupported =
            |what, remedy| Error::Unsupported { file: self.path.clone(), what, remedy };
        if let Some(name) = self.json["transformers_weights"].as_str()
            && !["model.safetensors", "model.safetensors.index.json"].contains(&name)
        {
            let remedy = "rename that file to model.safetensors in a copy of the model, and leave the key out";
            return Err(unsupported(format!("transformers_weights = {name:?}"), remedy));
        }
        let family = diptych_families::of_config_json(&self.json);
        let config = family.and_then(|family| family.read_config(&self.json));
        config.map(|config| tokenizer_import::lengthened(config, &self.module.settings)).map_err(
            |error| match error {
                ConfigError::Invalid(problem) => Error::invalid_checkpoint(&self.path, problem),
                ConfigError::UnsupportedNetwork(what) => unsupported(what, USE_AN_ENCODER.as_str()),
                ConfigError::UnsupportedActivation(what) => {
                    unsupported(what, "use a model whose activation is a GELU, ReLU, SiLU or tanh")
                }
            },
        )
    }

    /// Whether the checkpoint is one of Google's original ones.
    pub(super) fn is_original(&self) -> bool {
        self.path.ends_with(BERT_CONFIG)
    }
}
