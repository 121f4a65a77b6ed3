//! Everything that shapes an update, apart from its batch and learning rate.

use diptych_encoder::AnyBackbone;
use diptych_graph::Precision;

use super::adversarial::Adversarial;
use super::optimizer::AdamW;
use crate::Error;

/// How each update is made, as [`TrainingOptions`](crate::TrainingOptions) decide it.
#[derive(Clone, Debug)]
pub struct StepSettings {
    /// The optimizer.
    pub optimizer: AdamW,
    /// Which of the backbone's weights stay as they are.
    pub freeze: Freeze,
    /// Extra passes on a perturbed word table.
    pub adversarial: Adversarial,
    /// The element type of matrix products.
    pub precision: Precision,
    /// Whether dropout is on, at the rates of the backbone's and the head's configuration.
    pub dropout: bool,
    /// Whether each layer is computed again for its gradients, so that its inner values are not kept.
    pub recompute: bool,
    /// Decides the dropout masks, together with the number of the update.
    pub seed: u64,
}

impl StepSettings {
    pub(crate) fn check(&self, backbone: &AnyBackbone) -> Result<(), Error> {
        if let Freeze::Layers(count) = self.freeze {
            let depth = backbone.bert.as_ref().map(|config| config.num_layers);
            let allowed = depth.map_or("nothing, on this kind of backbone".into(), |depth| {
                format!("at most {depth}, the encoder's depth")
            });
            Error::unless(Some(count) <= depth, "the number of frozen layers", count, allowed)?;
        }
        self.adversarial.check()?;
        self.optimizer.check()
    }
}

/// The part of the backbone that training leaves alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freeze {
    /// Every weight is trained.
    Nothing,
    /// The embeddings and this many layers after them.
    Layers(usize),
    /// The whole backbone, which then also runs without dropout.
    Encoder,
}

impl Freeze {
    /// Whether the backbone's weight called `name` is frozen.
    pub(super) fn includes(self, name: &str) -> bool {
        match self {
            Self::Nothing => false,
            Self::Layers(count) => {
                name.starts_with("embeddings.")
                    || (0..count).any(|layer| name.starts_with(&format!("layers.{layer}.")))
            }
            Self::Encoder => true,
        }
    }
}
