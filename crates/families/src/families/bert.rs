//! BERT (Devlin et al. 2019). The other families are described by how they differ from it.

use diptych_artifact::{Activation, EncoderConfig};

use crate::config_keys::{ConfigKeys, Result};
use crate::family::{Family, MaskedLmHead, SequenceHead};
use crate::names::{LayerNames, Name};
use crate::tokenizer::Tokenizer;

/// BERT, which is also the family of Google's checkpoints and of TF Hub's encoders.
pub const BERT: Family = Family {
    name: "BERT",
    model_type: "bert",
    class: "Bert",
    config_keys,
    positions_follow_padding: false,
    related_types: &[],
    prefix: "bert.",
    layers: LayerNames {
        outer: &[OUTER_LAYERS],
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
    has_pooler: true,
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
};

pub(super) const OUTER_LAYERS: &[Name] = &[
    ("embeddings.word", "embeddings.word_embeddings"),
    ("embeddings.position", "embeddings.position_embeddings"),
    ("embeddings.type", "embeddings.token_type_embeddings"),
    ("embeddings.norm", "embeddings.LayerNorm"),
    // This is ELECTRA's name. Some BERTs of TF Hub have the layer too, though transformers' BERT does not.
    ("embeddings.projection", "embeddings_project"),
    ("pooler", "pooler.dense"),
];

/// The sizes that a family's class has when `config.json` leaves them out.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub vocabulary: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub heads: usize,
}

pub(super) const BASE: Sizes =
    Sizes { vocabulary: 30522, hidden: 768, intermediate: 3072, heads: 12 };

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    shared_keys(keys, config, BASE)
}

/// The keys that all families but DistilBERT have.
pub(super) fn shared_keys(
    keys: &mut ConfigKeys<'_>,
    config: &mut EncoderConfig,
    usual: Sizes,
) -> Result {
    keys.only("position_embedding_type", "absolute".to_owned())?;
    keys.or("hidden_size", &mut config.hidden_size, usual.hidden)?;
    config.embedding_size = config.hidden_size;
    keys.or("vocab_size", &mut config.vocab_size, usual.vocabulary)?;
    keys.or("intermediate_size", &mut config.intermediate_size, usual.intermediate)?;
    keys.or("num_hidden_layers", &mut config.num_layers, 12)?;
    keys.or("num_attention_heads", &mut config.num_heads, usual.heads)?;
    keys.or("max_position_embeddings", &mut config.position_table_size, 512)?;
    keys.activation("hidden_act", &mut config.activation, "gelu")?;
    keys.or("hidden_dropout_prob", &mut config.hidden_dropout, 0.1)?;
    keys.or("attention_probs_dropout_prob", &mut config.attention_dropout, 0.1)?;
    keys.optional("classifier_dropout", &mut config.dropouts.sequence_head)?;
    config.dropouts.token_head = config.dropouts.sequence_head;
    keys.or("type_vocab_size", &mut config.type_vocab_size, 2)?;
    keys.or("layer_norm_eps", &mut config.norm_epsilon, 1e-12)?;
    keys.refuse_to_write_if(config.type_vocab_size == 0, "every token needs a type embedding")
}
