//! How transformers names the weights of its task models' heads.

use diptych_artifact::EncoderConfig;

use super::weight_names::{Mapping, Weights};

/// The weights of a span head.
pub fn span(config: &EncoderConfig) -> Vec<Mapping> {
    let mut weights = Weights::default();
    weights.layer("span", &["qa_outputs"], &[2, config.hidden_size]);
    weights.mappings
}

/// A sequence classifier's first dense layer, unless that is the encoder's pooler, and its last.
pub fn sequence_layers(family: &str) -> (Option<&'static str>, &'static str) {
    match family {
        "distilbert" => (Some("pre_classifier"), "classifier"),
        "roberta" | "xlm-roberta" | "electra" => (Some("classifier.dense"), "classifier.out_proj"),
        _ => (None, "classifier"),
    }
}

/// The weights of a classifier of texts or tokens, from the names of its layers.
pub fn classifier(
    config: &EncoderConfig,
    transform: Option<&str>,
    last: &str,
    logits: usize,
) -> Vec<Mapping> {
    let (width, mut weights) = (config.hidden_size, Weights::default());
    if let Some(transform) = transform {
        weights.layer("transform", &[transform], &[width, width]);
    }
    weights.layer("classifier", &[last], &[logits, width]);
    weights.mappings
}

/// A masked-LM head's dense layer, norm and decoder, and the owner of its bias where the decoder is tied.
pub fn masked_lm_layers(family: &str) -> [&'static str; 4] {
    match family {
        "distilbert" => {
            ["vocab_transform", "vocab_layer_norm", "vocab_projector", "vocab_projector"]
        }
        "roberta" | "xlm-roberta" => {
            ["lm_head.dense", "lm_head.layer_norm", "lm_head.decoder", "lm_head"]
        }
        "electra" => [
            "generator_predictions.dense",
            "generator_predictions.LayerNorm",
            "generator_lm_head",
            "generator_lm_head",
        ],
        _ => [
            "cls.predictions.transform.dense",
            "cls.predictions.transform.LayerNorm",
            "cls.predictions.decoder",
            "cls.predictions",
        ],
    }
}

/// The weights of a masked-LM head whose bias belongs to the layer `bias_owner`.
pub fn masked_lm(config: &EncoderConfig, bias_owner: &str) -> Vec<Mapping> {
    let [transform, norm, ..] = masked_lm_layers(&config.family);
    let mut weights = Weights::default();
    weights.layer("transform", &[transform], &[config.embedding_size, config.hidden_size]);
    weights.layer("norm", &[norm], &[config.embedding_size]);
    weights.push("decoder", &[bias_owner], "bias", &[config.vocab_size]);
    weights.mappings
}
