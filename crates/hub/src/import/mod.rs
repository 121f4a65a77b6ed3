//! Converts a Hugging Face checkpoint into Diptych's format.

mod checkpoint;
mod config;
mod heads;
mod pairing;
mod sentence_transformers;
mod weight_names;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use diptych_artifact::layout::MASKED_LM;
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{
    DefaultOutput, EncoderConfig, Error as ArtifactError, ModelWriter, PartWriter,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, tokenizer_import};
use checkpoint::Checkpoint;
use weight_names::Mapping;

/// Part of every cache key. Raise it whenever the same files would convert to other bytes.
pub(crate) const CONVERTER_VERSION: u32 = 2;

pub(crate) const CONFIG: &str = "config.json";

/// A checkpoint's files, which may have to be downloaded.
pub(crate) trait Files {
    /// The folder that holds what has been fetched.
    fn dir(&self) -> &Path;

    /// Makes the file `name` present in that folder, or says that the checkpoint has none.
    fn fetch(&mut self, name: &str) -> Result<Option<PathBuf>, Error>;
}

/// A checkpoint's `config.json`, or null if it has none.
pub(crate) fn fetch_config(files: &mut dyn Files) -> Result<Value, Error> {
    Ok(fetch_json(files, CONFIG)?.unwrap_or_default())
}

/// Fetches a checkpoint's tokenizer, and gives its `config.json` as [`fetch_config`] does.
pub(crate) fn fetch_tokenizer(files: &mut dyn Files) -> Result<Value, Error> {
    for name in tokenizer_import::FILES {
        files.fetch(name)?;
    }
    fetch_config(files)
}

/// A checkpoint whose files are all present, and whose settings Diptych supports.
pub(crate) struct Plan {
    dir: PathBuf,
    json: Value,
    config: EncoderConfig,
    sentence_output: Option<DefaultOutput>,
    shards: Vec<PathBuf>,
}

impl Plan {
    /// Fetches the weights last, so that an unsupported model is refused before a long download.
    pub fn fetch(files: &mut dyn Files) -> Result<Self, Error> {
        let dir = files.dir().to_owned();
        let json = fetch_json(files, CONFIG)?.ok_or_else(|| Error::not_a_model(&dir))?;
        let config = config::translate(&json, &dir.join(CONFIG))?;
        let sentence_output = sentence_transformers::default_output(files)?;
        fetch_tokenizer(files)?;
        let shards = checkpoint::fetch_shards(files)?;
        Ok(Self { dir, json, config, sentence_output, shards })
    }

    /// Writes the model's parts. `offered` is a preprocessor that the user named.
    pub fn write(
        mut self,
        offered: Option<PreprocessorFiles>,
        model: &ModelWriter,
    ) -> Result<(), Error> {
        let preprocessor = pairing::choose(&self, offered)?;
        let checkpoint = Checkpoint::open(&self.dir, &self.shards)?;
        let prefix = weight_names::prefix(&checkpoint, &self.config.family);

        if checkpoint.names().any(|name| name.starts_with(&format!("{prefix}pooler.dense."))) {
            self.config.has_pooler = true;
            self.config.default_output = DefaultOutput::PooledOutput;
        }
        self.config.default_output = self.sentence_output.unwrap_or(self.config.default_output);

        let encoder_weights = weight_names::encoder(&self.config, &prefix);
        let (json, json_file) = (&self.json, &self.dir.join(CONFIG));
        let heads = heads::Source {
            checkpoint: &checkpoint,
            encoder: &self.config,
            prefix: &prefix,
            json,
            json_file,
        }
        .heads()?;
        let mut unused = checkpoint
            .check(encoder_weights.iter().chain(heads.iter().flat_map(|head| &head.weights)))?;
        if heads.iter().any(|head| head.kind == MASKED_LM) {
            unused.retain(|name| !is_tied_copy(name));
        }

        preprocessor.write(model.preprocessor_dir())?;
        let fingerprint = preprocessor.fingerprint();
        let encoder = PartWriter::encoder(model.encoder_dir(), &self.config, &fingerprint)?;
        write_weights(encoder, &checkpoint, &encoder_weights)?;
        for head in heads {
            let part = PartWriter::create(
                model.head_dir(head.name)?,
                head.kind,
                &head.config,
                head.signature,
            )?;
            write_weights(part, &checkpoint, &head.weights)?;
        }
        // A bias starts at zero, and the first step of training moves it.
        if self.config.default_output == DefaultOutput::PooledOutput
            && checkpoint.is_zero(&format!("{prefix}pooler.dense.bias"))?
        {
            log::warn!(
                "this checkpoint's pooler was never trained, so its pooled_output and default \
                 outputs are a random projection until it is fine-tuned"
            );
        }
        report_unused(&unused, &prefix);
        sentence_transformers::report_prompt(&self.dir);
        Ok(())
    }
}

fn write_weights(
    mut part: PartWriter,
    checkpoint: &Checkpoint,
    mappings: &[Mapping],
) -> Result<(), Error> {
    let specs: Vec<_> = mappings.iter().map(Mapping::spec).collect();
    let mut weights = part.stream_weights(&specs)?;
    for source in mappings.iter().flat_map(|mapping| &mapping.sources) {
        checkpoint.copy(source, &mut weights)?;
    }
    weights.finish()?;
    Ok(part.finish()?)
}

/// Some checkpoints hold the word table and the bias a second time, as the masked-LM head's decoder.
fn is_tied_copy(name: &str) -> bool {
    name.contains(".decoder.")
        || ["vocab_projector.weight", "generator_lm_head.weight"].contains(&name)
}

/// Tells the user what the checkpoint has that the imported model lacks.
fn report_unused(unused: &[&str], prefix: &str) {
    let mut heads = BTreeSet::new();
    let mut in_encoder = Vec::new();
    for name in unused {
        let local_name = name.strip_prefix(prefix).unwrap_or(name);
        match local_name.split('.').next().unwrap_or(local_name) {
            // Ranges that older versions of transformers saved beside the weights.
            _ if name.ends_with(".position_ids") || name.ends_with(".token_type_ids") => {}
            "embeddings" | "encoder" | "transformer" => in_encoder.push(*name),
            "cls" => {
                heads.insert(local_name.trim_end_matches(".weight").trim_end_matches(".bias"));
            }
            head => {
                heads.insert(head);
            }
        }
    }
    if let Some(first) = in_encoder.first() {
        let count = in_encoder.len();
        log::warn!("left out {count} tensors that config.json has no place for, such as {first}");
    }
    if !heads.is_empty() {
        let heads = Vec::from_iter(heads).join(", ");
        log::info!("left out heads that Diptych does not import: {heads}");
    }
}

fn fetch_json<T: DeserializeOwned>(files: &mut dyn Files, name: &str) -> Result<Option<T>, Error> {
    files.fetch(name)?.map(|path| read_json(&path)).transpose()
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = fs::read(path).map_err(ArtifactError::io("read", path))?;
    let without_mark = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(without_mark).map_err(|cause| Error::invalid_checkpoint(path, cause))
}
