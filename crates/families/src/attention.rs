//! How each layer of an encoder attends: its window, and the terms that tell it the tokens' positions.

use diptych_artifact::{DisentangledConfig, EncoderConfig, RotaryConfig};
use diptych_ops::{
    AttentionSpec, Dense, DisentangledPositions, Norm, PositionProjection, RelativeBias, Rotary,
    Schema, Table,
};

use crate::declare::norm;
use crate::names::block_layer;

/// The weights for relative positions, which all layers share. They count among the embeddings.
pub(crate) struct RelativePositions {
    bias: Option<RelativeBias>,
    disentangled: Option<(DisentangledConfig, Table, Option<Norm>)>,
}

impl RelativePositions {
    pub fn declare(config: &EncoderConfig, schema: &mut Schema) -> Self {
        let (architecture, hidden) = (&config.architecture, config.hidden_size);
        let bias = architecture.relative_bias.map(|bias| {
            let table = schema.table("embeddings.relative_bias", bias.buckets, config.num_heads);
            RelativeBias::new(&table, bias.max_distance)
        });
        let disentangled = architecture.disentangled.map(|own| {
            let table = schema.table("embeddings.relative_position", 2 * own.span, hidden);
            (own, table, own.norm.then(|| norm(schema, "embeddings.relative_norm", hidden, config)))
        });
        Self { bias, disentangled }
    }

    /// The attention of the block `index`, which projects tokens by `qkv`. It declares the block's own projections of
    /// positions, if it has any.
    pub fn declare_attention(
        &self,
        config: &EncoderConfig,
        index: usize,
        qkv: &Dense,
        schema: &mut Schema,
    ) -> AttentionSpec {
        let mut spec = AttentionSpec::new(config.num_heads).dropout(config.attention_dropout);
        spec.rotary = config.architecture.rotary.map(rotary);
        spec.relative_bias = self.bias.clone();
        if let Some((own, table, norm)) = &self.disentangled {
            let hidden = config.hidden_size;
            let mut projection = |member, first_output| match own.shares_projections {
                true => PositionProjection::new(qkv, first_output),
                false => PositionProjection::new(
                    &schema.dense(block_layer(index, member), hidden, hidden),
                    0,
                ),
            };
            let mut positions = DisentangledPositions::new(table);
            positions.keys =
                own.content_to_position.then(|| projection("attention.position_key", hidden));
            positions.queries =
                own.position_to_content.then(|| projection("attention.position_query", 0));
            positions.norm = norm.clone();
            positions.dropout = config.hidden_dropout;
            positions.max_distance = own.max_distance;
            // The scale allows for the variance of each term of the score.
            let terms =
                1 + usize::from(own.content_to_position) + usize::from(own.position_to_content);
            spec.scale = Some(((terms * hidden / config.num_heads) as f32).sqrt().recip());
            spec.disentangled = Some(positions);
        }
        spec
    }
}

/// The attention of `layer`: that of its block, within a window if the layer is a local one.
pub(crate) fn of_layer(config: &EncoderConfig, layer: usize, spec: AttentionSpec) -> AttentionSpec {
    match &config.architecture.local_attention {
        Some(local) if local.layers.contains(&layer) => {
            spec.window(local.radius).rotary(rotary(local.rotary))
        }
        _ => spec,
    }
}

fn rotary(RotaryConfig { base, scaling }: RotaryConfig) -> Rotary {
    Rotary::new(base).scaling(scaling)
}
