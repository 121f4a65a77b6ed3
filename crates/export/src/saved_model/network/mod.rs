//! [`Ops`] as TensorFlow's nodes, for padded rows of any number and length.
//!
//! B = rows, L = their length. A matrix has B × L rows, or B once it is pooled.

mod attention;

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use diptych_artifact::EncoderConfig;
use diptych_formats::saved_model::DataType;
use diptych_ops::{
    Activation, AttentionSpec, Dense, Gate, KnownActivation, KnownLookup, KnownPooling, Lookup,
    MIN_LENGTH, Norm, Ops, Pooling, Role, Sealed, Table, Variable,
};

use super::graph::{FREE, Nodes, Tensors, Value};
use super::variables::Variables;

/// Added to the scores of padding. It is Model Garden's value.
const HIDDEN: f32 = -1e9;

/// An encoder's inputs, each `i32 [B, L]`.
#[derive(Clone, Copy)]
pub(super) struct Rows<'n> {
    pub word_ids: Value<'n>,
    pub mask: Value<'n>,
    pub type_ids: Value<'n>,
}

impl<'n> Rows<'n> {
    const NAMES: [&'static str; 3] = ["input_word_ids", "input_mask", "input_type_ids"];

    pub fn arguments(nodes: &'n Nodes) -> Self {
        let [word_ids, mask, type_ids] =
            Self::NAMES.map(|name| nodes.argument(name, DataType::Int32));
        Self { word_ids, mask, type_ids }
    }

    pub fn named(self, length: i64) -> Tensors<'n> {
        let values = [self.word_ids, self.mask, self.type_ids];
        Self::NAMES
            .into_iter()
            .zip(values)
            .map(|(name, value)| (name, (value, vec![FREE, length])))
            .collect()
    }
}

/// Blocks of columns that are joined only if need be, so the query, the key and the value never are.
#[derive(Clone)]
pub(super) struct Matrix<'n> {
    blocks: Vec<Value<'n>>,
    pub width: usize,
}

impl<'n> Matrix<'n> {
    pub fn new(value: Value<'n>, width: usize) -> Self {
        Self { blocks: vec![value], width }
    }

    pub fn value(&self) -> Value<'n> {
        if let [only] = self.blocks[..] { only } else { Value::concat(&self.blocks, 1) }
    }

    /// The matrix as `N` equal blocks of columns.
    fn split<const N: usize>(&self) -> [Value<'n>; N] {
        let width = self.width / N;
        std::array::from_fn(|part| self.columns(part * width, width))
    }

    /// The `width` columns from `first` on.
    fn columns(&self, first: usize, width: usize) -> Value<'n> {
        match self.blocks.get(first / width) {
            Some(&block)
                if self.blocks.len() * width == self.width && first.is_multiple_of(width) =>
            {
                block
            }
            _ => self.value().slice(1, first as i32, (first + width) as i32),
        }
    }

    fn with(&self, value: Value<'n>) -> Self {
        Self::new(value, self.width)
    }
}

pub(super) struct NodeOps<'n, 'v> {
    nodes: &'n Nodes,
    variables: &'v Variables,
    training: bool,
    rows: Rows<'n>,
    first_position: i32,
    max_length: usize,
    batch: Value<'n>,
    length: Value<'n>,
    /// 1 on tokens and 0 on padding: `[B, L, 1]`.
    pub presence: Value<'n>,
}

impl<'n, 'v> NodeOps<'n, 'v> {
    pub fn new(
        config: &EncoderConfig,
        variables: &'v Variables,
        rows: Rows<'n>,
        training: bool,
    ) -> Self {
        let (nodes, length, limit) =
            (rows.mask.nodes, rows.word_ids.size(1), config.max_seq_length());
        // A GPU would look up zeros beyond the position table.
        let message =
            format!("this encoder takes rows of at most {limit} tokens, but their length is");
        let length = length.after(&[nodes.require(
            length.is("LessEqual", limit as i32),
            &message,
            &[length],
        )]);
        let presence = rows.mask.cast(DataType::Float).insert_axis(2);
        let first_position = config.first_position as i32;
        Self {
            nodes,
            variables,
            training,
            rows,
            first_position,
            max_length: limit,
            batch: rows.word_ids.size(0),
            length,
            presence,
        }
    }

