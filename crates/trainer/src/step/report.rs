//! What comes back from the device.

use diptych_graph::{Array, PendingOutputs};
use diptych_ops::Variable;

use crate::Error;

pub(super) fn floats(array: Array) -> Vec<f32> {
    array.into_f32().expect("losses, gradients and weights are f32")
}

/// An update that the device may still be making.
#[must_use = "a non-finite loss shows only on `wait`"]
pub struct PendingStep {
    pub(super) launches: Vec<Box<dyn PendingOutputs>>,
    pub(super) step: u64,
    /// Whether the engine had to compile a program for it, which takes many times as long as a step.
    pub(crate) has_compiled: bool,
}

impl PendingStep {
    /// Waits for the update. After a non-finite loss or gradient, the weights are no longer usable.
    pub fn wait(self) -> Result<StepReport, Error> {
        let mut launches = Vec::new();
        for launch in self.launches {
            launches.push(Vec::from_iter(launch.wait()?.into_iter().flat_map(floats)));
        }
        let gradient_norm = launches.last_mut().and_then(Vec::pop).expect("the norm comes last");
        let [loss, correct, counted]: [f32; 3] = std::array::from_fn(|index| {
            launches.iter().filter_map(|measures| measures.get(index)).sum()
        });
        let accuracy = (counted > 0.0).then(|| 100.0 * correct / counted);
        for (quantity, value) in [("loss", loss), ("gradient", gradient_norm)] {
            if !value.is_finite() {
                return Err(Error::NotFinite { quantity: quantity.to_owned(), step: self.step });
            }
        }
        Ok(StepReport { step: self.step, loss, accuracy, gradient_norm })
    }
}

/// What one update saw.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepReport {
    /// The update's number, counted from 1.
    pub step: u64,
    /// The mean loss over its examples, plus any regularization losses, before the update.
    pub loss: f32,
    /// The percentage of its labels that were predicted, if the head counts them.
    pub accuracy: Option<f32>,
    /// The gradient's Euclidean length, before clipping.
    pub gradient_norm: f32,
}

/// A batch's loss and its gradients.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gradients {
    /// The mean loss, plus any regularization losses.
    pub loss: f32,
    /// Each trainable variable's row-major gradient.
    pub by_variable: Vec<(Variable, Vec<f32>)>,
}
