//! The default and the maximum length of a packed row.

use std::path::Path;

use diptych_artifact::EncoderConfig;
use serde_json::Value;

use super::source::Source;

/// The row length of TF Hub's preprocessors.
const DEFAULT_SEQ_LENGTH: usize = 128;
/// BERT's limit, for a tokenizer that comes with no network and states none.
const USUAL_MAX_SEQ_LENGTH: usize = 512;

/// The positions that tokens can use.
pub(super) fn maximum(source: &Source, model_config: &Value) -> usize {
    let network = diptych_families::of_config_json(model_config)
        .and_then(|family| family.read_config(model_config));
    (network.ok().map(|network| lengthened(network, &source.module).max_seq_length()))
        .or_else(|| length(&model_config["max_position_embeddings"]))
        .or_else(|| length(&source.settings["model_max_length"]))
        .unwrap_or(USUAL_MAX_SEQ_LENGTH)
}

/// The `network`, with room for the length that sentence-transformers' `module` asks for, if no position table limits it.
pub(crate) fn lengthened(mut network: EncoderConfig, module: &Value) -> EncoderConfig {
    let mut source = Source::empty(Path::new(""));
    source.module = module.clone();
    if network.architecture.no_position_table {
        let asked = stated(&source).unwrap_or(0).min(i32::MAX as usize);
        network.position_table_size = network.position_table_size.max(asked);
    }
    network
}

/// A sentence-transformers model must cut text where that library does, or its embeddings would differ.
pub(super) fn default(source: &Source, maximum: usize) -> usize {
    let most = if source.module.is_object() { maximum } else { maximum.min(DEFAULT_SEQ_LENGTH) };
    stated(source).unwrap_or(most).min(most)
}

/// Where transformers or sentence-transformers cuts a row.
pub(super) fn stated(source: &Source) -> Option<usize> {
    let (module, settings) = (&source.module, &source.settings);
    let places = [
        source.argument("max_length"),
        &module["processor_kwargs"]["model_max_length"],
        &module["max_seq_length"],
        &settings["model_max_length"],
        &settings["max_len"],
    ];
    length(places.into_iter().find(|value| !value.is_null())?)
}

/// transformers writes "no limit" as 1e30, which is no length.
fn length(value: &Value) -> Option<usize> {
    value.as_u64().and_then(|length| u32::try_from(length).ok()).map(|length| length as usize)
}
