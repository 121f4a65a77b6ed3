//! AdamW and its options, as graph code, so that weights and moments stay on the device.

use diptych_graph::{Array, DType, Graph, Tensor, TensorType, VariableId};
use diptych_ops::Role;

use super::state::Trainable;
use crate::Error;

/// Adam with decoupled weight decay (Loshchilov and Hutter 2019).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AdamW {
    /// The decay of the gradient's mean.
    pub beta1: f64,
    /// The decay of its mean square.
    pub beta2: f64,
    /// Added to the root of the mean square before bias correction, as TensorFlow does.
    pub epsilon: f64,
    /// The share of a table or kernel that is lost per unit of learning rate. Biases and norms lose none.
    pub weight_decay: f64,
    /// The whole gradient is scaled down to this Euclidean length if it is longer.
    pub max_gradient_norm: Option<f64>,
    /// Whether each row of a matrix's gradient has its mean taken off (Yong et al. 2020).
    pub centralize_gradients: bool,
    /// Lookahead (Zhang et al. 2019).
    pub lookahead: Option<Lookahead>,
    /// The decay of a moving average of the weights. Update t uses at most (1 + t) / (10 + t).
    pub average_decay: Option<f64>,
}

/// Every `period` updates, slow weights move a `share` of the way to the fast ones, which restart there.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lookahead {
    /// The updates between two moves.
    pub period: u64,
    /// How far the slow weights move.
    pub share: f64,
}

impl Default for AdamW {
    fn default() -> Self {
        Self {
            beta1: 0.9,
            beta2: 0.999,
            epsilon: 1e-8,
            weight_decay: 0.0,
            max_gradient_norm: Some(1.0),
            centralize_gradients: false,
            lookahead: None,
            average_decay: None,
        }
    }
}

impl Default for Lookahead {
    fn default() -> Self {
        Self { period: 5, share: 0.5 }
    }
}

/// The numbers that change from update to update. They are an input, so one program serves all updates.
struct Scalars<'g> {
    step_size: Tensor<'g>,
    shrinkage: Tensor<'g>,
    lookahead_share: Tensor<'g>,
    average_share: Tensor<'g>,
}

impl AdamW {
    pub(super) fn check(&self) -> Result<(), Error> {
        for (name, value) in [
            ("beta1", Some(self.beta1)),
            ("beta2", Some(self.beta2)),
            ("average_decay", self.average_decay),
        ] {
            value.map_or(Ok(()), |value| {
                Error::unless((0.0..1.0).contains(&value), name, value, "at least 0 and below 1")
            })?;
        }
        for (name, value) in
            [("epsilon", Some(self.epsilon)), ("max_gradient_norm", self.max_gradient_norm)]
        {
            value.map_or(Ok(()), |value| {
                Error::unless(
                    (value as f32).is_normal() && value > 0.0,
                    name,
                    value,
                    "a number above 0",
                )
            })?;
        }
        Error::unless(
            (0.0..f64::INFINITY).contains(&self.weight_decay),
            "weight_decay",
            self.weight_decay,
            "0 or more",
        )?;
        let Some(Lookahead { period, share }) = self.lookahead else { return Ok(()) };
        Error::unless(period > 0, "the Lookahead period", period, "1 or more")?;
        Error::unless(
            share > 0.0 && share <= 1.0,
            "the Lookahead share",
            share,
            "above 0 and at most 1",
        )
    }

    /// The input that [`Self::record`] declares, for update number `update`, counted from 1.
    pub(super) fn input(&self, update: u64, learning_rate: f64) -> Array {
        let t = update as f64;
        let step_size =
            learning_rate * (1.0 - self.beta2.powf(t)).sqrt() / (1.0 - self.beta1.powf(t));
        let lookahead = self.lookahead.filter(|lookahead| update.is_multiple_of(lookahead.period));
        let average_decay = self.average_decay.unwrap_or(0.0).min((1.0 + t) / (10.0 + t));
        let scalars = [
            step_size,
            learning_rate * self.weight_decay,
            lookahead.map_or(0.0, |lookahead| lookahead.share),
            1.0 - average_decay,
        ];
        Array::f32([4], scalars.map(|scalar| scalar as f32).to_vec())
    }

    /// Records one update into `updates`, and gives the gradient's norm before clipping.
    pub(super) fn record<'g>(
        &self,
        graph: &'g Graph,
        trainables: &[Trainable],
        gradients: &[Tensor<'g>],
        updates: &mut Vec<(VariableId, Tensor<'g>)>,
    ) -> Tensor<'g> {
        let input = graph.input(TensorType::new(DType::F32, [4]));
        let [step_size, shrinkage, lookahead_share, average_share] =
            [0, 1, 2, 3].map(|index| input.slice(0, index..index + 1));
        let scalars = Scalars { step_size, shrinkage, lookahead_share, average_share };

        let squares = Vec::from_iter(
            gradients.iter().map(|&gradient| (gradient * gradient).sum_all().reshape(&[1])),
        );
        let norm = Tensor::concat(&squares, 0).sum_all().sqrt();
        let clipping =
            self.max_gradient_norm.map(|limit| limit / norm.maximum(norm.constant(limit)));
        for (trainable, &gradient) in trainables.iter().zip(gradients) {
            self.record_one(
                trainable,
                clipping.map_or(gradient, |factor| gradient * factor),
                &scalars,
                updates,
            );
        }
        norm
    }

    fn record_one<'g>(
        &self,
        trainable: &Trainable,
        mut gradient: Tensor<'g>,
        scalars: &Scalars<'g>,
        updates: &mut Vec<(VariableId, Tensor<'g>)>,
    ) {
        let read = |variable| gradient.graph().variable(variable, &trainable.variable.shape);
        let [mut weight, first, second] =
            [trainable.weight, trainable.first_moment, trainable.second_moment].map(read);
        let [slow, average] =
            [trainable.slow, trainable.average].map(|variable| variable.map(|id| (id, read(id))));
        let is_matrix = matches!(trainable.variable.role, Role::Table | Role::Kernel);
        if is_matrix && self.centralize_gradients {
            gradient = gradient - gradient.row_mean();
        }
        if is_matrix && self.weight_decay > 0.0 {
            weight = weight - weight * scalars.shrinkage;
        }

        let first = first * self.beta1 + gradient * (1.0 - self.beta1);
        let second = second * self.beta2 + gradient * gradient * (1.0 - self.beta2);
        weight = weight - first * scalars.step_size / (second.sqrt() + self.epsilon);

        if let Some((variable, slow)) = slow {
            let slow = slow + (weight - slow) * scalars.lookahead_share;
            weight = slow.constant(0.0).less(scalars.lookahead_share).select(slow, weight);
            updates.push((variable, slow));
        }
        if let Some((variable, average)) = average {
            updates.push((variable, average + (weight - average) * scalars.average_share));
        }
        updates.extend([
            (trainable.weight, weight),
            (trainable.first_moment, first),
            (trainable.second_moment, second),
        ]);
    }
}
