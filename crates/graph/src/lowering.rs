//! The model operations as the nodes of a program.
//!
//! R = rows, L = tokens in a row, M = sequences in a row, A = heads, D = a head's width, H = A × D.

use diptych_ops::{
    Activation, AttentionSpec, Dense, DisentangledPositions, Gate, KnownLookup, KnownPooling,
    Lookup, MIN_LENGTH, Norm, Ops, Pooling, PositionProjection, Rotary, Sealed, Table, Variable,
};

use crate::positions::{UsedRows, bias_by_offset};
use crate::rotary::Angles;
use crate::{
    Attention, AttentionOperands, Coordinates, DType, DeviceWeights, Fused, PackedShape,
    PackedTokens, RandomKey, Tensor,
};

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
    /// The values in f32: `[tokens, width]`, or `[slots, width]` if they are per sequence. Both include any padding.
    pub fn values(self) -> Tensor<'g> {
        self.tensor.convert(DType::F32)
    }

    /// Whether there is a row for each sequence, rather than for each token.
    pub fn per_sequence(self) -> bool {
        self.per_sequence
    }

    /// `tensor` as activations with the same kind of rows, for operations that take one row at a time.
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
    dropout: Option<(RandomKey<'g>, Coordinates<'g>)>,
    word_offset: Option<Tensor<'g>>,
    recompute: bool,
    /// The angles so far, by their embedding and the width of their heads. Layers share them.
    angles: Vec<((Rotary, usize), Angles<'g>)>,
}

impl<'g> GraphOps<'g> {
    /// A pass over `tokens`, without dropout.
    #[doc(hidden)]
    pub fn new(weights: &'g DeviceWeights, tokens: PackedTokens<'g>, precision: Precision) -> Self {
        let (dropout, word_offset, angles) = (None, None, Vec::new());
        Self { weights, tokens, precision, dropout, word_offset, recompute: false, angles }
    }

    /// Turns dropout on.
    #[must_use]
    #[doc(hidden)]
    pub fn training(self, key: RandomKey<'g>, coordinates: Coordinates<'g>) -> Self {
        Self { dropout: Some((key, coordinates)), ..self }
    }

    /// Turns gradient checkpointing on or off: the backward pass then computes each layer again.
    #[must_use]
    #[doc(hidden)]
    pub fn recomputing(self, recompute: bool) -> Self {
        Self { recompute, ..self }
    }

