//! The model operations as tensor primitives.
//!
//! R = rows, L = tokens in a row, M = sequences in a row, A = heads, D = a head's width, H = A × D.

use diptych_ops::{
    Activation, Dense, Lookup, MIN_LENGTH, Norm, Ops, Pooling, Sealed, Table, Variable,
};

use crate::{DType, DeviceWeights, PackedShape, PackedTokens, RandomKey, Tensor};

/// A dense layer this narrow gives logits. They cost nothing to keep in f32, and bf16 would tie them.
const WIDEST_LOGITS: usize = 16;

/// The element type of matrix products. Weights, norms, softmax and losses are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// Full precision, also on devices whose default is less.
    #[default]
    F32,
    /// bfloat16 operands, summed in f32.
    Bf16,
}

impl Precision {
    fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::Bf16 => DType::Bf16,
        }
    }
}

/// A matrix between two model operations.
#[derive(Clone, Copy, Debug)]
pub struct Activations<'g> {
    /// In f32, or in bf16 straight after a product.
    tensor: Tensor<'g>,
    per_sequence: bool,
}

impl<'g> Activations<'g> {
    /// The values in f32: `[tokens, width]`, or `[slots, width]` if they are per sequence. Both include padding.
    pub fn values(self) -> Tensor<'g> {
        self.tensor.convert(DType::F32)
    }

    /// Whether there is a row for each sequence, rather than for each token.
    pub fn per_sequence(self) -> bool {
        self.per_sequence
    }

    /// Other rows in their place, for operations that take one row at a time.
    #[must_use]
    pub fn with(self, tensor: Tensor<'g>) -> Self {
        Self { tensor, ..self }
    }
}

/// One forward pass, recorded in a graph.
#[derive(Debug)]
pub struct GraphOps<'g> {
    weights: &'g DeviceWeights,
    tokens: PackedTokens<'g>,
    precision: Precision,
    dropout: Option<RandomKey<'g>>,
    word_offset: Option<Tensor<'g>>,
    recompute: bool,
}

impl<'g> GraphOps<'g> {
    /// A pass over `tokens`, without dropout.
    #[doc(hidden)]
    pub fn new(weights: &'g DeviceWeights, tokens: PackedTokens<'g>, precision: Precision) -> Self {
        Self { weights, tokens, precision, dropout: None, word_offset: None, recompute: false }
    }

    /// Turns dropout on.
    #[must_use]
    #[doc(hidden)]
    pub fn training(self, key: RandomKey<'g>) -> Self {
        Self { dropout: Some(key), ..self }
    }

    /// Whether gradients compute each layer again, rather than keep its inner values.
    #[must_use]
    #[doc(hidden)]
    pub fn recomputing(self, recompute: bool) -> Self {
        Self { recompute, ..self }
    }

    /// The same pass with dropout off, for a frozen part of a model.
    #[must_use]
    #[doc(hidden)]
    pub fn without_dropout(&self) -> Self {
        Self { dropout: None, ..*self }
    }

    /// Adds `offset`, shaped like the word table, to that table in later passes.
    #[doc(hidden)]
    pub fn perturb_words(&mut self, offset: Tensor<'g>) {
        self.word_offset = Some(offset);
    }

