//! Logits from the training device, so that evaluation copies no weights and reuses its programs.

use diptych_encoder::network::Network;
use diptych_encoder::{Features, Head, tokens};
use diptych_graph::CompiledModel;
use diptych_ops::{Forward, Matrix, Ops};
use diptych_trainer::Trainer;

use crate::decoder::RowLogits;
use crate::error::Result;
use crate::head::SpanHead;
use crate::stream::SpanScorer;
use crate::windowing::Row;

/// A stop waits for the batch in hand, so a CPU gets small ones.
const CPU_BATCH_TOKENS: usize = 1 << 14;
const ACCELERATOR_BATCH_TOKENS: usize = 1 << 18;

pub(super) struct DeviceScorer {
    model: CompiledModel,
    network: Network,
    head: SpanHead,
    batch_tokens: usize,
}

impl DeviceScorer {
    pub fn new(model: CompiledModel, trainer: &Trainer, head: SpanHead) -> Self {
        let is_accelerator = model.with_executor(|executor| executor.is_accelerator());
        let batch_tokens = if is_accelerator { ACCELERATOR_BATCH_TOKENS } else { CPU_BATCH_TOKENS };
        Self { model, network: trainer.learner().task().network().clone(), head, batch_tokens }
    }

    /// A device packs rows to the longest that it has seen. Showing it the longest possible first
    /// makes a resumed job's logits round as an unbroken job's do.
    pub fn with_settled_packing(self, max_seq_length: usize) -> Result<Self> {
        let ids = vec![0; max_seq_length];
        self.run(&[(&ids, &ids)])?;
        Ok(self)
    }

    fn run(&self, rows: &[(&[i32], &[i32])]) -> Result<Matrix> {
        let batch =
            tokens::batches(self.network.config(), rows, usize::MAX)?.next().unwrap_or_default();
        Ok(self.model.run(&batch, self).map_err(diptych_trainer::Error::from)?.remove(0))
    }
}

impl Forward for DeviceScorer {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let features = Features::compute(ops, &self.network, &self.head);
        self.head.forward(ops, &features)
    }
}

impl SpanScorer for DeviceScorer {
    fn batch_tokens(&self) -> usize {
        self.batch_tokens
    }

    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>> {
        let ids: Vec<_> = rows.iter().map(|row| (&row.word_ids[..], &row.type_ids[..])).collect();
        SpanHead::split(&self.run(&ids)?, rows)
    }
}

/// A scorer that asks before each batch whether it may go on.
pub(super) struct Stoppable<F>(pub DeviceScorer, pub F);

impl<F: Fn() -> Result<(), diptych_trainer::Error> + Sync> SpanScorer for Stoppable<F> {
    fn batch_tokens(&self) -> usize {
        self.0.batch_tokens()
    }

    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>> {
        self.1()?;
        self.0.logits(rows)
    }
}
