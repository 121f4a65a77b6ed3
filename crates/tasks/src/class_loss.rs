//! The cross-entropy of classes or tags, with class weights, label smoothing and a teacher.

use std::fmt;
use std::str::FromStr;

use diptych_graph::{DType, Tensor};
use diptych_rows::Labels;
use diptych_trainer::Teacher;
use diptych_trainer::step::{Example, LossInputs, SoftTargets};
use serde::{Serialize, Serializer};

use crate::error::{Error, Result};

/// Weights further apart than these would be lost in f32's sums.
const WEIGHTS: std::ops::RangeInclusive<f64> = 1e-6..=1e6;

/// How much the examples of each class count in the loss. It parses from, and displays as, `balanced` or a list such
/// as `spam=5,ham=1`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ClassWeights {
    /// Each class counts as much as any other, however few its examples, as in scikit-learn. With several labels to a
    /// text, the texts that have a label count as much as those that lack it.
    Balanced,
    /// Each of these labels has its weight, and any other has 1.
    ByLabel(Vec<(String, f64)>),
}

impl FromStr for ClassWeights {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim() == "balanced" {
            return Ok(Self::Balanced);
        }
        let weight = |part: &str| {
            let (name, weight) = part.rsplit_once('=')?;
            Some((name.trim().to_owned(), weight.trim().parse().ok()?))
        };
        let weights: Option<_> = text.split(',').map(weight).collect();
        let allowed = "`balanced`, or labels with their weights, as in spam=5,ham=1";
        Error::unless(weights.is_some(), "class_weights", format!("{text:?}"), allowed)?;
        Ok(Self::ByLabel(weights.unwrap_or_default()))
    }
}

impl fmt::Display for ClassWeights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::ByLabel(weights) = self else { return f.write_str("balanced") };
        f.write_str(
            &Vec::from_iter(weights.iter().map(|(name, it)| format!("{name}={it}"))).join(","),
        )
    }
}

impl Serialize for ClassWeights {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What the user chose of the loss, under the names of a job file.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct LossChoices {
    pub class_weights: Option<ClassWeights>,
    pub label_smoothing: Option<f64>,
}

impl LossChoices {
    /// Refuses them all, since for this `reason` they would have no effect.
    pub fn refuse(&self, reason: &str) -> Result<()> {
        Error::if_set(self.class_weights.is_some(), "class_weights", reason)?;
        Error::if_set(self.label_smoothing.is_some(), "label_smoothing", reason)
    }

    /// Refuses them all if the `teacher` leaves the labels no share of the loss.
    pub fn check_beside(&self, teacher: &Teacher) -> Result<()> {
        if teacher.replaces_labels() {
            self.refuse("teacher_weight is 1, so the labels play no part")
        } else {
            Ok(())
        }
    }

    /// The loss for these `labels`, each of which has its count of examples. `balanced` gives the weight for a count.
    pub fn loss(
        &self,
        labels: &Labels,
        counts: &[usize],
        balanced: impl Fn(f64) -> f64,
    ) -> Result<ClassLoss> {
        let smoothing = self.label_smoothing.unwrap_or(0.0);
        Error::unless(
            (0.0..1.0).contains(&smoothing),
            "label_smoothing",
            smoothing,
            "at least 0 and below 1",
        )?;
        let mut weights = vec![1.0; counts.len()];
        match &self.class_weights {
            None => return Ok(ClassLoss { smoothing, ..ClassLoss::default() }),
            Some(ClassWeights::Balanced) => {
                let found = weights.iter_mut().zip(counts).filter(|&(_, &count)| count > 0);
                found.for_each(|(weight, &count)| *weight = balanced(count as f64));
            }
            Some(ClassWeights::ByLabel(given)) => {
                for (name, weight) in given {
                    let (index, value) = (labels.find(name), format!("{name}={weight}"));
                    let known = diptych_data::excerpt(&labels.names.join(", "));
                    Error::unless(
                        index.is_some(),
                        "class_weights",
                        &value,
                        format!("weights of {known}"),
                    )?;
                    Error::unless(
                        WEIGHTS.contains(weight),
                        "class_weights",
                        value,
                        "weights from 1e-6 to 1e6",
                    )?;
                    index.into_iter().for_each(|index| weights[index] = *weight);
                }
            }
        }
        Ok(ClassLoss { weights: Some(weights), smoothing, soft_targets: None })
    }

