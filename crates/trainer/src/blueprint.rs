//! A model to train, checked but not yet on a device.

use diptych_artifact::{EncoderConfig, Part, Signature, TensorSpec};
use diptych_encoder::EncoderOptions;
use diptych_hub::ModelFolder;
use diptych_ops::Schema;

use crate::step::{Objective, StepSettings, Task};
use crate::{ContentDigest, Error, TrainingOptions};

/// A pretrained preprocessor and encoder.
pub struct Backbone {
    pub(crate) preprocessor: Part,
    pub(crate) encoder: Part,
    /// The encoder as it will be saved: cut to its first layers, and with its own dropout rates.
    pub(crate) config: EncoderConfig,
    pub(crate) fingerprint: String,
}

impl Backbone {
    /// Takes the two parts of `model`, whose preprocessor has this `fingerprint`.
    pub fn open(
        model: &ModelFolder,
        fingerprint: &str,
        options: &TrainingOptions,
    ) -> Result<Self, Error> {
        let (preprocessor, encoder) = (model.preprocessor()?, model.encoder()?);
        let mut config = encoder.encoder_config()?;
        diptych_encoder::Error::unless_paired(
            encoder.preprocessor_fingerprint().unwrap_or_default(),
            fingerprint,
        )?;
        let (depth, wanted) = (config.num_layers, options.num_layers.unwrap_or(config.num_layers));
        Error::unless(
            wanted <= depth,
            "num_layers",
            wanted,
            format!("at most {depth}, the encoder's depth"),
        )?;
        config.num_layers = wanted;
        Ok(Self { preprocessor, encoder, config, fingerprint: fingerprint.to_owned() })
    }

    /// The width of the encoder's outputs.
    pub fn hidden_size(&self) -> usize {
        self.config.hidden_size
    }
}

/// How a head is saved, and where its weights start.
pub struct HeadDescription {
    /// Its folder under `heads/`.
    pub name: &'static str,
    /// The kind in its manifest.
    pub kind: &'static str,
    /// What it takes and gives.
    pub signature: Signature,
    /// The head of this name that the model already has.
    pub trained: Option<Part>,
}

/// A backbone, a head and a reader's declaration that fit together, and the engine that will train them.
pub struct Blueprint {
    pub(crate) backbone: Backbone,
    pub(crate) head: HeadDescription,
    pub(crate) task: Task,
    pub(crate) settings: StepSettings,
    pub(crate) engine: EncoderOptions,
}

impl Blueprint {
    /// Joins the parts, for examples of up to `max_seq_length` tokens.
    pub fn new<O: Objective + 'static>(
        reader_outputs: &[TensorSpec],
        max_seq_length: usize,
        backbone: Backbone,
        mut head: HeadDescription,
        declare_head: impl FnOnce(&mut Schema) -> O,
        engine: &EncoderOptions,
        options: &TrainingOptions,
    ) -> Result<Self, Error> {
        let mut config = backbone.config.clone();
        if let Some(rate) = options.dropout {
            (config.hidden_dropout, config.attention_dropout) = (rate as f32, rate as f32);
        }
        head.trained.take_if(|_| options.new_head);
        let task = Task::new(reader_outputs, &config, declare_head)?;
        let settings = options.step_settings(max_seq_length, engine.graph_precision());
        settings.check(&task)?;
        Ok(Self { backbone, head, task, settings, engine: options.replicate(engine)? })
    }

    /// Stands for the vocabulary and the starting weights.
    pub fn digest(&self) -> String {
        let mut digest = ContentDigest::default();
        digest.add(&self.backbone.fingerprint);
        for part in [&self.backbone.encoder].into_iter().chain(&self.head.trained) {
            part.manifest().files.values().for_each(|file| digest.add(&file.blake3));
        }
        digest.finish()
    }
}
