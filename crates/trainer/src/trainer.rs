//! A model in training, for a program that runs the loop itself.

use std::fmt;

use diptych_ops::Variable;
use ndarray::ArrayD;

use crate::step::{Example, Gradients, StepReport, TrainState};
use crate::{Error, TrainableModel};

/// An encoder and a head with their optimizer, on a device.
pub struct Trainer(TrainState);

impl TrainableModel {
    /// Opens the engine and gives it the starting weights.
    pub fn into_trainer(self) -> Result<Trainer, Error> {
        TrainState::start::<()>(self.engine.open_executor()?, self, None).map(Trainer)
    }
}

impl TrainState {
    /// The state inside a [`Trainer`], whose own methods are only those that users may call.
    pub fn of(trainer: &Trainer) -> &Self {
        &trainer.0
    }
}

impl Trainer {
    /// Makes one update on the batch's mean loss.
    pub fn step(&mut self, batch: &[Example], learning_rate: f64) -> Result<StepReport, Error> {
        self.step_accumulating(&[batch], learning_rate)
    }

    /// Makes one update on the mean loss over all the batches, of which the device holds one at a time.
    pub fn step_accumulating(
        &mut self,
        batches: &[&[Example]],
        learning_rate: f64,
    ) -> Result<StepReport, Error> {
        self.0.step(batches, learning_rate)?.wait()
    }

    /// The batch's loss and gradients. Nothing is updated.
    pub fn gradients(&mut self, batch: &[Example]) -> Result<Gradients, Error> {
        self.0.gradients(batch)
    }

    /// Whether steps and gradients have dropout, as they do at first. Predictions never have it.
    pub fn set_training(&mut self, training: bool) {
        self.0.dropout = training;
    }

    /// The number of updates so far.
    pub fn steps_done(&self) -> u64 {
        self.0.updates()
    }

    /// The encoder's variables, then any adapters', then the head's.
    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.0.model.schema.variables()
    }

    /// The variables that updates change: those that the loss depends on, unless they are frozen.
    pub fn trainable_variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.0.trainable_variables().cloned()
    }

    /// The present values of the terms that the backbone, and then the head, add to the loss.
    ///
    /// The BERT family has none, since weight decay is the optimizer's and no part of the loss. If
    /// the engine fails, the error is logged and the result is a single NaN.
    pub fn regularization_losses(&self) -> Vec<f32> {
        self.0.regularization_losses().unwrap_or_else(|error| {
            log::error!("cannot compute the regularization losses: {error}");
            vec![f32::NAN]
        })
    }

    /// The present values of the variable called `name`, or their moving average if one is kept.
    pub fn read_variable(&self, name: &str) -> Result<ArrayD<f32>, Error> {
        let variable = (self.variables().find(|variable| variable.name == name))
            .ok_or_else(|| diptych_encoder::Error::unknown_variable(name))?;
        let values = self.0.read(&variable)?;
        Ok(ArrayD::from_shape_vec(variable.shape, values).expect("a variable keeps its shape"))
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Trainer");
        fields.field("engine", &self.0.device.describe()).field("steps_done", &self.steps_done());
        fields.finish_non_exhaustive()
    }
}
