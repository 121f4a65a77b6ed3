//! Logits from the training device, so that evaluation copies no weights and reuses its programs.

use diptych_encoder::network::Network;
use diptych_encoder::{Features, Head, tokens};
use diptych_graph::CompiledModel;
use diptych_ops::{Forward, Ops};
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
        let batch =
            tokens::batches(self.network.config(), &ids, usize::MAX)?.next().unwrap_or_default();
        SpanHead::split(
            &self.model.run(&batch, self).map_err(diptych_trainer::Error::from)?[0],
            rows,
        )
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
