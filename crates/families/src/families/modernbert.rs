//! ModernBERT (Warner et al. 2024): pre-norm layers with rotary positions and a gated feed-forward block. Most of
//! them attend only to a window.

use diptych_artifact::{
    Activation, EncoderConfig, LocalAttention, Pooling, PredictionHead, RotaryConfig,
};
use diptych_ops::Gate;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::bert::{self, BASE, BERT, Defaults};
use crate::config_keys::{ConfigError, ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead, SequenceHead};
use crate::names::LayerNames;
use crate::rope_keys::{self, ROPE_PARAMETERS, ROPE_SCALING};
use crate::tokenizer::Tokenizer;

pub(super) const MODERNBERT: Family = Family {
    name: "ModernBERT",
    model_type: "modernbert",
    class: "ModernBert",
    config_keys,
    boundary_id_keys: &[["bos_token_id", "eos_token_id"], ["cls_token_id", "sep_token_id"]],
    prefix: "model.",
    layers: LayerNames {
        outer: &[&[
            ("embeddings.word", "embeddings.tok_embeddings"),
            ("embeddings.norm", "embeddings.norm"),
            ("final_norm", "final_norm"),
            ("pooler", "pooler.dense"),
        ]],
        block_scope: "layers.{}.",
        block: &[
            ("attention.norm", "attn_norm"),
            ("attention.qkv", "attn.Wqkv"),
            ("attention.output", "attn.Wo"),
            ("feed_forward.norm", "mlp_norm"),
            ("feed_forward.expand", "mlp.Wi"),
            ("feed_forward.contract", "mlp.Wo"),
        ],
    },
    has_pooler: false,
    span_head: "classifier",
    sequence_head: SequenceHead {
        transform: Some("head.dense"),
        activation: Activation::GeluErf,
        classifier: "classifier",
    },
    masked_lm_head: MaskedLmHead {
        transform: "head.dense",
        activation: None,
        norm: "head.norm",
        decoder: "decoder",
        bias_owner: "decoder",
    },
    tokenizer: Tokenizer::MODERNBERT,
    accurate_in: AccurateIn::BF16_AND_INT8,
    ..BERT
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LayerType {
    FullAttention,
    SlidingAttention,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ClassifierPooling {
    Cls,
    Mean,
}

/// Published files also have BERT's keys, such as `hidden_act` and `position_embedding_type`, which have no effect.
fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    keys.lacks("a decoder", "causal_mask", false)?;
    let usual =
        Defaults { vocabulary: 50368, intermediate: 1152, layers: 22, positions: 8192, ..BASE };
    bert::size_keys(keys, config, usual)?;
    bert::usual_head_width(keys, "head_dim", config)?;
    keys.activation("hidden_activation", &mut config.activation, "gelu")?;
    keys.or("norm_eps", &mut config.norm_epsilon, 1e-5)?;

    let architecture = &mut config.architecture;
    (architecture.no_position_table, architecture.pre_norm) = (true, true);
    architecture.gate = Some(Gate::First);
    let unbiased = &mut architecture.unbiased;
    keys.negated("norm_bias", &mut unbiased.norms, false)?;
    keys.negated("attention_bias", &mut unbiased.attention, false)?;
    keys.negated("mlp_bias", &mut unbiased.expand, false)?;
    unbiased.contract = unbiased.expand;

    attention_keys(keys, config)?;
    head_keys(keys, config)?;
    dropout_keys(keys, config)
}

/// transformers 4 knows only the keys that transformers 5 takes as defaults, so both sets are written.
fn attention_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    let (depth, architecture) = (config.num_layers, &mut config.architecture);
    EncoderConfig::check_depth(depth).map_err(ConfigError::Invalid)?;
    // Each type of layer has settings of its own, so one for both would be overlooked.
    for table in [ROPE_PARAMETERS, ROPE_SCALING] {
        let both = "one setting of rotary positions for both types of layer";
        keys.value_or(table, Map::new())?;
        keys.lacks(both, &format!("{table}.rope_theta"), Value::Null)?;
    }
    keys.lacks("a scaling of rotary positions", "rope_parameters.rope_type", "default".to_owned())?;
    let global = architecture.rotary.get_or_insert(RotaryConfig::new(160_000.0));
    keys.or("global_rope_theta", &mut global.base, 160_000.0)?;
    rope_keys::unscaled(keys, "rope_parameters.full_attention", global, global.base)?;

    let none = LocalAttention { layers: Vec::new(), radius: 64, rotary: *global };
    let mut local = architecture.local_attention.take().unwrap_or(none);
    let usual_base = if keys.is_null("local_rope_theta") { global.base } else { 10_000.0 };
    keys.or("local_rope_theta", &mut local.rotary.base, usual_base)?;
    let (table, base) = ("rope_parameters.sliding_attention", local.rotary.base);
    rope_keys::unscaled(keys, table, &mut local.rotary, base)?;
    let mut window = 2 * local.radius;
    keys.or("local_attention", &mut window, 128)?;
    local.radius = window / 2;
    keys.alias("sliding_window", &mut local.radius)?;

    let mut period = (1..depth).find(|layer| !local.layers.contains(layer)).unwrap_or(depth);
    keys.or("global_attn_every_n_layers", &mut period, 3)?;
    let types_where = |is_local: &dyn Fn(usize) -> bool| {
        Vec::from_iter((0..depth).map(|layer| match is_local(layer) {
            true => LayerType::SlidingAttention,
            false => LayerType::FullAttention,
        }))
    };
    let mut types = types_where(&|layer| local.layers.contains(&layer));
    keys.or("layer_types", &mut types, types_where(&|layer| !layer.is_multiple_of(period)))?;
    if period == 0 {
        return Err(ConfigError::Invalid("global_attn_every_n_layers is 0".into()));
    } else if types.len() != depth {
        let count = types.len();
        return Err(ConfigError::Invalid(format!("layer_types has {count} of {depth} layers")));
    }
    local.layers = (0..depth).filter(|&at| types[at] == LayerType::SlidingAttention).collect();
    architecture.local_attention = Some(local).filter(|local| !local.layers.is_empty());
    Ok(())
}

