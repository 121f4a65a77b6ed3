//! One transformer block (Vaswani et al. 2017, section 3.1), with its norms after or before each half.
//!
//! T = tokens in the batch, S = sequences, H = hidden width, F = feed-forward width.

use diptych_artifact::{Activation, EncoderConfig, Pooling};
use diptych_ops::{AttentionSpec, Dense, FeedForward, Gate, Norm, Ops, Schema};

use crate::declare::{dense, norm};
use crate::names::block_layer;

/// The weights of a block. Several layers of an encoder may run the same one.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub qkv: Dense,
    attention_output: Dense,
    expand: Dense,
    contract: Dense,
    norms: Norms,
    activation: Activation,
    gate: Option<Gate>,
    attention_output_dropout: f32,
    inner_dropout: f32,
    output_dropout: f32,
}

/// A block's layer norms, and where they stand.
#[derive(Clone, Debug)]
enum Norms {
    /// After each residual connection, as in BERT.
    Post { attention: Norm, feed_forward: Norm },
    /// On the input of each half (Xiong et al. 2020). The first block's input is normalized already.
    Pre { attention: Option<Norm>, feed_forward: Norm },
}

impl Block {
    pub fn declare(config: &EncoderConfig, index: usize, schema: &mut Schema) -> Self {
        let EncoderConfig { architecture, dropouts, hidden_dropout, .. } = config;
        let (hidden, inner, unbiased) =
            (config.hidden_size, config.intermediate_size, architecture.unbiased);
        let expanded = if architecture.gate.is_some() { 2 * inner } else { inner };
        let name = |member| block_layer(index, member);

        let qkv = dense(schema, name("attention.qkv"), [hidden, 3 * hidden], !unbiased.attention);
        let attention_output =
            dense(schema, name("attention.output"), [hidden, hidden], !unbiased.attention);
        let attention = (!architecture.pre_norm || index > 0)
            .then(|| norm(schema, name("attention.norm"), hidden, config));
        let expand =
            dense(schema, name("feed_forward.expand"), [hidden, expanded], !unbiased.expand);
        let contract =
            dense(schema, name("feed_forward.contract"), [inner, hidden], !unbiased.contract);
        let feed_forward = norm(schema, name("feed_forward.norm"), hidden, config);

        let unless = |is_skipped, rate| if is_skipped { 0.0 } else { rate };
        Self {
            qkv,
            attention_output,
            expand,
            contract,
            norms: match attention {
                Some(attention) if !architecture.pre_norm => {
                    Norms::Post { attention, feed_forward }
                }
                _ => Norms::Pre { attention, feed_forward },
            },
            activation: config.activation,
            gate: architecture.gate,
            attention_output_dropout: unless(
                dropouts.skips_attention_output,
                dropouts.attention_output.unwrap_or(*hidden_dropout),
            ),
            inner_dropout: dropouts.feed_forward_inner.unwrap_or(0.0),
            output_dropout: unless(dropouts.skips_feed_forward_output, *hidden_dropout),
        }
    }

    pub fn forward<O: Ops>(&self, ops: &mut O, x: &O::Tensor, spec: &AttentionSpec) -> O::Tensor {
        let context = self.self_attention(ops, x, spec); // [T, H]
        self.position_wise(ops, x, &context) // [T, H]
    }

    /// Multi-head attention, the only step in which tokens see each other.
    fn self_attention<O: Ops>(
        &self,
        ops: &mut O,
        x: &O::Tensor,
        spec: &AttentionSpec,
    ) -> O::Tensor {
        let normed = match &self.norms {
            Norms::Pre { attention: Some(norm), .. } => Some(ops.pre_norm(x, norm)),
            _ => None,
        };
        ops.fused_dense_attention(normed.as_ref().unwrap_or(x), &self.qkv, spec) // [T, H], through [T, 3H]
    }

    /// Attention's output projection and the feed-forward network, each with its residual connection.
    fn position_wise<O: Ops>(&self, ops: &mut O, x: &O::Tensor, context: &O::Tensor) -> O::Tensor {
        let (output, rate) = (&self.attention_output, self.attention_output_dropout);
        let layers = FeedForward {
            expand: &self.expand,
            activation: self.activation,
            gate: self.gate,
            hidden_dropout: self.inner_dropout,
            contract: &self.contract,
            output_dropout: self.output_dropout,
        };
        match &self.norms {
            Norms::Post { attention, feed_forward } => {
                let x = ops.dense_add_norm(context, output, rate, x, attention); // [T, H]
                let sum = ops.fused_feed_forward(&x, &layers, &x); // [T, H], through [T, F]
                ops.norm(sum, feed_forward) // [T, H]
            }
            Norms::Pre { feed_forward, .. } => {
                let x = ops.dense_add(context, output, rate, x); // [T, H]
                let normed = ops.pre_norm(&x, feed_forward); // [T, H]
                ops.fused_feed_forward(&normed, &layers, &x) // [T, H], through [T, F]
            }
        }
    }

    /// The first row of each sequence of [`Self::forward`]. Rows are independent after attention, so it skips the rest.
    pub fn forward_first_tokens<O: Ops>(
        &self,
        ops: &mut O,
        x: &O::Tensor,
        spec: &AttentionSpec,
    ) -> O::Tensor {
        let context = self.self_attention(ops, x, spec); // [T, H]
        let [context, x] = [&context, x].map(|rows| ops.pool(rows, Pooling::First)); // [S, H]
        self.position_wise(ops, &x, &context) // [S, H]
    }
}
