//! The masked-LM head's layers, and its loss.

use diptych_artifact::MaskedLmConfig;
use diptych_artifact::layout::MASKED_LM;
use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_families::heads;
use diptych_graph::{GraphOps, PackedShape};
use diptych_ops::{Activation, Dense, Norm, Ops, Schema};
use diptych_trainer::step::{Example, LabelSpec, Loss, LossInputs, Objective};

use super::masking::targets;

const TARGETS: &str = "masked_ids";

/// A dense layer, a norm, and an output layer tied to the word embeddings: `[T, H]` to `[T, V]`.
#[derive(Debug)]
pub struct MaskedLmHead {
    pub(super) config: MaskedLmConfig,
    transform: Dense,
    norm: Norm,
    decoder: Dense,
}

impl MaskedLmHead {
    fn logits<O: Ops>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        let x = ops.dense(x, &self.transform, self.config.activation);
        let x = ops.norm(x, &self.norm);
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
        let (transform, norm, decoder) =
            heads::masked_lm(config, backbone.width, &backbone.word_table, schema);
        Ok(Self { config: config.clone(), transform, norm, decoder })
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
        let shape @ PackedShape { rows, row_length } = tokens.shape();
        // Each sequence hides at most one token over the ratio.
        let most = (self.config.mask_ratio.unwrap_or(1.0) * row_length as f64).ceil() as usize
            + shape.slots_per_row();
        let places = most.min(row_length);

        let label = inputs.label(TARGETS);
        let (none, iota) =
            (label.constant(-1.0), |length| label.graph().iota(label.dtype(), length));
        let targets = tokens.presence().select(label, none).reshape(&[rows, row_length]);
        let is_hidden = none.less(targets);
        let is_earlier = iota(row_length).insert_axis(1).less(iota(row_length)).to_f32();
        let ranks =
            is_hidden.select(is_hidden.to_f32().matmul(is_earlier).convert(label.dtype()), none);
        let moves = ranks.insert_axis(1).equal(iota(places).insert_axis(1)); // [R, K, L]

        // Ids are moved as floats, which hold them exactly. An empty place gets −1.
        let targets = (moves.to_f32() * (targets.to_f32() + 1.0).insert_axis(1)).sum(&[2]) - 1.0;
        let targets = targets.convert(label.dtype()).reshape(&[rows * places]);
        let width = self.transform.inputs;
        let hidden = moves.to_f32().matmul(features.values().reshape(&[rows, row_length, width]));
        let logits =
            self.logits(ops, &features.with(hidden.reshape(&[rows * places, width]))).values();
        Loss::summed(logits.cross_entropy(targets))
            .with_accuracy(logits.predicts(targets), none.less(targets).to_f32())
    }
}
