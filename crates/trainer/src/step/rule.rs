//! An optimizer's update rule, for replacing Adam's.

use std::fmt::Debug;

use diptych_graph::Tensor;
use diptych_ops::Variable;

/// How a weight follows its gradient. It is graph code, so weights and state stay on the device.
///
/// Clipping, centralizing and weight decay come before it, and Lookahead and averaging after.
pub trait Optimizer: Debug + Send + Sync {
    /// Names it and its settings. A job resumes only under the same name.
    fn name(&self) -> String;

    /// A name for each tensor that it keeps beside a weight. They start as zeros, and are in checkpoints.
    fn state(&self) -> Vec<&'static str>;

    /// The numbers that [`Self::update`] gets in update number `step`, counted from 1. There are always as many.
    fn scalars(&self, _step: u64, learning_rate: f64) -> Vec<f64> {
        vec![learning_rate]
    }

    /// Gives the new weight, and puts the new state in place of the old.
    fn update<'g>(&self, update: WeightUpdate<'_, 'g>) -> Tensor<'g>;
}

/// What an [`Optimizer`] knows of one weight.
#[derive(Debug)]
#[non_exhaustive]
pub struct WeightUpdate<'a, 'g> {
    /// Its name, shape and role.
    pub variable: &'a Variable,
    /// Its present value.
    pub weight: Tensor<'g>,
    /// Its gradient.
    pub gradient: Tensor<'g>,
    /// The tensors of [`Optimizer::state`], in that order.
    pub state: &'a mut [Tensor<'g>],
    /// The numbers of [`Optimizer::scalars`], in that order.
    pub scalars: &'a [Tensor<'g>],
}
