//! Imports a checkpoint of transformers, of sentence-transformers or of Google's BERT.

use std::path::PathBuf;

use diptych_artifact::{Activation, EncoderConfig, ModelWriter};

use super::adapter::Adapter;
use super::checkpoint::Checkpoint;
use super::config_file::ConfigFile;
use super::files::{Files, Subfolder};
use super::heads::EVERY_KIND;
use super::pairing::{self, Choices};
use super::parts::{self, Parts};
use super::sentence_transformers::{Pipeline, TransformerModule};
use super::warnings::warn;
use super::weight_files::WeightFiles;
use crate::foreign::{ADAPTER_CONFIG, MODULES};
use crate::{Error, tokenizer_import};

/// A checkpoint whose files are all present, and whose settings Diptych supports.
pub(crate) struct Plan {
    file: ConfigFile,
    config: EncoderConfig,
    pipeline: Pipeline,
    weights: WeightFiles,
    adapter: Option<Adapter>,
    /// Whether there is an adapter's config without its weights.
    has_leftover: bool,
    /// The folder whose tokenizer's settings say where a classifier's rows are cut.
    length_dir: PathBuf,
}

impl Plan {
    /// Fetches the weights last, so that an unsupported model is refused before a long download.
    pub fn fetch(files: &mut dyn Files) -> Result<Self, Error> {
        let file = ConfigFile::fetch(files)?;
        if file.json.is_null() {
            return Err(Error::not_a_model(file.dir()));
        }
        let mut config = file.encoder()?;
        file.module.check()?;
        let pipeline = Pipeline::fetch(files, config.hidden_size)?;
        let files = &mut Subfolder::new(files, &file.module.folder);
        file.fetch_tokenizer(files)?;
        // transformers applies an adapter to the checkpoint beside it.
        let has_leftover = Adapter::is_left_over(files)?;
        let adapter = if has_leftover { None } else { Adapter::fetch(files)? };
        let weights = WeightFiles::fetch(files)?;
        // By `gelu`, Google's code means the tanh form.
        if matches!(weights, WeightFiles::TensorFlow(_)) && config.activation == Activation::GeluErf
        {
            config.activation = Activation::GeluTanh;
        }
        Ok(Self {
            length_dir: file.dir().to_owned(),
            file,
            config,
            pipeline,
            weights,
            adapter,
            has_leftover,
        })
    }

    /// The same checkpoint under an `adapter` from elsewhere. That one's `files` may have sentence-transformers'
    /// modules, and a length, in place of the checkpoint's.
    pub fn adapted(mut self, adapter: Adapter, files: &mut dyn Files) -> Result<Self, Error> {
        if self.adapter.is_some() {
            return Err(adapter.unfit("the base has an adapter of its own"));
        } else if files.fetch(MODULES)?.is_some() {
            self.file.module = TransformerModule::fetch(files)?;
            self.file.module.check()?;
            self.config = self.file.encoder()?;
            self.pipeline = Pipeline::fetch(files, self.config.hidden_size)?;
        }
        if files.fetch("tokenizer_config.json")?.is_some() {
            self.length_dir = files.dir().to_owned();
        }
        Ok(Self { adapter: Some(adapter), ..self })
    }

    /// Writes the model's parts.
    pub fn write(self, choices: Choices, model: &ModelWriter) -> Result<(), Error> {
        let Self { mut file, config, pipeline, weights, adapter, has_leftover, length_dir } = self;
        let head_kinds =
            adapter.as_ref().map_or(Ok(&EVERY_KIND[..]), |it| it.describe_head(&mut file.json))?;
        let dir = file.dir();
        let own = match file.preprocessor(choices.lower_case) {
            Err(Error::UnknownCasing { .. }) => file.preprocessor(choices.casing()),
            own => own,
        };
        let padding = file.json["pad_token_id"].as_i64();
        let preprocessor = pairing::Encoder { dir, config: &config, padding }.pair(own, choices)?;

        let checkpoint = &mut Checkpoint::open(dir, weights)?;
        if let Some(adapter) = adapter {
            let prefix = parts::prefix(checkpoint, diptych_families::of(&config));
            adapter.apply(checkpoint, &config, &prefix)?;
        }
        let cut_length = tokenizer_import::cut_length(&length_dir, &file.module.settings)?;
        pipeline.warn();
        Parts { checkpoint, config, pipeline, cut_length, file: &file, head_kinds }
            .write(&preprocessor, model)?;
        file.warn();
        if has_leftover {
            warn(format!(
                "{ADAPTER_CONFIG} has no adapter_model.safetensors beside it, so no adapter is applied"
            ));
        }

        Ok(())
    }
}
