//! [`Ops`] in terms of the kernels.

use diptych_ops::{
    Activation, AttentionSpec, Dense, FeedForward, Gate, KnownLookup, Lookup, Norm, Ops, Pooling,
    Sealed, Table, TokenBatch,
};

use crate::buffer::{Buffer, BufferPool, Scratch};
use crate::kernels::Method;
use crate::kernels::attention::{self, Attention};
use crate::kernels::dense::{Call, Epilogue, Output};
use crate::kernels::rows::{self, GatedMultiply};
use crate::weights::Weights;

/// One forward pass. Each operation computes at once, on the current thread pool.
pub struct Pass<'a> {
    pub(crate) method: Method,
    pub(crate) weights: &'a Weights,
    pub(crate) batch: &'a TokenBatch,
    pub(crate) tensors: &'a BufferPool,
    pub(crate) scratch: &'a Scratch,
    /// This pass's share of the model's threads.
    pub(crate) threads: usize,
}

/// A row-major matrix.
pub struct Tensor<'a> {
    pub(crate) width: usize,
    pub(crate) values: Buffer<'a>,
    /// The same rows in the model's format for this width, if the last operation has narrowed them.
    words: Option<Buffer<'a>>,
}

impl Tensor<'_> {
    fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }
}

impl<'a> Pass<'a> {
    /// A tensor whose values are all to be overwritten.
    fn tensor(&self, rows: usize, width: usize) -> Tensor<'a> {
        Tensor { width, values: self.tensors.take(rows * width), words: None }
    }

    /// A tensor of this width, each of whose rows `work` fills from its index and the row of `x`.
    fn map_rows(
        &self,
        x: &Tensor,
        width: usize,
        work: impl Fn(usize, &[f32], &mut [f32]) + Sync,
    ) -> Tensor<'a> {
        let mut output = self.tensor(x.rows(), width);
        rows::for_each(&mut output.values, width, |index, row| work(index, x.row(index), row));
        output
    }

    fn product(&self, x: &Tensor, dense: &Dense, epilogue: Epilogue) -> Tensor<'a> {
        let width = epilogue.width(dense.outputs);
        let mut output = self.tensor(x.rows(), width);
        self.apply(x, dense, epilogue, Output::floats(&mut output.values, width));
        output
    }

    fn apply(&self, x: &Tensor, dense: &Dense, epilogue: Epilogue, output: Output) {
        let weights = self.weights.dense(dense);
        self.with_left(x, dense, |left| weights.apply(self.call(left, x.rows(), epilogue), output));
    }

    /// Calls `work` with `x` as `dense` reads it, which means narrowing it unless a norm has done that.
    fn with_left(&self, x: &Tensor, dense: &Dense, work: impl FnOnce(&[f32])) {
        assert_eq!(x.width, dense.inputs, "the width that {} reads", dense.name);
        match (self.weights.dense(dense).format(), &x.words) {
            (None, _) => work(&x.values),
            (Some(_), Some(words)) => work(words),
            (Some(format), None) => work(&rows::narrow(&x.values, format, self.tensors)),
        }
    }

    /// Attention of this width, as yet with no `qkv` and no projected positions.
    fn attention_of<'s>(&'s self, width: usize, spec: &'s AttentionSpec) -> Attention<'s> {
        assert!(width.is_multiple_of(spec.heads), "heads must divide the width");
        let biases = spec.relative_bias.as_ref().map(|bias| self.weights.table(&bias.table));
        Attention {
            set: self.method.set,
            products: self.method.products,
            qkv: &[],
            width,
            head_width: width / spec.heads,
            first_head: 0,
            spec,
            biases: biases.unwrap_or_default(),
            projected: None,
            tables: &self.weights.position_tables,
            tensors: self.tensors,
            scratch: self.scratch,
        }
    }

    fn call<'c>(&'c self, left: &'c [f32], rows: usize, epilogue: Epilogue<'c>) -> Call<'c> {
        Call { left, rows, epilogue, thirds: None, threads: self.threads, scratch: self.scratch }
    }

    /// Normalizes the rows of `x`, or in their place those of `source`, and narrows them for the next product.
    fn normalize(&self, mut x: Tensor<'a>, source: Option<&Tensor>, norm: &Norm) -> Tensor<'a> {
        assert_eq!(x.width, norm.width, "the width that {} reads", norm.name);
        let format = self.weights.formats.of_width(x.width).map(|format| (&**format, self.tensors));
        let weights = self.weights.norm(norm);
        x.words = rows::update(&mut x.values, x.width, format, |start, rows| {
            if let Some(source) = source {
                rows.copy_from_slice(&source.values[start..][..rows.len()]);
            }
            weights.apply(self.method.set, rows);
        });
        x
    }
}