fn head_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    let architecture = &mut config.architecture;
    let head = architecture.prediction_head.get_or_insert(PredictionHead {
        norm_bias: !architecture.unbiased.norms,
        norm_epsilon: config.norm_epsilon,
        ..PredictionHead::BERT
    });
    keys.activation("classifier_activation", &mut head.activation, "gelu")?;
    keys.or("classifier_bias", &mut head.dense_bias, false)?;
    keys.or("decoder_bias", &mut head.decoder_bias, true)?;
    let mut pooling = match head.pooling {
        Pooling::Mean => ClassifierPooling::Mean,
        _ => ClassifierPooling::Cls,
    };
    keys.or("classifier_pooling", &mut pooling, ClassifierPooling::Cls)?;
    head.pooling = match pooling {
        ClassifierPooling::Mean => Pooling::Mean,
        ClassifierPooling::Cls => Pooling::First,
    };
    Ok(())
}

fn dropout_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    keys.or("embedding_dropout", &mut config.hidden_dropout, 0.0)?;
    keys.or("attention_dropout", &mut config.attention_dropout, 0.0)?;
    let dropouts = &mut config.dropouts;
    dropouts.attention_output = Some(config.attention_dropout);
    keys.or("mlp_dropout", dropouts.feed_forward_inner.get_or_insert(0.0), 0.0)?;
    dropouts.skips_feed_forward_output = true;
    keys.or("classifier_dropout", dropouts.sequence_head.get_or_insert(0.0), 0.0)?;
    (dropouts.token_head, dropouts.span_head) = (dropouts.sequence_head, dropouts.sequence_head);
    Ok(())
}
