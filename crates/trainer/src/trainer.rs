//! A model in training, one step at a time.

use std::fmt;
use std::path::Path;

use diptych_artifact::{ModelWriter, Part, PartWriter, WeightSpec, layout};
use diptych_graph::{CompiledModel, DeviceWeights, Executor};
use diptych_ops::Variable;
use ndarray::ArrayD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::step::{Checkpoint, Example, Gradients, Learner, StartingWeights, StepReport};
use crate::{Backbone, Blueprint, Error, HeadDescription};

/// An encoder and a head with their optimizer, on a device.
pub struct Trainer {
    pub(crate) learner: Learner,
    backbone: Backbone,
    head: HeadDescription,
}

impl Trainer {
    /// Opens the engine and gives it the starting weights.
    #[doc(hidden)]
    pub fn new(blueprint: Blueprint) -> Result<Self, Error> {
        Self::load::<()>(blueprint.engine.open_executor()?, blueprint, None)
    }

    pub(crate) fn load<P: DeserializeOwned>(
        executor: Box<dyn Executor>,
        blueprint: Blueprint,
        checkpoint: Option<&Checkpoint<P>>,
    ) -> Result<Self, Error> {
        log::info!("engine: {}", executor.describe());
        let Blueprint { backbone, head, task, settings, .. } = blueprint;
        let learner = if let Some(checkpoint) = checkpoint {
            checkpoint.resume(executor, task, settings)?
        } else {
            let encoder = backbone.encoder.weights()?;
            let trained = head.trained.as_ref().map(Part::weights).transpose()?;
            let weights = match &trained {
                Some(trained) => StartingWeights::saved(&task, &encoder, trained),
                None => StartingWeights::fresh(&task, &encoder, settings.seed),
            };
            log::info!(
                "starting from {} head",
                if trained.is_some() { "the model's own" } else { "a new" }
            );
            Learner::new(executor, task, settings, &weights)?
        };
        Ok(Self { learner, backbone, head })
    }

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
        self.learner.step(batches, learning_rate)?.wait()
    }

    /// The batch's loss and gradients. Nothing is updated.
    pub fn gradients(&mut self, batch: &[Example]) -> Result<Gradients, Error> {
        self.learner.gradients(batch)
    }

    /// Whether steps and gradients have dropout, as they do at first. Predictions never have it.
    pub fn set_training(&mut self, training: bool) {
        self.learner.set_dropout(training);
    }

    /// The number of updates so far.
    pub fn steps_done(&self) -> u64 {
        self.learner.updates()
    }

    /// The encoder's variables, then the head's.
    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.learner.task().schema().variables()
    }

    /// The variables that updates change: those that the loss depends on, unless they are frozen.
    pub fn trainable_variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.learner.trainable_variables().cloned()
    }

    /// The terms that the model adds to a task's loss. The BERT family has none: weight decay is
    /// the optimizer's, and no part of the loss.
    pub fn regularization_losses(&self) -> Vec<f32> {
        Vec::new()
    }

    /// The present values of the variable called `name`, or their moving average if one is kept.
    pub fn read_variable(&self, name: &str) -> Result<ArrayD<f32>, Error> {
        let variable = (self.variables().find(|variable| variable.name == name))
            .ok_or_else(|| diptych_encoder::Error::unknown_variable(name))?;
        let values = self.learner.read(&variable)?;
        Ok(ArrayD::from_shape_vec(variable.shape, values).expect("a variable keeps its shape"))
    }

    /// The compiled step.
    #[doc(hidden)]
    pub fn learner(&self) -> &Learner {
        &self.learner
    }

    /// Saves a whole model in `dir`, which must be absent or empty.
    #[doc(hidden)]
    pub fn save_model(&self, dir: &Path, head_config: &impl Serialize) -> Result<(), Error> {
        let Self { backbone, head, learner } = self;
        let head_variables = learner.task().head_variables();
        let encoder_variables =
            Vec::from_iter(self.variables().filter(|variable| !head_variables.contains(variable)));

        let model = ModelWriter::create(dir)?;
        PartWriter::copy(&backbone.preprocessor, model.preprocessor_dir())?;
        let part =
            PartWriter::encoder(model.encoder_dir(), &backbone.config, &backbone.fingerprint)?;
        self.save_part(part, &encoder_variables)?;
        let part = PartWriter::create(
            model.head_dir(head.name)?,
            head.kind,
            head_config,
            head.signature.clone(),
        )?;
        self.save_part(part, &head_variables)?;
        Ok(model.finish()?)
    }

    /// Puts a model that [`Self::save_model`] wrote on this device, which a second engine may not open.
    pub(crate) fn load_saved_model(&self, dir: &Path) -> Result<CompiledModel, Error> {
        let encoder = Part::open(dir.join(layout::ENCODER))?.weights()?;
        let head = Part::open(dir.join(layout::HEADS).join(self.head.name))?.weights()?;
        let task = self.learner.task();
        let empty = self.learner.model().with_weights(DeviceWeights::default());
        Ok(empty.extended(task.schema(), &StartingWeights::saved(task, &encoder, &head))?)
    }

    fn save_part(&self, mut part: PartWriter, variables: &[Variable]) -> Result<(), Error> {
        let spec = |variable: &Variable| WeightSpec::new(&variable.name, variable.shape.clone());
        let mut weights = part.stream_weights(&Vec::from_iter(variables.iter().map(spec)))?;
        for variable in variables {
            weights.append(&self.learner.read(variable)?)?;
        }
        weights.finish()?;
        Ok(part.finish()?)
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Trainer");
        fields.field("engine", &self.learner.describe()).field("steps_done", &self.steps_done());
        fields.finish_non_exhaustive()
    }
}
