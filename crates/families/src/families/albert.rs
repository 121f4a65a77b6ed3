//! ALBERT (Lan et al. 2020): BERT with narrow embeddings, whose layers share their weights.

use diptych_artifact::{EncoderConfig, SharedLayers};

use super::bert::{self, BASE, BERT, Defaults};
use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead};
use crate::names::LayerNames;
use crate::tokenizer::Tokenizer;

/// ALBERT, which is also the family of TF Hub's ALBERT encoders.
pub const ALBERT: Family = Family {
    name: "ALBERT",
    model_type: "albert",
    class: "Albert",
    config_keys,
    boundary_id_keys: &[["bos_token_id", "eos_token_id"]],
    prefix: "albert.",
    layers: LayerNames {
        outer: &[
            bert::EMBEDDINGS,
            &[
                ("embeddings.projection", "encoder.embedding_hidden_mapping_in"),
                ("pooler", "pooler"),
            ],
        ],
        block_scope: "encoder.albert_layer_groups.{}.albert_layers.{in_group}.",
        block: &[
            ("attention.qkv", "attention.query"),
            ("attention.qkv", "attention.key"),
            ("attention.qkv", "attention.value"),
            ("attention.output", "attention.dense"),
            ("attention.norm", "attention.LayerNorm"),
            ("feed_forward.expand", "ffn"),
            ("feed_forward.contract", "ffn_output"),
            ("feed_forward.norm", "full_layer_layer_norm"),
        ],
    },
    masked_lm_head: MaskedLmHead {
        transform: "predictions.dense",
        activation: None,
        norm: "predictions.LayerNorm",
        decoder: "predictions.decoder",
        bias_owner: "predictions",
    },
    tokenizer: Tokenizer::ALBERT,
    accurate_in: AccurateIn::BF16,
    ..BERT
};

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    keys.only("position_embedding_type", "absolute".to_owned())?;
    let one_block = SharedLayers { groups: 1, group_size: 1 };
    let mut shared = config.architecture.shared_layers.unwrap_or(one_block);
    keys.or("num_hidden_groups", &mut shared.groups, 1)?;
    keys.or("inner_group_num", &mut shared.group_size, 1)?;

    let mut embedding_size = config.embedding_size;
    let xxlarge = Defaults {
        vocabulary: 30000,
        hidden: 4096,
        intermediate: 16384,
        heads: 64,
        activation: "gelu_new",
        hidden_dropout: 0.0,
        attention_dropout: 0.0,
        ..BASE
    };
    // `num_hidden_layers` counts steps, each of which runs a whole group.
    config.num_layers /= shared.group_size.max(1);
    bert::layer_keys(keys, config, xxlarge)?;
    config.num_layers = config.num_layers.saturating_mul(shared.group_size.max(1));
    keys.or("embedding_size", &mut embedding_size, 128)?;
    config.embedding_size = embedding_size;
    bert::type_and_norm_keys(keys, config, xxlarge)?;
    config.architecture.shared_layers = Some(shared);
    config.architecture.always_projects = embedding_size == config.hidden_size;

    let dropouts = &mut config.dropouts;
    dropouts.skips_feed_forward_output = true;
    let rate = dropouts.sequence_head.get_or_insert(config.hidden_dropout);
    keys.or("classifier_dropout_prob", rate, 0.1)?;
    dropouts.token_head = dropouts.sequence_head;
    Ok(())
}
