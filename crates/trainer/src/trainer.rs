//! A model in training, one step at a time.

use std::fmt;
use std::path::Path;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use diptych_artifact::{Part, WeightSource, Weights, layout};
use diptych_encoder::{Head, HeadedModel, declare_head};
use diptych_graph::{CompiledModel, DeviceWeights, Executor};
use diptych_ops::Variable;
use ndarray::ArrayD;
use serde::de::DeserializeOwned;

use crate::blueprint::Parts;
use crate::step::{Checkpoint, Example, Gradients, Learner, StartingWeights, StepReport};
use crate::{Blueprint, Error};

/// An encoder and a head with their optimizer, on a device.
pub struct Trainer {
    pub(crate) learner: Learner,
    pub(crate) parts: Parts,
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
        blueprint.report_dropped_heads();
        let Blueprint { parts, assembly, settings, .. } = blueprint;
        let learner = if let Some(checkpoint) = checkpoint {
            checkpoint.resume(executor, assembly, settings)?
        } else {
            let (backbone, mut heads) = (parts.backbone_part.weights()?, Vec::new());
            for head in &parts.heads {
                let origin = if head.trained.is_some() { "the model's own" } else { "a new" };
                log::info!("starting from {origin} head for {}", head.name);
                heads.push(head.trained.as_ref().map(Part::weights).transpose()?);
            }
            let weights =
                StartingWeights::new(&assembly, &backbone, &sources(&heads), settings.seed);
            Learner::new(executor, assembly, settings, &weights)?
        };
        Ok(Self { learner, parts })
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
        self.learner.assembly().schema().variables()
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

    /// The model with its first head, on the training device. It shares the weights, so it follows later steps.
    #[doc(hidden)]
    pub fn model<H: Head>(&self, config: &H::Config) -> Result<HeadedModel<H>, Error> {
        self.headed(0, config, self.learner.model(), Arc::default())
    }

    /// One of the heads, on these `weights`.
    pub(crate) fn headed<H: Head>(
        &self,
        head: usize,
        config: &H::Config,
        weights: CompiledModel,
        stop_flag: Arc<AtomicBool>,
    ) -> Result<HeadedModel<H>, Error> {
        let (backbone, trained) =
            (self.parts.saved_backbone.clone(), &self.learner.assembly().heads[head]);
        let mut schema = backbone.schema.clone();
        schema.enter(&trained.scope);
        let (head, _) = declare_head(config, &backbone.spec, &mut schema)?;
        let parts = (self.parts.preprocessor.clone(), backbone, head);
        Ok(HeadedModel::in_training(weights, parts, trained.max_seq_length, stop_flag))
    }

    /// Puts a model that [`Self::save_model`] wrote on this device, which a second engine may not open.
    pub(crate) fn load_saved_model(&self, dir: &Path) -> Result<CompiledModel, Error> {
        let (backbone, mut heads) = (Part::open(dir.join(layout::ENCODER))?.weights()?, Vec::new());
        for head in &self.parts.heads {
            heads.push(Some(Part::open(dir.join(layout::HEADS).join(&head.name))?.weights()?));
        }
        let (assembly, empty) =
            (self.learner.assembly(), self.learner.model().with_weights(DeviceWeights::default()));
        Ok(empty.extended(
            assembly.schema(),
            &StartingWeights::new(assembly, &backbone, &sources(&heads), 0),
        )?)
    }
}

fn sources(heads: &[Option<Weights>]) -> Vec<Option<&dyn WeightSource>> {
    heads.iter().map(|weights| weights.as_ref().map(|weights| weights as _)).collect()
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Trainer");
        fields.field("engine", &self.learner.describe()).field("steps_done", &self.steps_done());
        fields.finish_non_exhaustive()
    }
}
