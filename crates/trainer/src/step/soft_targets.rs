//! The loss of knowledge distillation (Hinton et al. 2015), for any head that gives logits.

use diptych_graph::Tensor;

use super::example::{Example, Label, LabelSpec};
use super::objective::LossInputs;

const WEIGHT: &str = "teacher_weight";
const LOGITS: &str = "teacher_logits";

/// How a head learns from its teacher's logits. An example's last two labels are its weight and those logits.
#[derive(Clone, Copy, Debug)]
pub struct SoftTargets {
    /// What both models' logits are divided by.
    pub temperature: f64,
}

impl SoftTargets {
    /// The share of a term that is the teacher's, and the logits. Either is for each token if it says so.
    pub fn labels(width: usize, [weight_per_token, logits_per_token]: [bool; 2]) -> [LabelSpec; 2] {
        let spread = |spec: LabelSpec, per_token| if per_token { spec.per_token() } else { spec };
        [
            spread(LabelSpec::score(WEIGHT), weight_per_token),
            spread(LabelSpec::scores(LOGITS, width), logits_per_token),
        ]
    }

    /// The teacher's share of the example's loss, which is 0 if it has no teacher.
    pub fn weight_of(example: &Example) -> f64 {
        match &example.labels[..] {
            [.., Label::Score(weight), Label::Scores(_)] => f64::from(*weight),
            [.., Label::TokenScores(weights), Label::Scores(_)] => f64::from(weights[0]),
            _ => 0.0,
        }
    }

    /// The teacher's logits.
    pub fn logits<'g>(inputs: &LossInputs<'g>) -> Tensor<'g> {
        inputs.label(LOGITS)
    }

    /// T²·KL(softmax(teacher / T) ‖ softmax(student / T)) along the last axis, which vanishes.
    pub fn divergence<'g>(self, student: Tensor<'g>, teacher: Tensor<'g>) -> Tensor<'g> {
        let [student, teacher] =
            [student, teacher].map(|logits| (logits / self.temperature).log_softmax());
        (teacher.exp() * (teacher - student)).sum(&[teacher.shape().len() - 1])
            * self.temperature.powi(2)
    }

    /// The terms that are `hard` against the labels and `soft` against the teacher, by each one's weight.
    pub fn mix<'g>(inputs: &LossInputs<'g>, hard: Tensor<'g>, soft: Tensor<'g>) -> Tensor<'g> {
        let weight = inputs.label(WEIGHT).reshape(&hard.shape());
        hard * (1.0 - weight) + soft * weight
    }

    /// 1 for each term whose label counts, and 0 for one that only the teacher labels.
    pub fn is_labelled<'g>(inputs: &LossInputs<'g>) -> Tensor<'g> {
        let weight = inputs.label(WEIGHT);
        weight.less(weight.constant(1.0)).to_f32()
    }
}
