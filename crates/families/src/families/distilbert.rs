//! DistilBERT (Sanh et al. 2019): BERT without type embeddings or a pooler, under other names.

use diptych_artifact::{Activation, EncoderConfig};

use super::bert::{BASE, BERT};
use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead, SequenceHead};
use crate::names::LayerNames;
use crate::tokenizer::Tokenizer;

pub(super) const DISTILBERT: Family = Family {
    name: "DistilBERT",
    model_type: "distilbert",
    class: "DistilBert",
    config_keys,
    prefix: "distilbert.",
    layers: LayerNames {
        block_scope: "transformer.layer.{}.",
        block: &[
            ("attention.qkv", "attention.q_lin"),
            ("attention.qkv", "attention.k_lin"),
            ("attention.qkv", "attention.v_lin"),
            ("attention.output", "attention.out_lin"),
            ("attention.norm", "sa_layer_norm"),
            ("feed_forward.expand", "ffn.lin1"),
            ("feed_forward.contract", "ffn.lin2"),
            ("feed_forward.norm", "output_layer_norm"),
        ],
        ..BERT.layers
    },
    has_pooler: false,
    sequence_head: SequenceHead {
        transform: Some("pre_classifier"),
        activation: Activation::Relu,
        classifier: "classifier",
    },
    masked_lm_head: MaskedLmHead {
        transform: "vocab_transform",
        activation: None,
        norm: "vocab_layer_norm",
        decoder: "vocab_projector",
        bias_owner: "vocab_projector",
    },
    tokenizer: Tokenizer::DISTILBERT,
    accurate_in: AccurateIn::BF16_AND_INT8,
    ..BERT
};

/// No key sets the norms' epsilon, which is always 1e-12.
fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    keys.only("position_embedding_type", "absolute".to_owned())?;
    keys.or("dim", &mut config.hidden_size, BASE.hidden)?;
    keys.alias("hidden_size", &mut config.hidden_size)?;
    config.embedding_size = config.hidden_size;
    keys.or("vocab_size", &mut config.vocab_size, BASE.vocabulary)?;
    keys.or("hidden_dim", &mut config.intermediate_size, BASE.intermediate)?;
    keys.or("n_layers", &mut config.num_layers, 6)?;
    keys.alias("num_hidden_layers", &mut config.num_layers)?;
    keys.or("n_heads", &mut config.num_heads, BASE.heads)?;
    keys.alias("num_attention_heads", &mut config.num_heads)?;
    keys.or("max_position_embeddings", &mut config.position_table_size, 512)?;
    keys.activation("activation", &mut config.activation, "gelu")?;
    keys.or("dropout", &mut config.hidden_dropout, 0.1)?;
    keys.or("attention_dropout", &mut config.attention_dropout, 0.1)?;
    let dropouts = &mut config.dropouts;
    dropouts.skips_attention_output = true;
    keys.or(
        "seq_classif_dropout",
        dropouts.sequence_head.get_or_insert(config.hidden_dropout),
        0.2,
    )?;
    keys.or("qa_dropout", dropouts.span_head.get_or_insert(0.0), 0.1)
}
