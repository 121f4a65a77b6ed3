//! AdamW and its options, as graph code, so that weights and moments stay on the device.

use std::sync::Arc;

use diptych_artifact::WeightSource;
use diptych_graph::{Array, CompiledModel, DType, Tensor, TensorType, VariableId};
use diptych_ops::{Role, Variable};

use super::rule::{Optimizer, WeightUpdate};
use super::trainable::{AVERAGE, SLOW, Trainable, zeros};
use crate::Error;

/// Adam with decoupled weight decay (Loshchilov and Hutter 2019).
#[derive(Clone, Debug)]
pub struct AdamW {
    /// A custom optimizer, which replaces Adam's own rule and keeps everything else here.
    pub replacement: Option<Arc<dyn Optimizer>>,
    /// Adam's beta1.
    pub beta1: f64,
    /// Adam's beta2.
    pub beta2: f64,
    /// Adam's epsilon. It is added before bias correction, as in TensorFlow.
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
pub struct Lookahead {
    /// The updates between two moves.
    pub period: u64,
    /// How far the slow weights move.
    pub share: f64,
}

/// The numbers that change from update to update. They are an input, so one program serves all updates.
struct Scalars<'g> {
    of_rule: Vec<Tensor<'g>>,
    shrinkage: Tensor<'g>,
    lookahead_share: Tensor<'g>,
    average_share: Tensor<'g>,
}

impl Optimizer for AdamW {
    fn name(&self) -> String {
        "adamw".into()
    }

    fn state(&self) -> Vec<&'static str> {
        vec!["first_moment", "second_moment"]
    }

    fn scalars(&self, step: u64, learning_rate: f64) -> Vec<f64> {
        let t = step as f64;
        vec![learning_rate * (1.0 - self.beta2.powf(t)).sqrt() / (1.0 - self.beta1.powf(t))]
    }

    fn update<'g>(
        &self,
        WeightUpdate { weight, gradient, state, scalars, .. }: WeightUpdate<'_, 'g>,
    ) -> Tensor<'g> {
        state[0] = state[0] * self.beta1 + gradient * (1.0 - self.beta1);
        state[1] = state[1] * self.beta2 + gradient * gradient * (1.0 - self.beta2);
        weight - state[0] * scalars[0] / (state[1].sqrt() + self.epsilon)
    }
}

impl AdamW {
    fn rule(&self) -> &dyn Optimizer {
        self.replacement.as_deref().unwrap_or(self)
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let decays = [("beta1", self.beta1), ("beta2", self.beta2)].into_iter();
        for (name, value) in decays.chain(self.average_decay.map(|decay| ("average_decay", decay)))
        {
            Error::unless((0.0..1.0).contains(&value), name, value, "at least 0 and below 1")?;
        }
        // These divide on the device, so they must not round to 0 in f32.
        let limit = self.max_gradient_norm.map(|limit| ("max_gradient_norm", limit));
        for (name, value) in [("epsilon", self.epsilon)].into_iter().chain(limit) {
            let is_positive = (value as f32).is_normal() && value > 0.0;
            Error::unless(is_positive, name, value, "a number above 0")?;
        }
        let decay = self.weight_decay;
        Error::unless(decay >= 0.0 && decay.is_finite(), "weight_decay", decay, "0 or more")?;
        let Some(Lookahead { period, share }) = self.lookahead else { return Ok(()) };
        Error::unless(period > 0, "the Lookahead period", period, "1 or more")?;
        let allowed = "above 0 and at most 1";
        Error::unless(share > 0.0 && share <= 1.0, "the Lookahead share", share, allowed)
    }

