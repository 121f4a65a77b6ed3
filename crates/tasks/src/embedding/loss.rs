//! The losses of embeddings, as sentence-transformers defines them.
//!
//! S = slots, D = an embedding's width. An example's anchor has its first slot, its positive the next, and its
//! negatives those after that.

use std::fmt;

use diptych_graph::Tensor;
use diptych_ops::MIN_LENGTH;
use diptych_trainer::step::{LabelSpec, Loss, LossInputs};
use serde::{Deserialize, Serialize};

use super::data::Shape;

const LABEL: &str = "label";

/// What training an embedder lowers. Each displays as its name in a job file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EmbeddingLoss {
    /// In-batch negatives, for pairs and triplets: each anchor must find its own positive among all of the batch's
    /// positives and negatives. It is sentence-transformers' `MultipleNegativesRankingLoss`.
    InBatch,
    /// For scored pairs: the squared difference between the cosine and the score.
    Cosine,
    /// CoSENT, for scored pairs: a pair with a higher score must have a higher cosine.
    Cosent,
    /// For a teacher that embeds: the mean squared difference from its embedding of each text.
    Mse,
    /// For triplets and a teacher that reranks: the squared difference from the teacher's margin between the positive
    /// and each negative.
    MarginMse,
}

impl EmbeddingLoss {
    /// Every loss.
    pub const ALL: &[Self] =
        &[Self::InBatch, Self::Cosine, Self::Cosent, Self::Mse, Self::MarginMse];

    /// Its name in a job file, such as `in-batch`.
    pub fn name(self) -> &'static str {
        match self {
            Self::InBatch => "in-batch",
            Self::Cosine => "cosine",
            Self::Cosent => "cosent",
            Self::Mse => "mse",
            Self::MarginMse => "margin-mse",
        }
    }

    /// The shapes of file that it learns from.
    pub(super) fn shapes(self) -> &'static [Shape] {
        match self {
            Self::InBatch => &[Shape::Pairs, Shape::Triplets],
            Self::Cosine | Self::Cosent => &[Shape::ScoredPairs],
            Self::Mse => &[Shape::Texts, Shape::Pairs, Shape::Triplets, Shape::ScoredPairs],
            Self::MarginMse => &[Shape::Triplets],
        }
    }

    /// Whether an example's term depends on the other examples of its batch.
    pub(super) fn compares_examples(self) -> bool {
        matches!(self, Self::InBatch | Self::Cosent)
    }
}

impl fmt::Display for EmbeddingLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A loss with all its settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LossSettings {
    pub loss: EmbeddingLoss,
    /// What a cosine is multiplied by.
    pub scale: f64,
    /// The widths at which the loss is taken, to be summed. Several make it a Matryoshka loss.
    pub widths: Vec<usize>,
    /// The number of texts in an example.
    pub sequences: usize,
}

impl LossSettings {
    /// The label of an example, for embeddings of this `width`.
    pub fn label(&self, width: usize) -> Option<LabelSpec> {
        match self.loss {
            EmbeddingLoss::InBatch => None,
            EmbeddingLoss::Cosine | EmbeddingLoss::Cosent => Some(LabelSpec::score(LABEL)),
            EmbeddingLoss::Mse => Some(LabelSpec::scores(LABEL, width)),
            EmbeddingLoss::MarginMse => Some(LabelSpec::scores(LABEL, self.sequences - 2)),
        }
    }

    /// The loss of `embeddings`, which are `[S, D]`. The accuracy of in-batch negatives is that at the first width.
    pub fn of<'g>(&self, embeddings: Tensor<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let at_width = |&width: &usize| self.terms(embeddings.slice(1, 0..width), inputs);
        let (terms, correct): (Vec<_>, Vec<_>) = self.widths.iter().map(at_width).unzip();
        let loss = Loss::per_example(
            terms.into_iter().reduce(|sum, more| sum + more).expect("there is a width"),
        );
        correct[0].map_or(loss, |correct| loss.with_accuracy(correct, correct.constant(1.0)))
    }

    /// A term for each slot, and for in-batch negatives whether its anchor found its positive.
    fn terms<'g>(
        &self,
        embeddings: Tensor<'g>,
        inputs: &LossInputs<'g>,
    ) -> (Tensor<'g>, Option<Tensor<'g>>) {
        let floor = embeddings.constant(f64::from(MIN_LENGTH).powi(2));
        let unit = embeddings / (embeddings * embeddings).row_sum().maximum(floor).sqrt();
        let (slots, is_anchor) = (unit.shape()[0], inputs.example_mask());
        let cosines = |sequence| (unit * inputs.of_sequence(unit, sequence)).row_sum(); // [S, 1]
        let mean_square = |errors: Tensor<'g>| (errors * errors).row_mean();
        let terms = match self.loss {
            EmbeddingLoss::InBatch => {
                let after_anchor =
                    |distance| inputs.of_sequence(is_anchor.to_f32(), slots - distance);
                let is_candidate =
                    (2..self.sequences).fold(after_anchor(1), |sum, it| sum + after_anchor(it));
                let scores = unit.product(unit, [false, true], unit.dtype()) * self.scale; // [S, S]
                let logits = scores.hide_unless(scores.constant(0.0).less(is_candidate));
                // A slot that is no anchor has no positive, and a negative class gives 0.
                let indices = inputs.slot_indices();
                let positives = is_anchor.select(indices + 1.0, indices.constant(-1.0));
                return (logits.cross_entropy(positives), Some(logits.predicts(positives)));
            }
            EmbeddingLoss::Cosine => mean_square(cosines(1) - inputs.label(LABEL).insert_axis(1)),
            EmbeddingLoss::Cosent => {
                let (scores, labels, mask) =
                    (cosines(1) * self.scale, inputs.label(LABEL), is_anchor.to_f32());
                let is_ordered =
                    labels.insert_axis(1).less(labels).to_f32() * mask.insert_axis(1) * mask; // [S, S]
                let excess = (scores - scores.reshape(&[1, slots]))
                    .hide_unless(scores.constant(0.0).less(is_ordered));
                // ln(1 + Σ exp) is the cross-entropy of one more logit, which is 0. Each example has all of it, so
                // that it is their mean.
                let logits = [
                    scores.constant(0.0).broadcast_to(&[1, 1]),
                    excess.reshape(&[1, slots * slots]),
                ];
                (-Tensor::concat(&logits, 1).log_softmax().slice(1, 0..1)).broadcast_to(&[slots, 1])
            }
            EmbeddingLoss::Mse => mean_square(embeddings - inputs.label(LABEL)),
            EmbeddingLoss::MarginMse => {
                let negatives =
                    Tensor::concat(&Vec::from_iter((2..self.sequences).map(cosines)), 1);
                mean_square((cosines(1) - negatives) * self.scale - inputs.label(LABEL))
            }
        };
        (terms, None)
    }
}
