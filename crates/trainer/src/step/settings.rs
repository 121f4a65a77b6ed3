//! Everything that shapes an update, apart from its batch and learning rate.

use diptych_graph::Precision;

use super::{AdamW, Adversarial, Task};
use crate::Error;

/// How each update is made.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepSettings {
    /// The most tokens in an example. Examples are packed into rows of this length.
    pub max_seq_length: usize,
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
    /// The defaults for examples of up to `max_seq_length` tokens.
    pub fn new(max_seq_length: usize) -> Self {
        Self {
            max_seq_length,
            optimizer: AdamW::default(),
            freeze: Freeze::Nothing,
            adversarial: Adversarial::Off,
            precision: Precision::F32,
            dropout: true,
            recompute: false,
            seed: 42,
        }
    }

    pub(crate) fn check(&self, task: &Task) -> Result<(), Error> {
        let config = task.network.config();
        let longest = config.max_seq_length();
        let length = self.max_seq_length;
        Error::unless(
            (1..=longest).contains(&length),
            "max_seq_length",
            length,
            format!("1 to {longest}, the encoder's limit"),
        )?;
        for rate in [config.hidden_dropout, config.attention_dropout] {
            Error::unless((0.0..1.0).contains(&rate), "dropout", rate, "at least 0 and below 1")?;
        }
        if let Freeze::Layers(count) = self.freeze {
            let allowed = format!("at most {}, the encoder's depth", config.num_layers);
            Error::unless(
                count <= config.num_layers,
                "the number of frozen layers",
                count,
                allowed,
            )?;
        }
        self.adversarial.check()?;
        self.optimizer.check()
    }
}

/// The part of the backbone that training leaves alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Freeze {
    /// Every weight is trained.
    #[default]
    Nothing,
    /// The embeddings and this many layers after them.
    Layers(usize),
    /// The whole backbone, which then also runs without dropout.
    Encoder,
}

impl Freeze {
    /// Whether the backbone's weight called `name` is frozen.
    pub(super) fn holds(self, name: &str) -> bool {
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
