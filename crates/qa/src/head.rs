use diptych_encoder::{Features, Head};
use diptych_ops::{Activation, Dense, Matrix, Ops, Schema};

use crate::decoder::RowLogits;
use crate::error::{Error, Result};
use crate::windowing::Row;

/// One dense layer that gives each token a start logit and an end logit: `[T, H]` to `[T, 2]`.
#[derive(Clone, Debug)]
pub struct SpanHead {
    pub(crate) span: Dense,
}

impl SpanHead {
    /// Declares `span.weight` and `span.bias` in an encoder's schema.
    pub fn declare(hidden_size: usize, schema: &mut Schema) -> Self {
        Self { span: schema.dense("span", hidden_size, 2) }
    }

    /// The forward pass.
    pub fn logits<O: Ops>(&self, ops: &mut O, sequence_output: &O::Tensor) -> O::Tensor {
        ops.dense(sequence_output, &self.span, Activation::Identity)
    }

    /// Splits the head's output for `rows`, laid end to end, into each row's logits.
    pub fn split(output: &Matrix, rows: &[Row]) -> Result<Vec<RowLogits>> {
        let (mut pairs, _) = output.values.as_chunks::<2>();
        let split_row = |row: &Row| {
            let (needed, found) = (row.word_ids.len(), pairs.len());
            let own = pairs.split_off(..needed).ok_or(Error::TooFewLogits { needed, found })?;
            let (start, end) = own.iter().map(|&[start, end]| (start, end)).unzip();
            Ok(RowLogits { start, end })
        };
        rows.iter().map(split_row).collect()
    }
}

impl Head for SpanHead {
    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        vec![self.logits(ops, &features.sequence_output)]
    }
}
