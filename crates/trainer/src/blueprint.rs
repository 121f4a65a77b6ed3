//! A model to train, checked but not yet on a device.

use std::path::Path;

use diptych_artifact::{Part, config_value};
use diptych_encoder::{AnyBackbone, BackboneSpec, EncoderOptions, Head};
use diptych_hub::ModelFolder;
use diptych_preprocessor::Preprocessor;
use serde_json::Value;

use crate::step::{Assembly, Objective, StepSettings};
use crate::{ContentDigest, Error, TrainingOptions};

/// A preprocessor, a backbone and heads that fit together, and the engine that will train them.
pub struct Blueprint {
    pub(crate) parts: Parts,
    pub(crate) assembly: Assembly,
    pub(crate) settings: StepSettings,
    pub(crate) engine: EncoderOptions,
    model: ModelFolder,
    new_heads: bool,
}

/// Where the weights start, and what is saved with them.
pub(crate) struct Parts {
    pub preprocessor: Preprocessor,
    pub preprocessor_part: Part,
    pub backbone_part: Part,
    /// The backbone as it will be saved: cut to its first layers, and with its own dropout rates.
    pub saved_backbone: AnyBackbone,
    pub heads: Vec<HeadPart>,
}

pub(crate) struct HeadPart {
    pub name: String,
    pub kind: &'static str,
    pub config: Value,
    pub trained: Option<Part>,
}

impl Blueprint {
    /// Takes the preprocessor and the backbone of a model. It has no head yet.
    pub fn open(
        handle: &Path,
        engine: &EncoderOptions,
        options: &TrainingOptions,
    ) -> Result<Self, Error> {
        options.check()?;
        let engine = options.replicate(engine)?;
        engine.checked_for_training()?;
        let model = engine.hub().resolve(handle)?;
        let (preprocessor_part, backbone_part) = (model.preprocessor()?, model.encoder()?);
        let preprocessor = Preprocessor::from_part(preprocessor_part.clone())?;
        let [saved_backbone, backbone] =
            adjusted(engine.backbone_of(&backbone_part, &preprocessor)?, options)?;
        let (assembly, settings) =
            (Assembly::new(backbone), options.step_settings(engine.graph_precision()));
        settings.check(&assembly)?;
        let parts = Parts {
            preprocessor,
            preprocessor_part,
            backbone_part,
            saved_backbone,
            heads: Vec::new(),
        };
        Ok(Self { parts, assembly, settings, engine, model, new_heads: options.new_head })
    }

    /// The model's preprocessor.
    pub fn preprocessor(&self) -> &Preprocessor {
        &self.parts.preprocessor
    }

    /// What heads may know of the backbone.
    pub fn backbone(&self) -> &BackboneSpec {
        &self.assembly.backbone.spec
    }

    /// The model's head of this kind that is called `name`, or else its only one of this kind.
    pub fn trained_head<H: Head>(&self, name: &str) -> Result<Option<Part>, Error> {
        let mut names = self.model.heads_of_kind(H::KIND)?;
        if names.len() > 1 {
            names.retain(|known| known == name);
        }
        Ok(names.first().map(|name| self.model.head(name)).transpose()?)
    }

    /// Adds a head called `name`, which starts from the weights in `trained` or else from new ones.
    /// Only one of several needs a `scope` for its variables' names.
    pub fn with_head<H: Objective>(
        mut self,
        (name, scope): (&str, &str),
        config: &H::Config,
        max_seq_length: usize,
        trained: Option<Part>,
    ) -> Result<Self, Error> {
        self.assembly = self.assembly.with_head::<H>(scope, config, max_seq_length)?;
        let config = config_value(config).map_err(|cause| Error::Task(cause.into()))?;
        let trained = trained.filter(|_| !self.new_heads);
        self.parts.heads.push(HeadPart { name: name.to_owned(), kind: H::KIND, config, trained });
        Ok(self)
    }

    /// Stands for the vocabulary and the starting weights.
    pub(crate) fn digest(&self) -> String {
        let Parts { preprocessor, backbone_part, heads, .. } = &self.parts;
        let mut digest = ContentDigest::default();
        digest.add(preprocessor.fingerprint());
        for part in [backbone_part].into_iter().chain(heads.iter().flat_map(|head| &head.trained)) {
            part.manifest().files.values().for_each(|file| digest.add(&file.blake3));
        }
        digest.finish()
    }

    /// Tells of the model's heads that no task goes on from.
    pub(crate) fn report_dropped_heads(&self) {
        for name in self.model.head_names() {
            let starts = |head: &HeadPart| {
                head.trained.as_ref().is_some_and(|part| part.dir().ends_with(&name))
            };
            if !self.parts.heads.iter().any(|head| head.name == name || starts(head)) {
                log::info!("the head {name:?} will not be in the trained model");
            }
        }
    }
}

/// The backbone to save, and the one to train.
fn adjusted(backbone: AnyBackbone, options: &TrainingOptions) -> Result<[AnyBackbone; 2], Error> {
    let Some(mut config) = backbone.bert.clone() else {
        let allowed = "nothing; this kind of backbone takes it from its own config";
        Error::unless(options.num_layers.is_none(), "num_layers", "set", allowed)?;
        Error::unless(
            options.dropout.is_none_or(|rate| rate == 0.0),
            "dropout",
            "above 0",
            allowed,
        )?;
        return Ok([backbone.clone(), backbone]);
    };
    let (depth, wanted) = (config.num_layers, options.num_layers.unwrap_or(config.num_layers));
    Error::unless(
        wanted <= depth,
        "num_layers",
        wanted,
        format!("at most {depth}, the encoder's depth"),
    )?;
    config.num_layers = wanted;
    let saved = AnyBackbone::bert(&config)?;
    if let Some(rate) = options.dropout {
        (config.hidden_dropout, config.attention_dropout) = (rate as f32, rate as f32);
    }
    Ok([saved, AnyBackbone::bert(&config)?])
}
