//! A transformer block's position-wise feed-forward network.

use crate::{Activation, Dense, Gate};

/// Two dense layers, whose hidden rows nothing else reads.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct FeedForward<'a> {
    /// The first layer.
    pub expand: &'a Dense,
    /// What follows the first layer, or its gating half.
    pub activation: Activation,
    /// The half that gates the other, if the first layer is a gated linear unit (Shazeer 2020).
    pub gate: Option<Gate>,
    /// The rate of dropout between the layers.
    pub hidden_dropout: f32,
    /// The second layer.
    pub contract: &'a Dense,
    /// The rate of dropout after the second layer.
    pub output_dropout: f32,
}
