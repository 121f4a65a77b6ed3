//! Where an encoder's layers depart from BERT's.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::functions::Gate;
use crate::{Activation, Pooling};

/// Where an encoder's layers depart from BERT's. The default is BERT.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Architecture {
    /// Whether the embeddings lack a position table. `position_table_size` then only limits a sequence's length.
    #[serde(skip_serializing_if = "Not::not")]
    pub no_position_table: bool,
    /// Whether a projection follows the embeddings even if they are as wide as the layers, as in ALBERT.
    #[serde(skip_serializing_if = "Not::not")]
    pub always_projects: bool,
    /// Whether each norm comes before its half of a layer, and not after the residual connection. The first layer
    /// then relies on the embeddings' norm, and one more norm follows the last layer.
    #[serde(skip_serializing_if = "Not::not")]
    pub pre_norm: bool,
    /// The half of the feed-forward block's first layer that is the gate, if the block is gated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    /// The layers that add no bias.
    #[serde(skip_serializing_if = "Unbiased::is_none")]
    pub unbiased: Unbiased,
    /// The rotary positions of queries and keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotary: Option<RotaryConfig>,
    /// The layers whose attention sees only a window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_attention: Option<LocalAttention>,
    /// The learned bias that every layer adds to its attention scores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_bias: Option<RelativeBiasConfig>,
    /// DeBERTa's attention between contents and relative positions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disentangled: Option<DisentangledConfig>,
    /// How layers share their weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_layers: Option<SharedLayers>,
    /// The layers that begin every head that Diptych brings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prediction_head: Option<PredictionHead>,
    /// What follows the first dense layer of a new sequence classifier, unless it is the family's usual activation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classifier_activation: Option<Activation>,
}

/// The layers of an encoder that add no bias.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unbiased {
    /// Every layer norm.
    pub norms: bool,
    /// Both dense layers of attention.
    pub attention: bool,
    /// The feed-forward block's first layer.
    pub expand: bool,
    /// The feed-forward block's second layer.
    pub contract: bool,
}

impl Unbiased {
    fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// Rotary positions. In a head of width d, pair m turns by `base^(−2m/d) / scaling` for each position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RotaryConfig {
    /// The base of the frequencies, which transformers calls `rope_theta`.
    pub base: f32,
    /// What every frequency is divided by.
    pub scaling: f32,
}

impl RotaryConfig {
    /// Unscaled frequencies of this base.
    pub fn new(base: f32) -> Self {
        Self { base, scaling: 1.0 }
    }
}

/// Sliding-window attention in some of the layers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LocalAttention {
    /// The indices of the layers that have it.
    pub layers: Vec<usize>,
    /// How many tokens a query sees on each side of itself.
    pub radius: usize,
    /// The rotary positions of these layers, in place of the other layers'.
    pub rotary: RotaryConfig,
}

/// A bias for each head and each bucket of relative positions, as in MPNet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RelativeBiasConfig {
    /// The number of buckets, half of which are for keys after the query.
    pub buckets: usize,
    /// The distance from which on all keys on one side share a bucket.
    pub max_distance: usize,
}

/// Disentangled attention (He et al. 2021, section 3.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DisentangledConfig {
    /// Half the rows of the table of relative positions.
    pub span: usize,
    /// The distance that logarithmic buckets reach. Without it, each distance up to `span` has its own row.
    pub max_distance: Option<usize>,
    /// Whether the table goes through a layer norm.
    pub norm: bool,
    /// Whether a score includes the product of the query and the relative position's key.
    pub content_to_position: bool,
    /// Whether a score includes the product of the key and the relative position's query.
    pub position_to_content: bool,
    /// Whether positions are projected by the layers that project the tokens.
    pub shares_projections: bool,
}

/// ALBERT's parameter sharing. The encoder runs in steps of `group_size` layers, and the steps are divided evenly and
/// in order among `groups` sets of weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SharedLayers {
    /// The number of groups.
    pub groups: usize,
    /// The number of transformer blocks in a group.
    pub group_size: usize,
}

impl SharedLayers {
    /// The block that runs as `layer`, in an encoder of `depth` layers. Blocks are numbered group by group.
    pub fn block_of(self, layer: usize, depth: usize) -> usize {
        let (step, steps) = (layer / self.group_size, depth / self.group_size);
        // transformers divides in floating point, which decides the steps on a boundary between groups.
        let group = (step as f64 / (steps as f64 / self.groups as f64)) as usize;
        group * self.group_size + layer % self.group_size
    }
}

