//! The masked-LM head's layers, and its loss.

use diptych_artifact::MaskedLmConfig;
use diptych_artifact::layout::MASKED_LM;
use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_families::heads::{self, Transform};
use diptych_graph::{GraphOps, PackedShape, Tensor};
use diptych_ops::{Activation, Dense, Ops, Schema};
use diptych_trainer::step::{Example, LabelSpec, Loss, LossInputs, Objective};

use super::masking::targets;

const TARGETS: &str = "masked_ids";

/// A dense layer, a norm, and an output layer tied to the word embeddings: `[T, H]` to `[T, V]`.
#[derive(Debug)]
pub struct MaskedLmHead {
    pub(super) config: MaskedLmConfig,
    transform: Transform,
    decoder: Dense,
}

impl MaskedLmHead {
    fn logits<O: Ops>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        let x = self.transform.forward(ops, x);
        ops.dense(&x, &self.decoder, Activation::Identity)
    }
}

impl Head for MaskedLmHead {
    const KIND: &'static str = MASKED_LM;
    type Config = MaskedLmConfig;

    fn declare(
        config: &MaskedLmConfig,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String> {
        let BackboneSpec { prediction_head, width, word_table, .. } = backbone;
        let (transform, decoder) =
            heads::masked_lm(config, *prediction_head, *width, word_table, schema);
        Ok(Self { config: config.clone(), transform, decoder })
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        vec![self.logits(ops, features.get(Feature::SequenceOutput))]
    }
}

impl Objective for MaskedLmHead {
    fn labels(&self) -> Vec<LabelSpec> {
        vec![LabelSpec::index(TARGETS).per_token()]
    }

    fn term_count(&self, example: &Example) -> usize {
        targets(example).iter().filter(|&&target| target >= 0).count()
    }

    /// The vocabulary is wide, so each row's hidden tokens are first moved to its K front places.
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let (tokens, features) = (ops.tokens(), *inputs.features().get(Feature::SequenceOutput));
        let PackedShape { rows, row_length, slots_per_row, .. } = tokens.shape();
        // Each sequence hides at most one token over the ratio.
        let most = (self.config.mask_ratio.unwrap_or(1.0) * row_length as f64).ceil() as usize
            + slots_per_row;
        let places = most.min(row_length);

        let label = inputs.label(TARGETS);
        let (none, iota) =
            (label.constant(-1.0), |length| label.graph().iota(label.dtype(), length));
        let targets = tokens.presence().select(label, none).reshape(&[rows, row_length]);
        let is_hidden = none.less(targets);
        let ranks = running_sums(is_hidden.convert(label.dtype())) - 1.0; // [R, L]
        // The other tokens all go to one more place, which is cut off.
        let (count, row_starts) = (rows * places, (iota(rows) * places as f64).insert_axis(1));
        let spare = label.constant(count as f64);
        let has_place = ranks.less(label.constant(places as f64));
        let destinations = is_hidden.select(has_place.select(ranks + row_starts, spare), spare);

        // Indices and ids are moved as floats, which hold them exactly. An empty place gets the target −1.
        let total = rows * row_length;
        let columns = [iota(total), targets + 1.0].map(|ids| ids.to_f32().reshape(&[total, 1]));
        let moved =
            Tensor::concat(&columns, 1).scatter_add(destinations.reshape(&[total]), count + 1);
        let moved = moved.slice(0, 0..count).convert(label.dtype());
        let [sources, targets] = [0, 1].map(|at| moved.slice(1, at..at + 1).reshape(&[count]));
        let (hidden, targets) = (features.values().gather(sources), targets - 1.0);
        let logits = self.logits(ops, &features.with(hidden)).values();
        Loss::summed(logits.cross_entropy(targets))
            .with_accuracy(logits.predicts(targets), none.less(targets).to_f32())
    }
}

/// The sum of each element of a matrix and those before it in its row, in log₂(width) rounds.
fn running_sums(mut sums: Tensor<'_>) -> Tensor<'_> {
    let (rows, width) = (sums.shape()[0], sums.shape()[1]);
    for shift in (0..).map(|round| 1 << round).take_while(|&shift| shift < width) {
        let zeros = sums.constant(0.0).broadcast_to(&[rows, shift]);
        sums = sums + Tensor::concat(&[zeros, sums.slice(1, 0..width - shift)], 1);
    }
    sums
}
