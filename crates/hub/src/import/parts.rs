//! Writes an encoder and its heads from a checkpoint, and says what was left out.

use std::collections::BTreeSet;
use std::path::Path;

use diptych_artifact::layout::MASKED_LM;
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{DefaultOutput, EncoderConfig, ModelWriter, PartWriter};
use serde_json::Value;

use super::checkpoint::Checkpoint;
use super::heads;
use super::weight_names::{self, Mapping};
use crate::Error;

/// A checkpoint, and the settings that its tensors do not show.
pub(super) struct Parts<'a> {
    pub checkpoint: &'a Checkpoint,
    /// Whether there is a pooler is yet to be seen.
    pub config: EncoderConfig,
    /// What `default` is, if not the pooler's output.
    pub default_output: Option<DefaultOutput>,
    /// Where the checkpoint's own tokenizer cuts a row.
    pub cut_length: Option<usize>,
    /// What transformers' `config.json` says of the heads.
    pub json: &'a Value,
    pub config_file: &'a Path,
}

impl Parts<'_> {
    pub fn write(self, preprocessor: &PreprocessorFiles, model: &ModelWriter) -> Result<(), Error> {
        let Self { checkpoint, mut config, default_output, cut_length, json, config_file } = self;
        let prefix = weight_names::prefix(checkpoint, &config.family);
        if checkpoint.names().any(|name| name.starts_with(&format!("{prefix}pooler.dense."))) {
            config.has_pooler = true;
            config.default_output = DefaultOutput::PooledOutput;
        }
        config.default_output = default_output.unwrap_or(config.default_output);

        let encoder_weights = weight_names::encoder(&config, &prefix);
        let heads = heads::Source {
            checkpoint,
            encoder: &config,
            prefix: &prefix,
            cut_length: cut_length.filter(|&length| length < config.max_seq_length()),
            json,
            json_file: config_file,
        }
        .heads()?;
        let mappings = encoder_weights.iter().chain(heads.iter().flat_map(|head| &head.weights));
        let mut unused = checkpoint.check(mappings, config_file)?;
        if heads.iter().any(|head| head.kind == MASKED_LM) {
            unused.retain(|name| !is_tied_copy(name));
        }

        preprocessor.write(model.preprocessor_dir())?;
        let encoder =
            PartWriter::encoder(model.encoder_dir(), &config, &preprocessor.fingerprint())?;
        write_weights(encoder, checkpoint, &encoder_weights)?;
        for head in heads {
            let part = PartWriter::create(
                model.head_dir(head.name)?,
                head.kind,
                &head.config,
                head.signature,
            )?;
            write_weights(part, checkpoint, &head.weights)?;
        }
        // A bias starts at zero, and the first step of training moves it.
        if config.default_output == DefaultOutput::PooledOutput
            && checkpoint.is_zero(&format!("{prefix}pooler.dense.bias"))?
        {
            log::warn!(
                "this checkpoint's pooler was never trained, so its pooled_output and default \
                 outputs are a random projection until it is fine-tuned"
            );
        }
        report_unused(&unused, &prefix);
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
