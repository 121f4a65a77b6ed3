//! Imports a checkpoint of transformers, of sentence-transformers or of Google's BERT.

use std::path::PathBuf;

use diptych_artifact::{Activation, DefaultOutput, EncoderConfig, ModelWriter};

use super::checkpoint::Checkpoint;
use super::config_file::{ConfigFile, fetch_tokenizer};
use super::files::Files;
use super::pairing::{self, Choices};
use super::parts::Parts;
use super::sentence_transformers;
use super::weight_files::WeightFiles;
use crate::{Error, tokenizer_import};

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
        let mut config = file.encoder()?;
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
        let own = file.preprocessor(if file.is_original() {
            choices.casing()
        } else {
            choices.lower_case
        });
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
            file: &file,
        };
        parts.write(&preprocessor, model)?;
        sentence_transformers::report_prompt(&dir);
        Ok(())
    }
}
