//! Predicting on the training device, which a second engine may not be able to open.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use diptych_artifact::{Part, layout};
use diptych_encoder::{Head, HeadedModel, declare_head};
use diptych_graph::{CompiledModel, DeviceWeights};

use crate::Error;
use crate::step::{StartingWeights, TrainState, TrainedHead, initial};

impl TrainState {
    /// The model with its first head. It shares the weights, so it follows later steps.
    pub fn headed_model<H: Head>(&self, config: &H::Config) -> Result<HeadedModel<H>, Error> {
        self.model_with(&self.model.heads[0], config, self.evaluated_weights(), Arc::default())
    }

    /// The model with one of its heads, on these `weights`. It fails once `stop_flag` is set.
    pub(crate) fn model_with<H: Head>(
        &self,
        trained: &TrainedHead,
        config: &H::Config,
        weights: CompiledModel,
        stop_flag: Arc<AtomicBool>,
    ) -> Result<HeadedModel<H>, Error> {
        let backbone = self.model.saved_backbone.clone();
        let mut schema = backbone.schema.clone();
        schema.enter(&trained.scope);
        let (head, _) = declare_head(config, &backbone.spec, &mut schema)?;
        let parts = (self.model.preprocessor.clone(), backbone, head);
        Ok(HeadedModel::in_training(weights, parts, trained.max_seq_length, stop_flag))
    }

    /// Copies to the device the weights of a model that this job saved in `dir`.
    pub(crate) fn load_saved_weights(&self, dir: &Path) -> Result<CompiledModel, Error> {
        let backbone = initial::open(&Part::open(dir.join(layout::ENCODER))?)?;
        let of_head = |head: &TrainedHead| {
            head.is_saved.then(|| initial::open(&saved_head(dir, head)?)).transpose()
        };
        let weights = StartingWeights::new(&self.model, backbone, of_head)?;
        let empty = self.device.with_weights(DeviceWeights::default());
        Ok(empty.extended(&self.model.schema, &weights)?)
    }
}

/// The part that holds `head` in the saved model in `dir`.
pub(crate) fn saved_head(dir: &Path, head: &TrainedHead) -> Result<Part, Error> {
    Ok(Part::open(dir.join(layout::HEADS).join(&head.name))?)
}