/// The dense layer, activation and norm with which ModernBERT begins every head.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PredictionHead {
    /// What follows the dense layer.
    pub activation: Activation,
    /// Whether the dense layer adds a bias.
    pub dense_bias: bool,
    /// Whether the norm adds a bias.
    pub norm_bias: bool,
    /// The norm's epsilon.
    pub norm_epsilon: f32,
    /// Whether a masked-LM head's decoder adds a bias.
    pub decoder_bias: bool,
    /// How a new sequence classifier pools the tokens first.
    pub pooling: Pooling,
}

impl PredictionHead {
    /// The same layers in BERT, where only the masked-LM head has them.
    pub const BERT: Self = Self {
        activation: Activation::GeluErf,
        dense_bias: true,
        norm_bias: true,
        norm_epsilon: 1e-12,
        decoder_bias: true,
        pooling: Pooling::First,
    };
}

impl Architecture {
    pub(crate) fn is_berts(&self) -> bool {
        *self == Self::default()
    }

    /// Says what is wrong, if these settings do not fit `depth` layers whose heads are `head_width` wide.
    pub(crate) fn validate(&self, depth: usize, head_width: usize) -> Result<(), String> {
        // No table of relative positions comes near this, and it keeps their arithmetic from overflowing.
        const MAX_DISTANCE: usize = 1 << 24;
        let local = self.local_attention.as_ref();
        for RotaryConfig { base, scaling } in
            self.rotary.into_iter().chain(local.map(|local| local.rotary))
        {
            check_positive("the rotary base", base)?;
            check_positive("the rotary scaling", scaling)?;
            if !head_width.is_multiple_of(2) {
                return Err(format!(
                    "rotary positions need heads of an even width, not {head_width}"
                ));
            }
        }
        if let Some(LocalAttention { layers, radius, .. }) = local {
            check_size("the radius of local attention", *radius, 0..=MAX_DISTANCE)?;
            layers.iter().try_for_each(|&at| check_size("a local layer", at, 0..=depth - 1))?;
        }
        if let Some(RelativeBiasConfig { buckets, max_distance }) = self.relative_bias {
            check_size("the number of relative buckets", buckets, 4..=MAX_DISTANCE)?;
            check_size("their max_distance", max_distance, buckets / 4 + 1..=MAX_DISTANCE)?;
            if !buckets.is_multiple_of(2) {
                return Err(format!("the number of relative buckets is {buckets}, which is odd"));
            }
        }
        if let Some(positions @ DisentangledConfig { span, max_distance, .. }) = self.disentangled {
            check_size("the span of relative positions", span, 1..=MAX_DISTANCE)?;
            if let Some(distance) = max_distance {
                check_size("position_buckets", span, 2..=MAX_DISTANCE)?;
                check_size("max_relative_positions", distance, span / 2 + 2..=MAX_DISTANCE)?;
            }
            if !(positions.content_to_position || positions.position_to_content) {
                return Err("disentangled attention has neither of its position terms".into());
            }
        }
        if let Some(SharedLayers { groups, group_size }) = self.shared_layers {
            check_size("inner_group_num", group_size, 1..=depth)?;
            if !depth.is_multiple_of(group_size) {
                return Err(format!("groups of {group_size} layers do not divide {depth} layers"));
            }
            check_size("num_hidden_groups", groups, 1..=depth / group_size)?;
        }
        self.prediction_head
            .map_or(Ok(()), |head| check_positive("a head's norm_epsilon", head.norm_epsilon))
    }
}

pub(crate) fn check_size(
    name: &str,
    size: usize,
    allowed: std::ops::RangeInclusive<usize>,
) -> Result<(), String> {
    if allowed.contains(&size) {
        return Ok(());
    }
    let (least, most) = allowed.into_inner();
    Err(format!("{name} is {size}, but must be from {least} to {most}"))
}

pub(crate) fn check_positive(name: &str, value: f32) -> Result<(), String> {
    if value.is_finite() && value > 0.0 {
        return Ok(());
    }
    Err(format!("{name} is {value}, but must be above 0"))
}