impl Sealed for Pass<'_> {}

impl<'a> Ops for Pass<'a> {
    type Tensor = Tensor<'a>;

    fn embed(&mut self, tables: &[(Table, Lookup)]) -> Tensor<'a> {
        let (batch, width) = (self.batch, tables[0].0.width);
        let mut output = self.tensor(batch.token_count(), width);
        rows::for_each(&mut output.values, width, |token, sum| {
            sum.fill(0.0);
            for (table, lookup) in tables {
                let row = match KnownLookup::of(*lookup) {
                    KnownLookup::Word => batch.word_ids()[token] as usize,
                    KnownLookup::Position => batch.positions()[token] as usize,
                    KnownLookup::Type => batch.type_ids()[token] as usize,
                    KnownLookup::Row(row) => row,
                };
                assert!(row < table.rows, "an unchecked id is beyond {}", table.name);
                rows::add(sum, &self.weights.table(table)[row * width..][..width]);
            }
        });
        output
    }

    fn dense(&mut self, x: &Tensor<'a>, dense: &Dense, activation: Activation) -> Tensor<'a> {
        self.product(x, dense, Epilogue { activation, ..Epilogue::NONE })
    }

    fn dense_add(
        &mut self,
        x: &Tensor<'a>,
        dense: &Dense,
        _dropout: f32,
        residual: &Tensor<'a>,
    ) -> Tensor<'a> {
        assert_eq!(residual.width, dense.outputs, "the width that {} gives", dense.name);
        self.product(x, dense, Epilogue { residual: Some(&residual.values), ..Epilogue::NONE })
    }

    fn norm(&mut self, x: Tensor<'a>, norm: &Norm) -> Tensor<'a> {
        self.normalize(x, None, norm)
    }

    fn pre_norm(&mut self, x: &Tensor<'a>, norm: &Norm) -> Tensor<'a> {
        self.normalize(self.tensor(x.rows(), x.width), Some(x), norm)
    }

    fn add(&mut self, x: &Tensor<'a>, y: &Tensor<'a>) -> Tensor<'a> {
        assert_eq!((x.width, x.values.len()), (y.width, y.values.len()), "the shapes of a sum");
        self.map_rows(x, x.width, |index, input, sum| {
            sum.copy_from_slice(input);
            rows::add(sum, y.row(index));
        })
    }

    fn concat(&mut self, x: &Tensor<'a>, y: &Tensor<'a>) -> Tensor<'a> {
        self.map_rows(x, x.width + y.width, |index, input, row| {
            let (left, right) = row.split_at_mut(x.width);
            left.copy_from_slice(input);
            right.copy_from_slice(y.row(index));
        })
    }

    fn gated_multiply(&mut self, x: &Tensor<'a>, activation: Activation, gate: Gate) -> Tensor<'a> {
        self.map_rows(x, x.width / 2, |_, input, output| {
            let [gates, values] = gate.split(input.split_at(output.len()).into());
            self.method.set.run(GatedMultiply { activation, gates, values, output });
        })
    }

    fn dense_gated(
        &mut self,
        x: &Tensor<'a>,
        dense: &Dense,
        activation: Activation,
        gate: Gate,
    ) -> Tensor<'a> {
        if self.weights.dense(dense).can_gate() {
            return self.product(
                x,
                dense,
                Epilogue { residual: None, activation, gate: Some(gate) },
            );
        }
        let halves = self.product(x, dense, Epilogue::NONE);
        self.gated_multiply(&halves, activation, gate)
    }

    fn fused_feed_forward(
        &mut self,
        x: &Tensor<'a>,
        layers: &FeedForward,
        residual: &Tensor<'a>,
    ) -> Tensor<'a> {
        let FeedForward { expand, activation, gate, contract, .. } = *layers;
        let (first, second) = (self.weights.dense(expand), self.weights.dense(contract));
        let epilogue = Epilogue { residual: None, activation, gate };
        let call = self.call(&[], x.rows(), epilogue);
        let Some(format) = second.format().filter(|it| first.should_narrow(&call, it)) else {
            let hidden = layers.hidden(self, x);
            return self.dense_add(&hidden, contract, 0.0, residual);
        };
        let (rows, mut hidden) = (x.rows(), format.buffer(x.rows(), self.tensors));
        self.apply(x, expand, epilogue, Output::narrowed(&mut hidden, format));

        let mut output = self.tensor(rows, contract.outputs);
        let epilogue = Epilogue { residual: Some(&residual.values), ..Epilogue::NONE };
        let call = self.call(&hidden, rows, epilogue);
        second.apply(call, Output::floats(&mut output.values, contract.outputs));
        output
    }

    fn attention(&mut self, qkv: &Tensor<'a>, spec: &AttentionSpec) -> Tensor<'a> {
        let width = qkv.width / 3;
        let mut output = self.tensor(self.batch.token_count(), width);
        let projected = (spec.disentangled.as_ref())
            .map(|positions| self.weights.projected(self.method.set, positions, spec.heads, width));
        let attention = Attention {
            qkv: &qkv.values,
            projected: projected.as_deref(),
            ..self.attention_of(width, spec)
        };
        attention::apply(&attention, self.batch, &mut output.values);
        output
    }

    fn fused_dense_attention(
        &mut self,
        x: &Tensor<'a>,
        qkv: &Dense,
        spec: &AttentionSpec,
    ) -> Tensor<'a> {
        let (dense, attention) =
            (self.weights.dense(qkv), self.attention_of(qkv.outputs / 3, spec));
        let call = self.call(&[], x.rows(), Epilogue::NONE);
        let Some(task_width) = attention::task_width(&attention, dense, &call) else {
            let projections = self.product(x, qkv, Epilogue::NONE);
            return self.attention(&projections, spec);
        };
        let mut output = self.tensor(x.rows(), attention.width);
        self.with_left(x, qkv, |left| {
            let product = (dense, Call { left, ..call });
            attention::project_and_attend(
                &attention,
                product,
                task_width,
                self.batch,
                &mut output.values,
            );
        });
        output
    }

    fn dropout(&mut self, x: &Tensor<'a>, _rate: f32) -> Tensor<'a> {
        self.map_rows(x, x.width, |_, input, row| row.copy_from_slice(input))
    }

    fn pool_after(&mut self, x: &Tensor<'a>, pooling: Pooling, skipped: usize) -> Tensor<'a> {
        let mut output = self.tensor(self.batch.sequence_count(), x.width);
        rows::for_each(&mut output.values, x.width, |sequence, row| {
            let tokens = self.batch.sequence(sequence);
            let start = tokens.start + skipped.min(tokens.len() - 1);
            rows::pool(
                &x.values[start * x.width..tokens.end * x.width],
                start - tokens.start,
                pooling,
                row,
            );
        });
        output
    }

    fn l2_normalize(&mut self, mut x: Tensor<'a>) -> Tensor<'a> {
        rows::for_each(&mut x.values, x.width, |_, row| rows::l2_normalize(row));
        Tensor { words: None, ..x }
    }
}