    /// Creates a weight's state on the device: as `saved` has it, or else as it is before the first update.
    pub(super) fn create_state(
        &self,
        device: &CompiledModel,
        variable: Variable,
        heads: Vec<String>,
        saved: Option<&dyn WeightSource>,
    ) -> Result<Trainable, Error> {
        let (Variable { name, shape, .. }, weight) = (&variable, device.weights().id(&variable));
        let create = |suffix: &str| -> Result<VariableId, Error> {
            let value = match saved {
                Some(saved) => {
                    Array::f32(shape.clone(), saved.read(&format!("{name}/{suffix}"), shape)?)
                }
                None if [SLOW, AVERAGE].contains(&suffix) => {
                    Array::f32(shape.clone(), device.read(&variable)?)
                }
                None => zeros(&variable),
            };
            Ok(device.with_executor(|executor| executor.create_variable(value))?)
        };
        let state = self.rule().state().into_iter().map(|name| Ok((name, create(name)?)));
        let state = state.collect::<Result<_, Error>>()?;
        let slow = self.lookahead.map(|_| create(SLOW)).transpose()?;
        let average = self.average_decay.map(|_| create(AVERAGE)).transpose()?;
        Ok(Trainable { variable, heads, weight, state, accumulator: None, slow, average })
    }

    /// The input that [`Self::record`] declares, for update number `update`, counted from 1.
    pub(super) fn input(&self, update: u64, learning_rate: f64) -> Array {
        let t = update as f64;
        let lookahead = self.lookahead.filter(|lookahead| update.is_multiple_of(lookahead.period));
        let average_decay = self.average_decay.unwrap_or(0.0).min((1.0 + t) / (10.0 + t));
        let scalars = [
            learning_rate * self.weight_decay,
            lookahead.map_or(0.0, |lookahead| lookahead.share),
            1.0 - average_decay,
        ];
        let scalars = scalars.into_iter().chain(self.rule().scalars(update, learning_rate));
        let scalars = Vec::from_iter(scalars.map(|scalar| scalar as f32));
        Array::f32([scalars.len()], scalars)
    }

    /// Records one update into `updates`, and gives the gradient's norm before clipping.
    pub(super) fn record<'g>(
        &self,
        trainables: &[&Trainable],
        gradients: &[Tensor<'g>],
        rate_factor: &dyn Fn(&Variable) -> f64,
        updates: &mut Vec<(VariableId, Tensor<'g>)>,
    ) -> Tensor<'g> {
        let count = 3 + self.rule().scalars(1, 0.0).len();
        let input = gradients[0].graph().input(TensorType::new(DType::F32, [count]));
        let scalar = |index| input.slice(0, index..index + 1);
        let [shrinkage, lookahead_share, average_share] = [0, 1, 2].map(scalar);
        let scalars = Scalars {
            of_rule: (3..count).map(scalar).collect(),
            shrinkage,
            lookahead_share,
            average_share,
        };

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
                rate_factor(&trainable.variable),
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
        rate_factor: f64,
        scalars: &Scalars<'g>,
        updates: &mut Vec<(VariableId, Tensor<'g>)>,
    ) {
        let read = |variable| gradient.graph().variable(variable, &trainable.variable.shape);
        let mut weight = read(trainable.weight);
        let (before, mut state) =
            (weight, Vec::from_iter(trainable.state.iter().map(|&(_, id)| read(id))));
        let [slow, average] =
            [trainable.slow, trainable.average].map(|variable| variable.map(|id| (id, read(id))));
        let is_matrix = matches!(trainable.variable.role, Role::Table | Role::Kernel);
        if is_matrix && self.centralize_gradients {
            gradient = gradient - gradient.row_mean();
        }
        if is_matrix && self.weight_decay > 0.0 {
            weight = weight - weight * scalars.shrinkage;
        }

        let (variable, of_rule) = (&trainable.variable, &scalars.of_rule);
        weight = self.rule().update(WeightUpdate {
            variable,
            weight,
            gradient,
            state: &mut state,
            scalars: of_rule,
        });
        if rate_factor != 1.0 {
            weight = before + (weight - before) * rate_factor;
        }

        if let Some((variable, slow)) = slow {
            let slow = slow + (weight - slow) * scalars.lookahead_share;
            weight = slow.constant(0.0).less(scalars.lookahead_share).select(slow, weight);
            updates.push((variable, slow));
        }
        if let Some((variable, average)) = average {
            updates.push((variable, average + (weight - average) * scalars.average_share));
        }
        updates.push((trainable.weight, weight));
        updates.extend(trainable.state.iter().map(|&(_, id)| id).zip(state));
    }
}