    /// The tokens of the pass.
    #[doc(hidden)]
    pub fn tokens(&self) -> PackedTokens<'g> {
        self.tokens
    }

    /// The value of one of the model's variables.
    pub fn weight(&self, weight: &Variable) -> Tensor<'g> {
        self.weights.tensor(self.tokens.word_ids.graph(), weight)
    }

    fn drop_out(&mut self, x: Tensor<'g>, rate: f32) -> Tensor<'g> {
        self.dropout.as_mut().map_or(x, |key| key.dropout(x, rate))
    }

    fn result_type(&self, dense: &Dense) -> DType {
        if dense.outputs <= WIDEST_LOGITS { DType::F32 } else { self.precision.dtype() }
    }

    /// `x Wᵀ + b`, in f32.
    fn affine(&self, x: Activations<'g>, dense: &Dense) -> Tensor<'g> {
        let dtype = self.precision.dtype();
        let kernel = self.weight(&dense.weight()).convert(dtype);
        let product =
            x.tensor.convert(dtype).product(kernel, [false, true], self.result_type(dense));
        product.convert(DType::F32) + self.weight(&dense.bias())
    }
}

impl Sealed for GraphOps<'_> {}

impl<'g> Ops for GraphOps<'g> {
    type Tensor = Activations<'g>;

    fn embed(&mut self, tables: &[(Table, Lookup)]) -> Activations<'g> {
        let rows = tables.iter().map(|(table, lookup)| {
            let weight = self.weight(&table.weight());
            match *lookup {
                Lookup::Word => self
                    .word_offset
                    .map_or(weight, |offset| weight + offset)
                    .gather(self.tokens.word_ids),
                Lookup::Position => weight.gather(self.tokens.positions),
                Lookup::Type => weight.gather(self.tokens.type_ids),
                Lookup::Row(row) => weight
                    .slice(0, row..row + 1)
                    .broadcast_to(&[self.tokens.shape.tokens(), table.width]),
                _ => unreachable!("an unknown lookup"),
            }
        });
        let tensor =
            rows.reduce(|sum, rows| sum + rows).expect("an embedding has at least one table");
        Activations { tensor, per_sequence: false }
    }

    fn dense(
        &mut self,
        x: &Activations<'g>,
        dense: &Dense,
        activation: Activation,
    ) -> Activations<'g> {
        x.with(self.affine(*x, dense).activate(activation).convert(self.result_type(dense)))
    }

    fn norm(&mut self, x: Activations<'g>, norm: &Norm) -> Activations<'g> {
        let standardized = match self.precision {
            Precision::F32 => x.values().standardize(norm.epsilon),
            Precision::Bf16 => x.values().standardize_in_one_pass(norm.epsilon),
        };
        x.with(standardized * self.weight(&norm.weight()) + self.weight(&norm.bias()))
    }

    fn dense_add_norm(
        &mut self,
        x: &Activations<'g>,
        dense: &Dense,
        dropout: f32,
        residual: &Activations<'g>,
        norm: &Norm,
    ) -> Activations<'g> {
        let update = self.affine(*x, dense);
        let sum = residual.values() + self.drop_out(update, dropout);
        self.norm(x.with(sum), norm)
    }

    fn self_attention(
        &mut self,
        qkv: &Activations<'g>,
        heads: usize,
        dropout: f32,
    ) -> Activations<'g> {
        let PackedShape { rows, row_length } = self.tokens.shape;
        let dtype = self.precision.dtype();
        let width = qkv.tensor.shape()[1] / 3;
        let depth = width / heads;
        let [query, key, value] = [0, 1, 2].map(|part| {
            let columns = qkv.tensor.convert(dtype).slice(1, part * width..(part + 1) * width);
            columns.reshape(&[rows, row_length, heads, depth]).transpose(&[0, 2, 1, 3]) // [R, A, L, D]
        });

        let scores = query.product(key, [false, true], dtype).convert(DType::F32)
            * (depth as f64).sqrt().recip();
        let probabilities = scores.hide_unless(self.tokens.visibility().insert_axis(1)).softmax(); // [R, A, L, L]
        let context = self.drop_out(probabilities, dropout).convert(dtype).matmul(value); // [R, A, L, D]
        qkv.with(context.transpose(&[0, 2, 1, 3]).reshape(&[rows * row_length, width]))
    }

    fn dropout(&mut self, x: &Activations<'g>, rate: f32) -> Activations<'g> {
        x.with(self.drop_out(x.values(), rate))
    }

    fn pool(&mut self, x: &Activations<'g>, pooling: Pooling) -> Activations<'g> {
        let (shape, values) = (self.tokens.shape, x.values());
        let width = values.shape()[1];
        let by_row = values.reshape(&[shape.rows, shape.row_length, width]);
        let membership = self.tokens.membership(); // [R, M, L]
        let shares = membership.convert(DType::F32);
        let lengths = shares.row_sum().maximum(shares.constant(1.0));
        let pooled = match pooling {
            Pooling::First => values.gather(self.tokens.first_tokens),
            Pooling::Mean => shares.matmul(by_row) / lengths,
            Pooling::MeanSqrtLength => shares.matmul(by_row) / lengths.sqrt(),
            Pooling::Max => {
                let maxima = by_row.insert_axis(1).hide_unless(membership.insert_axis(3)).max(&[2]);
                // Zeros in the empty slots keep later layers finite there.
                maxima * shares.max(&[2]).insert_axis(2)
            }
            _ => unreachable!("an unknown pooling"),
        };
        Activations { tensor: pooled.reshape(&[shape.slots(), width]), per_sequence: true }
    }

    fn l2_normalize(&mut self, x: Activations<'g>) -> Activations<'g> {
        let values = x.values();
        let floor = values.constant(f64::from(MIN_LENGTH).powi(2));
        x.with(values / (values * values).row_sum().maximum(floor).sqrt())
    }

    fn recomputable(
        &mut self,
        layer: impl FnOnce(&mut Self) -> Activations<'g>,
    ) -> Activations<'g> {
        let graph = self.tokens.word_ids.graph();
        let first = graph.node_count();
        let output = layer(self);
        if self.recompute {
            graph.mark_recomputed(first, output.tensor);
        }
        output
    }
}
