//! The coarse operations that Diptych's models are written in.
//!
//! A model declares its weights in a [`Schema`] and computes with [`Ops`]. Each engine loads the
//! schema in its own way and implements the operations, which are coarse enough to fuse.
//!
//! Shapes use T for the tokens in a batch, S for its sequences and H for a width.

mod attention;
mod batch;
mod disentangled;
mod feed_forward;
mod schema;
mod shapes;

pub use attention::{AttentionSpec, RelativeBias, Rotary};
pub use batch::TokenBatch;
pub use diptych_artifact::functions::{Activation, Gate, KnownActivation, KnownPooling, Pooling};
pub use disentangled::{DisentangledPositions, PositionProjection};
pub use feed_forward::FeedForward;
pub use schema::{Dense, Layer, Norm, Role, Schema, Table, Variable};
pub use shapes::{Shape, ShapeCheck};

diptych_artifact::non_exhaustive_enum! {
    /// Which row of a table each token takes.
    Lookup, KnownLookup {
        /// The row of its word id.
        Word,
        /// The row of its position.
        Position,
        /// The row of its type id.
        Type,
        /// The same row for every token.
        Row(row: usize),
    }
}

/// Keeps [`Ops`] open to more operations: the facade does not export this, so only engines implement it.
pub trait Sealed {}

/// One forward pass over one batch, which the engine holds. T is its tokens, and S its sequences.
///
/// Operations cannot fail: weights are checked when they are loaded, and ids before the pass.
/// Dropout rates apply only where the implementer is training.
pub trait Ops: Sealed {
    /// A matrix with a row for each token, or for each sequence after [`Ops::pool`].
    type Tensor;

    /// The sum of each table's looked-up rows: `[T, H]`.
    fn embed(&mut self, tables: &[(Table, Lookup)]) -> Self::Tensor;

    /// `activation(x Wᵀ + b)`.
    fn dense(&mut self, x: &Self::Tensor, dense: &Dense, activation: Activation) -> Self::Tensor;

    /// `residual + dropout(x Wᵀ + b)`, which ends both halves of a pre-norm layer.
    fn dense_add(
        &mut self,
        x: &Self::Tensor,
        dense: &Dense,
        dropout: f32,
        residual: &Self::Tensor,
    ) -> Self::Tensor;

    /// `norm(residual + dropout(x Wᵀ + b))`, which ends both halves of a post-norm layer.
    fn dense_add_norm(
        &mut self,
        x: &Self::Tensor,
        dense: &Dense,
        dropout: f32,
        residual: &Self::Tensor,
        norm: &Norm,
    ) -> Self::Tensor {
        let sum = self.dense_add(x, dense, dropout, residual);
        self.norm(sum, norm)
    }

    /// Layer normalization of each row. An engine may reuse the memory of `x`.
    fn norm(&mut self, x: Self::Tensor, norm: &Norm) -> Self::Tensor {
        self.pre_norm(&x, norm)
    }

    /// Layer normalization of each row, which leaves `x` for a residual connection.
    fn pre_norm(&mut self, x: &Self::Tensor, norm: &Norm) -> Self::Tensor;

    /// The elementwise sum of two tensors of one shape.
    fn add(&mut self, x: &Self::Tensor, y: &Self::Tensor) -> Self::Tensor;

    /// Each row of `x`, followed by the same row of `y`.
    fn concat(&mut self, x: &Self::Tensor, y: &Self::Tensor) -> Self::Tensor;

    /// The activation of one half of each row, times the other half: `[T, 2H]` to `[T, H]`.
    ///
    /// With GELU this is GeGLU, and with SiLU it is SwiGLU (Shazeer 2020).
    fn gated_multiply(
        &mut self,
        x: &Self::Tensor,
        activation: Activation,
        gate: Gate,
    ) -> Self::Tensor;

    /// A gated linear unit: [`Ops::gated_multiply`] of `x Wᵀ + b`. An engine need not store the two halves.
    fn dense_gated(
        &mut self,
        x: &Self::Tensor,
        dense: &Dense,
        activation: Activation,
        gate: Gate,
    ) -> Self::Tensor {
        let halves = self.dense(x, dense, Activation::Identity);
        self.gated_multiply(&halves, activation, gate)
    }

    /// `residual` plus a feed-forward network's output. An engine need not store its hidden rows in f32.
    #[doc(hidden)]
    fn fused_feed_forward(
        &mut self,
        x: &Self::Tensor,
        layers: &FeedForward,
        residual: &Self::Tensor,
    ) -> Self::Tensor {
        let mut hidden = layers.hidden(self, x);
        if layers.hidden_dropout > 0.0 {
            hidden = self.dropout(&hidden, layers.hidden_dropout);
        }
        self.dense_add(&hidden, layers.contract, layers.output_dropout, residual)
    }

    /// Multi-head self-attention within each sequence: `[T, 3H]` to `[T, H]`.
    ///
    /// A row of `qkv` is the query, the key and the value, each as one slice for every head.
    fn attention(&mut self, qkv: &Self::Tensor, spec: &AttentionSpec) -> Self::Tensor;

    /// [`Ops::attention`] over the output of `qkv`, which an engine need not store whole.
    #[doc(hidden)]
    fn fused_dense_attention(
        &mut self,
        x: &Self::Tensor,
        qkv: &Dense,
        spec: &AttentionSpec,
    ) -> Self::Tensor {
        let projections = self.dense(x, qkv, Activation::Identity);
        self.attention(&projections, spec)
    }

    /// BERT's scaled dot-product attention: [`Ops::attention`] with no other options.
    fn self_attention(&mut self, qkv: &Self::Tensor, heads: usize, dropout: f32) -> Self::Tensor {
        self.attention(qkv, &AttentionSpec::new(heads).dropout(dropout))
    }

    /// Zeroes a share `rate` of the values and scales up the rest.
    fn dropout(&mut self, x: &Self::Tensor, rate: f32) -> Self::Tensor;

    /// One row for each sequence: `[T, H]` to `[S, H]`.
    fn pool(&mut self, x: &Self::Tensor, pooling: Pooling) -> Self::Tensor {
        self.pool_after(x, pooling, 0)
    }

    /// [`Ops::pool`] without the first `skipped` tokens of each sequence. The last token is never skipped.
    fn pool_after(&mut self, x: &Self::Tensor, pooling: Pooling, skipped: usize) -> Self::Tensor;

    /// Divides each row by its Euclidean length, or by 1e-12 if that is greater.
    fn l2_normalize(&mut self, x: Self::Tensor) -> Self::Tensor;

    /// Marks `layer` as a unit that training may compute twice, rather than keep its inner values.
    fn recomputable(&mut self, layer: impl FnOnce(&mut Self) -> Self::Tensor) -> Self::Tensor {
        layer(self)
    }
}

impl FeedForward<'_> {
    /// The first layer's output, before its dropout.
    pub fn hidden<O: Ops + ?Sized>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        match self.gate {
            None => ops.dense(x, self.expand, self.activation),
            Some(gate) => ops.dense_gated(x, self.expand, self.activation, gate),
        }
    }
}

/// The floor under a row's length in [`Ops::l2_normalize`]; PyTorch uses the same.
pub const MIN_LENGTH: f32 = 1e-12;

/// A computation that any engine can run.
pub trait Forward: Sync {
    /// Computes the outputs.
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor>;
}

/// An output of a [`Forward`], in host memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix {
    /// The length of a row.
    pub width: usize,
    /// A row for each token of the batch, or for each sequence, in the batch's order.
    pub values: Vec<f32>,
}
