//! Imports a checkpoint of transformers, of sentence-transformers or of Google's BERT.

use diptych_artifact::{Activation, EncoderConfig, ModelWriter};

use super::checkpoint::Checkpoint;
use super::config_file::ConfigFile;
use super::files::{Files, Subfolder};
use super::pairing::{self, Choices};
use super::parts::Parts;
use super::sentence_transformers::Pipeline;
use super::warnings::warn;
use super::weight_files::WeightFiles;
use crate::{Error, tokenizer_import};

/// The settings of a PEFT adapter, which transformers applies to the checkpoint beside them.
const ADAPTER_CONFIG: &str = "adapter_config.json";

/// A checkpoint whose files are all present, and whose settings Diptych supports.
pub(crate) struct Plan {
    file: ConfigFile,
    config: EncoderConfig,
    pipeline: Pipeline,
    weights: WeightFiles,
    has_adapter: bool,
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
        let has_adapter = files.fetch(ADAPTER_CONFIG)?.is_some();
        let weights = WeightFiles::fetch(files)?;
        // By `gelu`, Google's code means the tanh form.
        if matches!(weights, WeightFiles::TensorFlow(_)) && config.activation == Activation::GeluErf
        {
            config.activation = Activation::GeluTanh;
        }
        Ok(Self { file, config, pipeline, weights, has_adapter })
    }

    /// Writes the model's parts.
    pub fn write(self, choices: Choices, model: &ModelWriter) -> Result<(), Error> {
        let Self { file, config, pipeline, weights, has_adapter } = self;
        let dir = file.dir();
        let own = match file.preprocessor(choices.lower_case) {
            Err(Error::UnknownCasing { .. }) => file.preprocessor(choices.casing()),
            own => own,
        };
        let padding = file.json["pad_token_id"].as_i64();
        let preprocessor = pairing::Encoder { dir, config: &config, padding }.pair(own, choices)?;

        let checkpoint = &Checkpoint::open(dir, weights)?;
        let cut_length = tokenizer_import::cut_length(dir, &file.module.settings)?;
        pipeline.warn();
        Parts { checkpoint, config, pipeline, cut_length, file: &file }
            .write(&preprocessor, model)?;
        file.warn();
        if has_adapter {
            warn(format!(
                "the adapter in {ADAPTER_CONFIG} is not applied, so results are those of the model without it; \
                 save it with PEFT's merge_and_unload first"
            ));
        }
        Ok(())
    }
}
