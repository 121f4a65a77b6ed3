//! BERT (Devlin et al. 2019). The other families are described by how they differ from it.

use diptych_artifact::{Activation, EncoderConfig};

use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead, SequenceHead};
use crate::names::{LayerNames, Name};
use crate::tokenizer::Tokenizer;

/// BERT, which is also the family of Google's checkpoints and of TF Hub's encoders.
pub const BERT: Family = Family {
    name: "BERT",
    model_type: "bert",
    older_types: &[],
    class: "Bert",
    config_keys,
    boundary_id_keys: &[],
    prefix: "bert.",
    layers: LayerNames {
        outer: &[EMBEDDINGS, PROJECTION_AND_POOLER],
        block_scope: "encoder.layer.{}.",
        block: &[
            ("attention.qkv", "attention.self.query"),
            ("attention.qkv", "attention.self.key"),
            ("attention.qkv", "attention.self.value"),
            ("attention.output", "attention.output.dense"),
            ("attention.norm", "attention.output.LayerNorm"),
            ("feed_forward.expand", "intermediate.dense"),
            ("feed_forward.contract", "output.dense"),
            ("feed_forward.norm", "output.LayerNorm"),
        ],
    },
    as_saved: |family, _| family,
    has_pooler: true,
    has_span_class: true,
    span_head: "qa_outputs",
    token_head: "classifier",
    sequence_head: SequenceHead {
        transform: None,
        activation: Activation::Tanh,
        classifier: "classifier",
    },
    masked_lm_head: MaskedLmHead {
        transform: "cls.predictions.transform.dense",
        activation: None,
        norm: "cls.predictions.transform.LayerNorm",
        decoder: "cls.predictions.decoder",
        bias_owner: "cls.predictions",
    },
    tokenizer: Tokenizer::BERT,
    substitutes_for: None,
    accurate_in: AccurateIn::BF16_AND_INT8,
};

pub(super) const EMBEDDINGS: &[Name] = &[
    ("embeddings.word", "embeddings.word_embeddings"),
    ("embeddings.position", "embeddings.position_embeddings"),
    ("embeddings.type", "embeddings.token_type_embeddings"),
    ("embeddings.norm", "embeddings.LayerNorm"),
];

pub(super) const PROJECTION_AND_POOLER: &[Name] = &[
    // This is ELECTRA's name. Some BERTs of TF Hub have the layer too, though transformers' BERT does not.
    ("embeddings.projection", "embeddings_project"),
    ("pooler", "pooler.dense"),
];

/// What a family's class has when `config.json` leaves it out.
#[derive(Clone, Copy)]
pub(super) struct Defaults {
    pub vocabulary: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub layers: usize,
    pub heads: usize,
    pub positions: usize,
    pub activation: &'static str,
    pub hidden_dropout: f32,
    pub attention_dropout: f32,
    pub epsilon: f32,
}

pub(super) const BASE: Defaults = Defaults {
    vocabulary: 30522,
    hidden: 768,
    intermediate: 3072,
    layers: 12,
    heads: 12,
    positions: 512,
    activation: "gelu",
    hidden_dropout: 0.1,
    attention_dropout: 0.1,
    epsilon: 1e-12,
};

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    shared_keys(keys, config, BASE)
}

/// All of BERT's keys.
pub(super) fn shared_keys(
    keys: &mut ConfigKeys<'_>,
    config: &mut EncoderConfig,
    usual: Defaults,
) -> Result {
    keys.only("position_embedding_type", "absolute".to_owned())?;
    layer_keys(keys, config, usual)?;
    classifier_dropout_key(keys, config)?;
    type_and_norm_keys(keys, config, usual)
}

/// The sizes, which all families but DistilBERT spell alike.
pub(super) fn size_keys(
    keys: &mut ConfigKeys<'_>,
    config: &mut EncoderConfig,
    usual: Defaults,
) -> Result {
    keys.or("hidden_size", &mut config.hidden_size, usual.hidden)?;
    config.embedding_size = config.hidden_size;
    keys.or("vocab_size", &mut config.vocab_size, usual.vocabulary)?;
    keys.or("intermediate_size", &mut config.intermediate_size, usual.intermediate)?;
    keys.or("num_hidden_layers", &mut config.num_layers, usual.layers)?;
    keys.or("num_attention_heads", &mut config.num_heads, usual.heads)?;
    keys.or("max_position_embeddings", &mut config.position_table_size, usual.positions)
}

/// The sizes, the activation and the layers' dropout rates.
pub(super) fn layer_keys(
    keys: &mut ConfigKeys<'_>,
    config: &mut EncoderConfig,
    usual: Defaults,
) -> Result {
    size_keys(keys, config, usual)?;
    keys.activation("hidden_act", &mut config.activation, usual.activation)?;
    keys.or("hidden_dropout_prob", &mut config.hidden_dropout, usual.hidden_dropout)?;
    keys.or("attention_probs_dropout_prob", &mut config.attention_dropout, usual.attention_dropout)
}

/// The dropout rate of the classifiers of texts and of tokens.
pub(super) fn classifier_dropout_key(
    keys: &mut ConfigKeys<'_>,
    config: &mut EncoderConfig,
) -> Result {
    keys.optional("classifier_dropout", &mut config.dropouts.sequence_head)?;
    config.dropouts.token_head = config.dropouts.sequence_head;
    Ok(())
}

/// The norms' epsilon, and the size of a type table that the class cannot do without.
pub(super) fn type_and_norm_keys(
    keys: &mut ConfigKeys<'_>,
    config: &mut EncoderConfig,
    usual: Defaults,
) -> Result {
    keys.or("type_vocab_size", &mut config.type_vocab_size, 2)?;
    keys.or("layer_norm_eps", &mut config.norm_epsilon, usual.epsilon)?;
    keys.refuse_to_write_if(config.type_vocab_size == 0, "every token needs a type embedding")
}

/// Refuses a `key` that gives the heads another width than the usual one.
pub(super) fn usual_head_width(keys: &ConfigKeys<'_>, key: &str, config: &EncoderConfig) -> Result {
    let what = "a head width other than the hidden size divided by the number of heads";
    keys.lacks(what, key, head_width(config))
}

/// The width of an attention head, in a config that has not been validated.
pub(super) fn head_width(config: &EncoderConfig) -> usize {
    config.hidden_size / config.num_heads.max(1)
}
