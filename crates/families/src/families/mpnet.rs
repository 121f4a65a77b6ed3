//! MPNet (Song et al. 2020): RoBERTa without type embeddings, whose attention has a bias by relative position.

use diptych_artifact::{EncoderConfig, RelativeBiasConfig};

use super::bert::{self, BASE, BERT, Defaults};
use super::roberta::ROBERTA;
use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family};
use crate::names::LayerNames;
use crate::tokenizer::Tokenizer;

pub(super) const MPNET: Family = Family {
    name: "MPNet",
    model_type: "mpnet",
    class: "MPNet",
    config_keys,
    prefix: "mpnet.",
    layers: LayerNames {
        outer: &[
            bert::EMBEDDINGS,
            bert::PROJECTION_AND_POOLER,
            &[("embeddings.relative_bias", "encoder.relative_attention_bias")],
        ],
        block: &[
            ("attention.qkv", "attention.attn.q"),
            ("attention.qkv", "attention.attn.k"),
            ("attention.qkv", "attention.attn.v"),
            ("attention.output", "attention.attn.o"),
            ("attention.norm", "attention.LayerNorm"),
            ("feed_forward.expand", "intermediate.dense"),
            ("feed_forward.contract", "output.dense"),
            ("feed_forward.norm", "output.LayerNorm"),
        ],
        ..BERT.layers
    },
    tokenizer: Tokenizer::MPNET,
    accurate_in: AccurateIn::BF16_AND_INT8,
    ..ROBERTA
};

/// transformers fixes the first position and the buckets' bounds, whatever the file says.
fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    const BIAS: RelativeBiasConfig = RelativeBiasConfig { buckets: 32, max_distance: 128 };
    bert::layer_keys(keys, config, Defaults { vocabulary: 30527, ..BASE })?;
    keys.or("layer_norm_eps", &mut config.norm_epsilon, 1e-12)?;
    keys.only("relative_attention_num_buckets", BIAS.buckets)?;
    config.first_position = 2;
    config.architecture.relative_bias = Some(BIAS);
    config.dropouts.before_transform = true;
    Ok(())
}