    /// A matrix with a row for each token, as `[B, L, width]`.
    pub fn by_row(&self, x: &Matrix<'n>) -> Value<'n> {
        x.value().reshape(&[self.batch, self.length, self.nodes.int(x.width as i32)])
    }

    /// A weight that one variable holds as it is.
    pub fn weight(&self, weight: &Variable) -> Value<'n> {
        self.nodes.read(&self.variables.of(weight)[0])
    }

    /// The positions that `diptych_encoder::tokens::push_row` gives: `[B, L]`.
    fn positions(&self) -> Value<'n> {
        if self.first_position == 0 {
            return self.length.range().broadcast_to(&[self.batch, self.length]);
        }
        let padding_id = self.first_position - 1;
        let counts = self.rows.word_ids.is("NotEqual", padding_id).cast(DataType::Int32);
        counts.op("Cumsum", &[self.nodes.int(1)]).output("out", DataType::Int32) * counts
            + padding_id
    }

    fn drop_out(&self, x: Value<'n>, rate: f32) -> Value<'n> {
        if !self.training || rate == 0.0 {
            return x;
        }
        let noise = x
            .shape()
            .op("RandomUniform", &[])
            .set("dtype", DataType::Float)
            .output("output", DataType::Float);
        x * (noise.is("GreaterEqual", rate).cast(DataType::Float) * (1.0 - rate).recip())
    }
}

impl Sealed for NodeOps<'_, '_> {}