    /// A copy of this pass with dropout off, for a frozen part of a model.
    #[must_use]
    #[doc(hidden)]
    pub fn without_dropout(&self) -> Self {
        Self { dropout: None, angles: Vec::new(), ..*self }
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

    fn drop_out(&mut self, x: Activations<'g>, rate: f32) -> Tensor<'g> {
        let values = x.values();
        let Some((key, coordinates)) = self.dropout.as_mut().filter(|_| rate != 0.0) else {
            return values;
        };
        let shape = values.shape();
        let height = shape.first().copied().unwrap_or(1);
        let matrix = values.reshape(&[height, shape.iter().skip(1).product()]);
        key.dropout(matrix, coordinates.numbers(height, x.per_sequence), rate).reshape(&shape)
    }

    fn result_type(&self, dense: &Dense) -> DType {
        if dense.outputs <= WIDEST_LOGITS { DType::F32 } else { self.precision.dtype() }
    }

    /// `x Wᵀ + b`, with the update of any adapter, in f32.
    fn affine(&mut self, x: Activations<'g>, dense: &Dense) -> Tensor<'g> {
        let dtype = self.precision.dtype();
        let kernel = self.weight(&dense.weight()).convert(dtype);
        let product =
            x.tensor.convert(dtype).product(kernel, [false, true], self.result_type(dense));
        let mut product = product.to_f32();
        if let Some(adapter) = self.weights.adapter(&dense.name) {
            let [down, up] =
                adapter.factors(|weight| self.weight(weight)).map(|it| it.convert(dtype));
            let dropped =
                if adapter.dropout > 0.0 { self.drop_out(x, adapter.dropout) } else { x.tensor };
            let low = dropped.convert(dtype).product(down, [false, true], dtype);
            product = product + low.product(up, [false, true], dtype).to_f32();
        }
        dense.optional_bias().map_or(product, |bias| product + self.weight(&bias))
    }

    fn normalize(&self, x: Tensor<'g>, norm: &Norm) -> Tensor<'g> {
        let mut operands = vec![x, self.weight(&norm.weight())];
        operands.extend(norm.optional_bias().map(|bias| self.weight(&bias)));
        let one_pass = self.precision == Precision::Bf16;
        x.graph().fused(Fused::LayerNorm { epsilon: norm.epsilon, one_pass }, &operands)
    }

    fn angles(&mut self, rotary: Rotary, head_width: usize) -> Angles<'g> {
        if let Some(known) = self.angles.iter().find(|known| known.0 == (rotary, head_width)) {
            return known.1;
        }
        let angles = Angles::new(rotary, head_width, self.tokens.positions);
        self.angles.push(((rotary, head_width), angles));
        angles
    }

    /// Kr and Qr, which are `[rows, A, D]`, and the row for each offset of a key from its query.
    fn project_positions(
        &mut self,
        positions: &DisentangledPositions,
        [heads, depth]: [usize; 2],
    ) -> [Option<Tensor<'g>>; 3] {
        let table = self.weight(&positions.table.weight());
        let (graph, used) = (table.graph(), UsedRows::new(positions, self.tokens.shape.longest));
        let rows = |dtype| graph.vector(dtype, used.rows.iter().copied());
        let mut x = table.gather(rows(DType::I32));
        if let Some(norm) = &positions.norm {
            x = self.normalize(x, norm);
        }
        // A row's mask depends on its place in the table, so all of an update's sequences share it.
        if let Some((key, _)) = &mut self.dropout {
            x = key.dropout(x, rows(DType::U32), positions.dropout);
        }
        let (dtype, shape) = (self.precision.dtype(), [used.rows.len(), heads, depth]);
        let project = |PositionProjection { dense, first_output, .. }: &PositionProjection| {
            let part =
                |whole: Tensor<'g>| whole.slice(0, *first_output..first_output + heads * depth);
            let mut kernel = self.weight(&dense.weight());
            if let Some(adapter) = self.weights.adapter(&dense.name) {
                let [down, up] = adapter.factors(|weight| self.weight(weight));
                kernel = kernel + up.matmul(down);
            }
            let kernel = part(kernel).convert(dtype);
            let product = x.convert(dtype).product(kernel, [false, true], DType::F32);
            dense
                .optional_bias()
                .map_or(product, |bias| product + part(self.weight(&bias)))
                .reshape(&shape)
        };
        let [keys, queries] =
            [&positions.keys, &positions.queries].map(|own| own.as_ref().map(project));
        [keys, queries, Some(graph.vector(DType::I32, used.by_offset))]
    }
}

/// The same matrix, as the result of a product. XLA stores those, even where it ignores [`Tensor::materialize`].
fn stored(matrix: Tensor<'_>) -> Tensor<'_> {
    let width = matrix.shape()[1];
    matrix.matmul(matrix.graph().iota(DType::I32, width).one_hot(width).to_f32())
}

impl Sealed for GraphOps<'_> {}

impl<'g> Ops for GraphOps<'g> {
    type Tensor = Activations<'g>;

    fn embed(&mut self, tables: &[(Table, Lookup)]) -> Activations<'g> {
        let rows = tables.iter().map(|(table, lookup)| {
            let weight = self.weight(&table.weight());
            match KnownLookup::of(*lookup) {
                KnownLookup::Word => self
                    .word_offset
                    .map_or(weight, |offset| weight + offset)
                    .gather(self.tokens.word_ids),
                KnownLookup::Position => weight.gather(self.tokens.positions),
                KnownLookup::Type => weight.gather(self.tokens.type_ids),
                KnownLookup::Row(row) => weight
                    .slice(0, row..row + 1)
                    .broadcast_to(&[self.tokens.shape.tokens(), table.width]),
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
        let (mut sums, dtype) = (self.affine(*x, dense), self.result_type(dense));
        // The backward pass keeps these and their gradient, which in bf16 take half the memory.
        // An engine that compiles decides for itself what to keep.
        if self.tokens.shape.is_exact && activation != Activation::Identity {
            sums = sums.convert(dtype).to_f32();
        }
        x.with(sums.activate(activation).convert(dtype))
    }

    fn dense_add(
        &mut self,
        x: &Activations<'g>,
        dense: &Dense,
        dropout: f32,
        residual: &Activations<'g>,
    ) -> Activations<'g> {
        let update = self.affine(*x, dense);
        x.with(residual.values() + self.drop_out(x.with(update), dropout))
    }

    fn pre_norm(&mut self, x: &Activations<'g>, norm: &Norm) -> Activations<'g> {
        x.with(self.normalize(x.values(), norm))
    }

    fn add(&mut self, x: &Activations<'g>, y: &Activations<'g>) -> Activations<'g> {
        x.with(x.values() + y.values())
    }

    fn concat(&mut self, x: &Activations<'g>, y: &Activations<'g>) -> Activations<'g> {
        x.with(Tensor::concat(&[x.values(), y.values()], 1))
    }

    fn gated_multiply(
        &mut self,
        x: &Activations<'g>,
        activation: Activation,
        gate: Gate,
    ) -> Activations<'g> {
        x.with(x.tensor.gated(activation, gate))
    }

    fn attention(&mut self, qkv: &Activations<'g>, spec: &AttentionSpec) -> Activations<'g> {
        let PackedShape { rows, row_length, longest, .. } = self.tokens.shape;
        let (heads, width) = (spec.heads, qkv.tensor.shape()[1] / 3);
        let depth = width / heads;
        let mut all = qkv.tensor.convert(self.precision.dtype());
        if let Some(rotary) = spec.rotary {
            all = self.angles(rotary, depth).turn(all.reshape(&[
                rows * row_length,
                3 * heads,
                depth,
            ]));
        }
        let [position_keys, position_queries, position_rows] = match &spec.disentangled {
            Some(positions) => self.project_positions(positions, [heads, depth]),
            None => [None; 3],
        };
        let mut operands = AttentionOperands {
            qkv: all.reshape(&[rows, row_length, 3, heads, depth]),
            sequences: self.tokens.owners,
            bias: (spec.relative_bias.as_ref())
                .map(|bias| bias_by_offset(bias, self.weight(&bias.table.weight()), longest)),
            position_keys,
            position_queries,
            position_rows,
            dropout: None,
        };
        let mut node = Attention {
            scale: spec.scale.map_or((depth as f64).sqrt().recip(), f64::from),
            window: spec.window.filter(|&radius| radius < longest - 1),
            has_bias: operands.bias.is_some(),
            has_position_keys: position_keys.is_some(),
            has_position_queries: position_queries.is_some(),
            ..Attention::default()
        };
        if let Some((key, coordinates)) = &mut self.dropout
            && let Some((mask, [first, second])) = key.draw(spec.dropout)
        {
            let diagonal = coordinates.diagonal(heads).reshape(&[rows, row_length]);
            operands.dropout = Some([diagonal, first, second]);
            (node.dropout, node.head_stride) = (Some(mask), coordinates.head_stride());
        }
        let context = all.graph().fused(Fused::Attention(node), &operands.into_list());
        qkv.with(context.reshape(&[rows * row_length, width]))
    }

    fn dropout(&mut self, x: &Activations<'g>, rate: f32) -> Activations<'g> {
        x.with(self.drop_out(*x, rate))
    }

    fn pool_after(
        &mut self,
        x: &Activations<'g>,
        pooling: Pooling,
        skipped: usize,
    ) -> Activations<'g> {
        let (shape, values) = (self.tokens.shape, x.values());
        if pooling == Pooling::First && skipped == 0 {
            let tensor = values.gather(self.tokens.first_tokens);
            return Activations { tensor, per_sequence: true };
        }
        let width = values.shape()[1];
        let by_row = self.tokens.in_grid(values);
        let (mut membership, mut first_tokens) =
            (self.tokens.membership(), self.tokens.first_tokens); // [R, M, L]
        if skipped > 0 {
            let all = membership.to_f32();
            let (last, wanted) = (all.row_sum() - 1.0, all.constant(skipped as f64));
            let start = last.less(wanted).select(last, wanted).maximum(all.constant(0.0)); // [R, M, 1]
            membership =
                (start - 1.0).less(self.tokens.indices_in_sequences().to_f32() * all - (1.0 - all));
            first_tokens = first_tokens + start.convert(DType::I32).reshape(&[shape.slots()]);
        }
        let shares = membership.convert(DType::F32);
        let lengths = shares.row_sum().maximum(shares.constant(1.0));
        let pooled = match KnownPooling::of(pooling) {
            KnownPooling::First => values.gather(first_tokens),
            KnownPooling::Mean => shares.matmul(by_row) / lengths,
            KnownPooling::MeanSqrtLength => shares.matmul(by_row) / lengths.sqrt(),
            KnownPooling::Max => {
                // The gradient looks for the values that equal the maximum. XLA would compute them a
                // second time, and if that rounded differently none would.
                let by_row =
                    if shape.is_exact { by_row } else { self.tokens.in_grid(stored(values)) };
                let maxima = by_row.insert_axis(1).hide_unless(membership.insert_axis(3)).max(&[2]);
                // Zeros in the empty slots keep later layers finite there.
                maxima * shares.max(&[2]).insert_axis(2)
            }
            KnownPooling::WeightedMean => {
                let weights = shares * (self.tokens.indices_in_sequences().to_f32() + 1.0);
                weights.matmul(by_row) / weights.row_sum().maximum(weights.constant(1.0))
            }
            KnownPooling::Last => values.gather(
                first_tokens + (lengths - 1.0).convert(DType::I32).reshape(&[shape.slots()]),
            ),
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
            graph.mark_recomputed(first, output.tensor.id());
        }
        output
    }
}
