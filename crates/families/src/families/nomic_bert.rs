//! NomicBERT (Nussbaum et al. 2024): BERT with rotary positions and SwiGLU, whose dense layers have no biases.

use diptych_artifact::{EncoderConfig, RotaryConfig, Unbiased};
use diptych_ops::Gate;
use serde_json::Value;

use super::bert::{self, BASE, BERT, Defaults};
use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead, Saved};
use crate::names::LayerNames;
use crate::rope_keys;

pub(super) const NOMIC_BERT: Family = Family {
    name: "NomicBERT",
    model_type: "nomic_bert",
    class: "NomicBert",
    config_keys,
    prefix: "nomic_bert.",
    layers: LayerNames {
        outer: &[&[
            ("embeddings.word", "embeddings.word_embeddings"),
            ("embeddings.type", "embeddings.token_type_embeddings"),
            ("embeddings.norm", "emb_ln"),
            ("pooler", "pooler.dense"),
        ]],
        block_scope: "encoder.layers.{}.",
        block: &[
            ("attention.qkv", "attn.Wqkv"),
            ("attention.output", "attn.out_proj"),
            ("attention.norm", "norm1"),
            ("feed_forward.expand", "mlp.fc11"),
            ("feed_forward.expand", "mlp.fc12"),
            ("feed_forward.contract", "mlp.fc2"),
            ("feed_forward.norm", "norm2"),
        ],
    },
    as_saved: with_module_names,
    has_pooler: false,
    has_span_class: false,
    masked_lm_head: MaskedLmHead {
        norm: "cls.predictions.transform.layer_norm",
        ..BERT.masked_lm_head
    },
    accurate_in: AccurateIn::F32_ONLY,
    ..BERT
};

/// The `family` with [`MODULE_NAMES`], if the checkpoint has those.
pub(super) fn with_module_names(family: Family, saved: &Saved<'_>) -> Family {
    if (saved.has_module)("self_attn") { Family { layers: MODULE_NAMES, ..family } } else { family }
}

/// The names of transformers' own modules, here and in GTE. It usually renames them when it loads and saves.
const MODULE_NAMES: LayerNames = LayerNames {
    outer: &[bert::EMBEDDINGS, bert::PROJECTION_AND_POOLER],
    block_scope: "layers.{}.",
    block: &[
        ("attention.qkv", "self_attn.q_proj"),
        ("attention.qkv", "self_attn.k_proj"),
        ("attention.qkv", "self_attn.v_proj"),
        ("attention.output", "self_attn.o_proj"),
        ("attention.norm", "post_attention_layernorm"),
        ("feed_forward.expand", "mlp.up_proj"),
        ("feed_forward.expand", "mlp.gate_proj"),
        ("feed_forward.contract", "mlp.down_proj"),
        ("feed_forward.norm", "post_mlp_layernorm"),
    ],
};

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    refuse_other_networks(keys)?;
    // Older files have GPT-2's names for the keys, which count where the newer name is absent.
    let usual = Defaults {
        vocabulary: 30528,
        hidden: keys.value_or("n_embd", BASE.hidden)?,
        intermediate: keys.value_or("n_inner", BASE.intermediate)?,
        layers: keys.value_or("n_layer", BASE.layers)?,
        heads: keys.value_or("n_head", BASE.heads)?,
        positions: keys.value_or("n_positions", 2048)?,
        activation: match keys.value_or("activation_function", "swiglu".to_owned())?.as_str() {
            "swiglu" => "silu",
            "geglu" => "gelu",
            _ => {
                let what = "a feed-forward block other than SwiGLU and GeGLU";
                return Err(keys.refusal(what, "activation_function"));
            }
        },
        hidden_dropout: keys.value_or("resid_pdrop", 0.0)?,
        attention_dropout: keys.value_or("attn_pdrop", 0.0)?,
        epsilon: keys.value_or("layer_norm_epsilon", BASE.epsilon)?,
    };
    bert::layer_keys(keys, config, usual)?;
    bert::classifier_dropout_key(keys, config)?;
    bert::type_and_norm_keys(keys, config, usual)?;
    bert::usual_head_width(keys, "head_dim", config)?;

    let architecture = &mut config.architecture;
    (architecture.no_position_table, architecture.gate) = (true, Some(Gate::Second));
    architecture.unbiased =
        Unbiased { norms: false, attention: true, expand: true, contract: true };
    let base = keys.value_or("rope_theta", keys.value_or("rotary_emb_base", 1000.0)?)?;
    let rotary = architecture.rotary.get_or_insert(RotaryConfig::new(base));
    rope_keys::unscaled(keys, rope_keys::table(keys), rotary, base)
}

/// Nomic's own code has these switches, which transformers ignores.
fn refuse_other_networks(keys: &ConfigKeys<'_>) -> Result {
    keys.lacks("a rotation of only part of each head", "rotary_emb_fraction", 1.0)?;
    for key in ["rotary_scaling_factor", "rotary_emb_scale_base"] {
        keys.lacks("a scaling of rotary positions", key, Value::Null)?;
    }
    let switches = [
        ("a decoder", "causal"),
        ("a pre-norm NomicBERT", "prenorm"),
        ("attention in parallel with the feed-forward block", "parallel_block"),
        ("an interleaved rotation", "rotary_emb_interleaved"),
        ("RMSNorm", "use_rms_norm"),
        ("a NomicBERT with biases", "qkv_proj_bias"),
        ("a NomicBERT with biases", "mlp_fc1_bias"),
        ("a NomicBERT with biases", "mlp_fc2_bias"),
    ];
    switches.into_iter().try_for_each(|(what, key)| keys.lacks(what, key, false))
}