    /// The loss for `labels` of which each example has one.
    pub fn loss_of_classes(&self, labels: &Labels, counts: &[usize]) -> Result<ClassLoss> {
        let (total, present) =
            (counts.iter().sum::<usize>(), counts.iter().filter(|&&count| count > 0).count());
        self.loss(labels, counts, |count| total as f64 / (present as f64 * count))
    }
}

/// The settings of a head's loss. By default it is the plain one.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClassLoss {
    weights: Option<Vec<f64>>,
    smoothing: f64,
    pub soft_targets: Option<SoftTargets>,
}

impl ClassLoss {
    /// The same loss, with a teacher if there are `soft_targets`.
    pub fn taught(self, soft_targets: Option<SoftTargets>) -> Self {
        Self { soft_targets, ..self }
    }

    /// A term for each row of `logits`, as PyTorch's `CrossEntropyLoss` has it. A negative class gives 0.
    pub fn cross_entropy<'g>(&self, logits: Tensor<'g>, classes: Tensor<'g>) -> Tensor<'g> {
        let weighted = self.weighted(logits.log_softmax());
        let terms = -weighted.pick(classes);
        if self.smoothing == 0.0 {
            return terms;
        }
        let has_class = classes.constant(-1.0).less(classes).to_f32();
        let uniform = -weighted.sum(&[1]) * has_class / logits.shape()[1] as f64;
        terms * (1.0 - self.smoothing) + uniform * self.smoothing
    }

    /// What a term of this `class` in `example` adds to the mean's divisor. The teacher's share has no class weight.
    pub fn term_weight(&self, class: usize, example: &Example) -> f64 {
        let (own, share) =
            (self.weights.as_ref().map_or(1.0, |it| it[class]), SoftTargets::weight_of(example));
        own + share * (1.0 - own)
    }

    /// A term for each row, which is the mean of PyTorch's `BCEWithLogitsLoss` over its labels. The weights are its
    /// `pos_weight`, and smoothing moves each target towards a half.
    pub fn binary_cross_entropy<'g>(&self, logits: Tensor<'g>, targets: Tensor<'g>) -> Tensor<'g> {
        let targets = targets * (1.0 - self.smoothing) + self.smoothing / 2.0;
        let both = against_zero(logits).log_softmax();
        let [no, yes] = [0, 1].map(|side| both.slice(2, side..side + 1).reshape(&logits.shape()));
        -(self.weighted(yes) * targets + no * (1.0 - targets)).row_mean()
    }

    /// The `hard` terms, mixed with those that `soft` makes of the teacher's logits if there is a teacher.
    pub fn with_teacher<'g>(
        &self,
        inputs: &LossInputs<'g>,
        hard: Tensor<'g>,
        soft: impl FnOnce(SoftTargets, Tensor<'g>) -> Tensor<'g>,
    ) -> Tensor<'g> {
        self.soft_targets.map_or(hard, |own| {
            SoftTargets::mix(inputs, hard, soft(own, SoftTargets::logits(inputs)))
        })
    }

    /// `flags` for the terms whose labels count, and 0 for those that only a teacher labels.
    pub fn where_labelled<'g>(&self, inputs: &LossInputs<'g>, flags: Tensor<'g>) -> Tensor<'g> {
        self.soft_targets.map_or(flags, |_| flags * SoftTargets::is_labelled(inputs))
    }

    /// A matrix with a column for each class, times each one's weight.
    fn weighted<'g>(&self, by_class: Tensor<'g>) -> Tensor<'g> {
        let vector =
            |weights: &Vec<f64>| by_class.graph().vector(DType::F32, weights.iter().copied());
        self.weights.as_ref().map_or(by_class, |weights| by_class * vector(weights))
    }
}

/// Each logit of a matrix after a logit of 0, on a new last axis. The softmax of those two is the sigmoid.
pub(crate) fn against_zero(logits: Tensor<'_>) -> Tensor<'_> {
    let logits = logits.insert_axis(2);
    Tensor::concat(&[logits * 0.0, logits], 2)
}
