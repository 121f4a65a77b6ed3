//! GTE (Zhang et al. 2024): BERT with rotary positions and a gated feed-forward block.

use diptych_artifact::{Activation, EncoderConfig, RotaryConfig};
use diptych_ops::Gate;

use super::bert::{self, BASE, BERT, Defaults};
use super::nomic_bert::with_module_names;
use crate::config_keys::{ConfigError, ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead};
use crate::names::LayerNames;
use crate::rope_keys;
use crate::tokenizer::Tokenizer;

/// The `model_type` under which GTE was published, with code of its own.
const OLDER_TYPE: &str = "new";

pub(super) const GTE: Family = Family {
    name: "GTE",
    model_type: "gte",
    older_types: &[OLDER_TYPE],
    class: "Gte",
    config_keys,
    prefix: "gte.",
    layers: LayerNames {
        block: &[
            ("attention.qkv", "attention.qkv_proj"),
            ("attention.output", "attention.o_proj"),
            ("attention.norm", "attn_ln"),
            ("feed_forward.expand", "mlp.up_gate_proj"),
            ("feed_forward.contract", "mlp.down_proj"),
            ("feed_forward.norm", "mlp_ln"),
        ],
        ..BERT.layers
    },
    as_saved: |mut family, saved| {
        if (saved.has_module)("layer_norm") {
            family.masked_lm_head.norm = "lm_head.layer_norm";
        }
        with_module_names(family, saved)
    },
    has_pooler: false,
    has_span_class: false,
    masked_lm_head: MaskedLmHead {
        transform: "lm_head.dense",
        activation: Some(Activation::GeluErf),
        norm: "lm_head.norm",
        decoder: "lm_head.decoder",
        bias_owner: "lm_head.decoder",
    },
    tokenizer: Tokenizer::XLM_ROBERTA,
    accurate_in: AccurateIn::F32_ONLY,
    ..BERT
};

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    // GTE's own code has these switches, which transformers ignores.
    keys.only("position_embedding_type", "rope".to_owned())?;
    keys.lacks("RMSNorm", "layer_norm_type", "layer_norm".to_owned())?;
    keys.lacks("an attention scale that depends on the length", "logn_attention_scale", false)?;
    keys.only("pack_qkv", true)?;

    let (vocabulary, positions, base) = match keys.value_or("model_type", String::new())? {
        model_type if model_type == OLDER_TYPE => (30528, 2048, 10_000.0),
        _ => (250_048, 8192, 160_000.0),
    };
    let usual = Defaults { vocabulary, positions, attention_dropout: 0.0, ..BASE };
    bert::layer_keys(keys, config, usual)?;
    bert::classifier_dropout_key(keys, config)?;
    keys.or("type_vocab_size", &mut config.type_vocab_size, 1)?;
    keys.or("layer_norm_eps", &mut config.norm_epsilon, usual.epsilon)?;
    bert::usual_head_width(keys, "head_dim", config)?;
    config.dropouts.feed_forward_inner = Some(config.hidden_dropout);

    let (head_width, architecture) = (bert::head_width(config), &mut config.architecture);
    (architecture.no_position_table, architecture.gate) = (true, Some(Gate::Second));
    architecture.unbiased.expand = true;
    let base = keys.value_or("rope_theta", base)?;
    let rotary = architecture.rotary.get_or_insert(RotaryConfig::new(base));
    rotary_keys(keys, rotary, base, head_width)
}

/// GTE's own `ntk` scaling is transformers' `linear` scaling of a greater base, so it is written as that.
fn rotary_keys(
    keys: &mut ConfigKeys<'_>,
    rotary: &mut RotaryConfig,
    default_base: f32,
    head_width: usize,
) -> Result {
    let table = rope_keys::table(keys);
    let key = |name| format!("{table}.{name}");
    let own = if rotary.scaling == 1.0 { "default" } else { "linear" };
    let older = keys.value_or(&key("type"), own.to_owned())?;
    let kind = keys.value_or(&key("rope_type"), older)?;
    if !["linear", "ntk"].contains(&kind.as_str()) {
        return rope_keys::unscaled(keys, table, rotary, default_base);
    }
    keys.or(&key("rope_type"), &mut kind.clone(), String::new())?;
    keys.lacks("mixed NTK scaling", &key("mixed_b"), serde_json::Value::Null)?;
    rope_keys::base(keys, table, rotary, default_base)?;
    let mut factor = Some(rotary.scaling);
    keys.optional(&key("factor"), &mut factor)?;
    let factor = factor.ok_or_else(|| ConfigError::Invalid(format!("{table} has no factor")))?;
    rotary.scaling = factor;
    if kind == "ntk" {
        let scaling = factor.powf(2.0 / head_width as f32);
        *rotary = RotaryConfig { base: rotary.base * factor, scaling };
    }
    Ok(())
}
