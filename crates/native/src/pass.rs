//! [`Ops`] in terms of the kernels.

use diptych_ops::{
    Activation, AttentionSpec, Dense, Gate, KnownLookup, Lookup, Norm, Ops, Pooling, Sealed, Table,
    TokenBatch,
};

use crate::buffer::{Buffer, BufferPool, Scratch};
use crate::kernels::Epilogue;
use crate::kernels::attention::{self, Attention};
use crate::kernels::rows::{self, GatedMultiply};
use crate::simd::InstructionSet;
use crate::weights::Weights;

/// One forward pass. Each operation computes at once, on the current thread pool.
pub struct Pass<'a> {
    pub(crate) set: InstructionSet,
    pub(crate) weights: &'a Weights,
    pub(crate) batch: &'a TokenBatch,
    pub(crate) tensors: &'a BufferPool,
    pub(crate) scratch: &'a Scratch,
}

/// A row-major matrix.
pub struct Tensor<'a> {
    pub(crate) width: usize,
    pub(crate) values: Buffer<'a>,
}

impl Tensor<'_> {
    fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }
}

impl<'a> Pass<'a> {
    /// A tensor whose values are all to be overwritten.
    fn tensor(&self, rows: usize, width: usize) -> Tensor<'a> {
        Tensor { width, values: self.tensors.take(rows * width) }
    }

    /// A tensor of this width, each of whose rows `work` fills from its index and the row of `x`.
    fn map_rows(
        &self,
        x: &Tensor,
        width: usize,
        work: impl Fn(usize, &[f32], &mut [f32]) + Sync,
    ) -> Tensor<'a> {
        let mut output = self.tensor(x.values.len() / x.width, width);
        rows::for_each(&mut output.values, width, |index, row| work(index, x.row(index), row));
        output
    }

    fn product(&self, x: &Tensor, dense: &Dense, epilogue: Epilogue) -> Tensor<'a> {
        assert_eq!(x.width, dense.inputs, "the width that {} reads", dense.name);
        let mut output = self.tensor(x.values.len() / x.width, epilogue.width(dense.outputs));
        self.weights.dense(dense).apply(&x.values, epilogue, self.tensors, &mut output.values);
        output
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

    fn norm(&mut self, mut x: Tensor<'a>, norm: &Norm) -> Tensor<'a> {
        assert_eq!(x.width, norm.width, "the width that {} reads", norm.name);
        let weights = self.weights.norm(norm);
        rows::for_each(&mut x.values, x.width, |_, row| weights.apply(self.set, row));
        x
    }

    fn pre_norm(&mut self, x: &Tensor<'a>, norm: &Norm) -> Tensor<'a> {
        let weights = self.weights.norm(norm);
        self.map_rows(x, norm.width, |_, input, row| {
            row.copy_from_slice(input);
            weights.apply(self.set, row);
        })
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
            self.set.run(GatedMultiply { activation, gates, values, output });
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

    fn attention(&mut self, qkv: &Tensor<'a>, spec: &AttentionSpec) -> Tensor<'a> {
        let width = qkv.width / 3;
        let mut output = self.tensor(self.batch.token_count(), width);
        let biases = spec.relative_bias.as_ref().map(|bias| self.weights.table(&bias.table));
        let projected = (spec.disentangled.as_ref())
            .map(|positions| self.weights.projected(self.set, positions, spec.heads, width));
        let attention = Attention {
            set: self.set,
            qkv: &qkv.values,
            width,
            spec,
            biases: biases.unwrap_or_default(),
            projected: projected.as_deref(),
            tables: &self.weights.position_tables,
            tensors: self.tensors,
            scratch: self.scratch,
        };
        attention::apply(&attention, self.batch, &mut output.values);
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
        x
    }
}