impl<'n> Ops for NodeOps<'n, '_> {
    type Tensor = Matrix<'n>;

    fn embed(&mut self, tables: &[(Table, Lookup)]) -> Matrix<'n> {
        let rows = tables.iter().map(|(table, lookup)| {
            let ids = match KnownLookup::of(*lookup) {
                KnownLookup::Word => self.rows.word_ids,
                KnownLookup::Position => self.positions(),
                KnownLookup::Type => self.rows.type_ids,
                KnownLookup::Row(row) => self.nodes.int(row as i32),
            };
            let handle = self.nodes.capture(&self.variables.of(&table.weight())[0]);
            let node = self
                .nodes
                .op("ResourceGather", &[handle, ids.reshape(&[-1])])
                .set("Tindices", DataType::Int32);
            node.set("dtype", DataType::Float).output("output", DataType::Float)
        });
        Matrix::new(
            rows.reduce(|sum, rows| sum + rows).expect("an embedding has a table"),
            tables[0].0.width,
        )
    }

    fn dense(&mut self, x: &Matrix<'n>, dense: &Dense, activation: Activation) -> Matrix<'n> {
        let (x, weight) = (x.value(), dense.weight());
        let is_table = weight.role == Role::Table;
        let biases = dense.optional_bias().map(|bias| self.variables.of(&bias));
        let block = |(index, kernel)| {
            let kernel = self.nodes.read(kernel);
            let kernel = if is_table { kernel } else { kernel.reshape(&[dense.inputs as i32, -1]) };
            let product =
                x.op("MatMul", &[kernel]).set("transpose_b", is_table).output("product", x.dtype);
            let sum = biases.map_or(product, |biases| {
                let bias = self.nodes.read(&biases[index]).reshape(&[-1]);
                product.op("BiasAdd", &[bias]).output("output", x.dtype)
            });
            activate(sum, activation)
        };
        let blocks = self.variables.of(&weight).iter().enumerate().map(block).collect();
        Matrix { blocks, width: dense.outputs }
    }

    fn dense_add(
        &mut self,
        x: &Matrix<'n>,
        dense: &Dense,
        dropout: f32,
        residual: &Matrix<'n>,
    ) -> Matrix<'n> {
        let update = self.dense(x, dense, Activation::Identity).value();
        residual.with(residual.value() + self.drop_out(update, dropout))
    }

    fn pre_norm(&mut self, x: &Matrix<'n>, norm: &Norm) -> Matrix<'n> {
        let values = x.value();
        let centered = values - values.reduce("Mean", 1);
        let scale = (centered.map("Square").reduce("Mean", 1) + norm.epsilon).map("Rsqrt");
        let scaled = centered * scale * self.weight(&norm.weight());
        x.with(norm.optional_bias().map_or(scaled, |bias| scaled + self.weight(&bias)))
    }

    fn add(&mut self, x: &Matrix<'n>, y: &Matrix<'n>) -> Matrix<'n> {
        x.with(x.value() + y.value())
    }

    fn concat(&mut self, x: &Matrix<'n>, y: &Matrix<'n>) -> Matrix<'n> {
        Matrix::new(Value::concat(&[x.value(), y.value()], 1), x.width + y.width)
    }

    fn gated_multiply(&mut self, x: &Matrix<'n>, activation: Activation, gate: Gate) -> Matrix<'n> {
        let [gates, values] = gate.split(x.split());
        Matrix::new(activate(gates, activation) * values, x.width / 2)
    }

    fn attention(&mut self, qkv: &Matrix<'n>, spec: &AttentionSpec) -> Matrix<'n> {
        self.attend(qkv, spec)
    }

    fn dropout(&mut self, x: &Matrix<'n>, rate: f32) -> Matrix<'n> {
        x.with(self.drop_out(x.value(), rate))
    }

    fn pool_after(&mut self, x: &Matrix<'n>, pooling: Pooling, skipped: usize) -> Matrix<'n> {
        let (rows, mut presence) = (self.by_row(x), self.presence);
        let places = || self.length.range().cast(DataType::Float).reshape(&[1, -1, 1]);
        let last = || self.presence.reduce("Sum", 1) - 1.0;
        if skipped > 0 {
            let start = last().combine("Minimum", skipped as f32);
            let test = if pooling == Pooling::First { "Equal" } else { "GreaterEqual" };
            presence = presence * places().is(test, start).cast(presence.dtype);
        }
        let sum = || (rows * presence).reduce("Sum", 1);
        let count = || presence.reduce("Sum", 1).combine("Maximum", 1.0);
        let pooled = match KnownPooling::of(pooling) {
            KnownPooling::First if skipped > 0 => sum(),
            KnownPooling::First => rows,
            KnownPooling::Mean => sum() / count(),
            KnownPooling::MeanSqrtLength => sum() / count().map("Sqrt"),
            KnownPooling::Max => presence.is("Greater", 0.0).select(rows, HIDDEN).reduce("Max", 1),
            KnownPooling::WeightedMean => {
                let weights = presence * (places() + 1.0);
                (rows * weights).reduce("Sum", 1) / weights.reduce("Sum", 1).combine("Maximum", 1.0)
            }
            KnownPooling::Last => {
                (rows * places().is("Equal", last()).cast(DataType::Float)).reduce("Sum", 1)
            }
        };
        x.with(pooled.at(1, 0))
    }

    fn l2_normalize(&mut self, x: Matrix<'n>) -> Matrix<'n> {
        let squared_length = x.value().map("Square").reduce("Sum", 1);
        x.with(x.value() * squared_length.combine("Maximum", MIN_LENGTH * MIN_LENGTH).map("Rsqrt"))
    }
}

fn activate(x: Value<'_>, activation: Activation) -> Value<'_> {
    match KnownActivation::of(activation) {
        KnownActivation::Identity => x,
        KnownActivation::GeluErf => x * 0.5 * ((x * FRAC_1_SQRT_2).map("Erf") + 1.0),
        KnownActivation::GeluTanh => {
            let inner = (x + x.map("Square") * x * 0.044715) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
            x * 0.5 * (inner.map("Tanh") + 1.0)
        }
        KnownActivation::Relu => x.op("Relu", &[]).output("activations", x.dtype),
        KnownActivation::Tanh => x.map("Tanh"),
        KnownActivation::Silu => x * x.map("Sigmoid"),
    }
}

#[cfg(test)]
mod tests {
    //! `scripts/export_check` runs each family in TensorFlow's own tools. This has the options that no fixture combines.

    use diptych_artifact::WeightSource;
    use diptych_formats::saved_model::DEFAULT_SIGNATURE;
    use diptych_native::NativeModel;
    use diptych_ops::{
        DisentangledPositions, Forward, PositionProjection, RelativeBias, Rotary, Schema,
        TokenBatch,
    };
    use diptych_tensorflow::{SavedModelSession, TensorFlowOptions};

    use super::super::graph::{Builder, ROOT};
    use super::*;

    struct Waves;

    impl WeightSource for Waves {
        fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
            let wave = |at: usize| ((at * at % 101 + name.len()) as f32).sin() / 2.0;
            Ok((0..shape.iter().product()).map(wave).collect())
        }
    }

    struct PreNormLayer {
        words: Table,
        norm: Norm,
        qkv: Dense,
        attention: AttentionSpec,
        gate_and_up: Dense,
    }

    impl Forward for PreNormLayer {
        fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
            let x = ops.embed(&[(self.words.clone(), Lookup::Word)]);
            let normalized = ops.pre_norm(&x, &self.norm);
            let qkv = ops.dense(&normalized, &self.qkv, Activation::Identity);
            let context = ops.attention(&qkv, &self.attention);
            let x = ops.add(&x, &context);
            let both = ops.dense(&x, &self.gate_and_up, Activation::Identity);
            let x = ops.gated_multiply(&both, Activation::Silu, Gate::Second);
            // The shorter row has only three tokens.
            let [first, max, mean, weighted, last] =
                [Pooling::First, Pooling::Max, Pooling::Mean, Pooling::WeightedMean, Pooling::Last]
                    .map(|pooling| ops.pool_after(&x, pooling, 4));
            let parts = [first, max, weighted, last, ops.pool(&x, Pooling::Mean)];
            vec![parts.iter().fold(mean, |sum, part| ops.add(&sum, part))]
        }
    }

    fn save(dir: &std::path::Path, schema: &Schema, layer: &PreNormLayer) {
        let manifest = include_str!("../../../../../artifacts/v1/encoder/manifest.json");
        let manifest: serde_json::Value = serde_json::from_str(manifest).unwrap();
        let config = serde_json::from_value(manifest["config"].clone()).unwrap();
        let (mut builder, mut variables) = (Builder::create(dir).unwrap(), Variables::default());
        for Variable { name, mut shape, role, .. } in schema.variables() {
            let mut values = Waves.read(&name, &shape).unwrap();
            if let (Role::Kernel, &[outputs, inputs]) = (role, &shape[..]) {
                let transposed = |at: usize| values[at % outputs * inputs + at / outputs];
                (values, shape) =
                    ((0..values.len()).map(transposed).collect(), vec![inputs, outputs]);
            }
            let variable = builder.variable(&name, &shape, &values).unwrap();
            builder.attach(ROOT, &name, variable.object);
            variables.by_weight.insert(name, vec![variable]);
        }
        builder.signature(DEFAULT_SIGNATURE, |nodes| {
            let rows = Rows::arguments(nodes);
            let output =
                layer.forward(&mut NodeOps::new(&config, &variables, rows, false))[0].value();
            (rows.named(FREE), Tensors::from([("default", (output, vec![FREE, 8]))]))
        });
        builder.finish().unwrap();
    }

    #[test]
    fn a_pre_norm_layer_with_every_attention_option_agrees_with_the_native_engine() {
        let mut schema = Schema::default();
        let bias = RelativeBias::new(&schema.table("relative", 8, 2), 5);
        let rotary = Rotary::new(100.0);
        let positions = DisentangledPositions::new(&schema.table("positions", 8, 6))
            .norm(&schema.norm("positions_norm", 6, 1e-5))
            .keys(PositionProjection::new(&schema.dense("position_keys", 6, 8), 0))
            .queries(PositionProjection::new(&schema.dense("position_queries", 6, 12), 3))
            .max_distance(6);
        let layer = PreNormLayer {
            words: schema.table("words", 24, 8),
            norm: schema.norm_without_bias("norm", 8, 1e-5),
            qkv: schema.dense_without_bias("qkv", 8, 24),
            attention: AttentionSpec::new(2)
                .scale(2.0)
                .rotary(rotary)
                .window(7)
                .relative_bias(bias)
                .disentangled(positions),
            gate_and_up: schema.dense("gate_and_up", 8, 16),
        };
        let folder = tempfile::tempdir().unwrap();
        save(folder.path(), &schema, &layer);

        // Two rows of 12 tokens, of which the second ends in 9 of padding.
        let mut batch = TokenBatch::default();
        batch.push((0..12).map(|at| (at, 0, at)));
        batch.push((0..3).map(|at| (12 + at, 0, at)));
        let expected = NativeModel::load(&schema, &Waves, Some(1)).unwrap().run(&batch, &layer);

        let library = diptych_runtimes::Runtime::TensorFlow.ensure().unwrap();
        let session =
            SavedModelSession::open(&library, &TensorFlowOptions::new(), &[], folder.path())
                .unwrap();
        let columns: [fn(i32) -> i32; 3] = [|at| at, |at| (at < 15).into(), |_| 0];
        let inputs = Rows::NAMES.into_iter().zip(columns).map(|(name, column)| {
            let values = Vec::from_iter((0..24).map(column));
            (name.to_owned(), diptych_tensorflow::Value::ints(&[2, 12], &values))
        });
        let found = session.run(inputs.collect(), &["default"]).unwrap()[0].1.to_floats().unwrap();
        assert_eq!(found.len(), 16);
        let is_close = found.iter().zip(&expected[0].values).all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(is_close, "{found:?}, not {expected:?}");
    }
}
