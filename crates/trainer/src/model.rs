//! The model that is trained: a preprocessor, a backbone and heads, checked but not yet on a device.

use std::path::Path;
use std::sync::Arc;

use diptych_artifact::layout::{MASKED_LM, SEQUENCE, SPAN, TOKEN};
use diptych_artifact::{EncoderConfig, Part, config_value};
use diptych_encoder::{AnyBackbone, BackboneSpec, EncoderOptions, Head, HeadedModel, declare_head};
use diptych_hub::ModelFolder;
use diptych_ops::Schema;
use diptych_preprocessor::Preprocessor;

use crate::lora::Lora;
use crate::step::{AdamW, Adversarial, Objective, TrainedHead};
use crate::{ContentDigest, Error, TrainingOptions};

/// A backbone and the heads that will be trained on it, with the folder that their weights start from
/// and the options that they are trained under.
#[derive(Clone)]
pub struct TrainableModel {
    pub(crate) folder: ModelFolder,
    pub(crate) preprocessor: Preprocessor,
    pub(crate) backbone: AnyBackbone,
    /// The backbone as it is evaluated and saved, with its own dropout rates in place of the job's.
    pub(crate) saved_backbone: AnyBackbone,
    /// The folder's layer that each of the backbone's starts from, unless those are its first ones.
    pub(crate) source_layers: Option<Vec<usize>>,
    pub(crate) lora: Option<Lora>,
    pub(crate) schema: Schema,
    pub(crate) heads: Vec<Arc<TrainedHead>>,
    /// The engine, on the replicas and the cluster of `options`.
    pub(crate) engine: EncoderOptions,
    pub(crate) options: TrainingOptions,
    /// Whether a token's dropout masks follow its place in a padded launch, as they do in a job that
    /// began in the first release. Otherwise they follow its sequence and its place in that.
    pub(crate) keys_dropout_by_launch: bool,
    /// Whether the job is only compiled, so that its examples need their shapes and not their values.
    pub(crate) is_dry_run: bool,
}

impl TrainableModel {
    /// Opens the preprocessor and the backbone of any handle, as `options` adjust them. It has no head yet.
    pub fn open(
        handle: &Path,
        engine: &EncoderOptions,
        options: &TrainingOptions,
    ) -> Result<Self, Error> {
        options.check()?;
        options.replicate(engine)?.check_for_training()?;
        let folder = diptych_hub::fetch_model(&engine.hub(), handle)?;
        let mut preprocessor = engine.preprocessor_of(folder.preprocessor()?)?;
        if options.split_special_tokens == Some(true) {
            preprocessor = preprocessor.split_special_tokens();
        }
        let backbone = engine.backbone_of(&folder.encoder()?, &preprocessor)?;
        Self::new(folder, preprocessor, backbone, engine, options)
    }

    /// A model with no head yet, whose `backbone` starts from the encoder's weights in `folder`.
    pub fn new(
        folder: ModelFolder,
        preprocessor: Preprocessor,
        backbone: AnyBackbone,
        engine: &EncoderOptions,
        options: &TrainingOptions,
    ) -> Result<Self, Error> {
        let source_layers = spread_layers(&backbone, options);
        let [saved_backbone, backbone] = adjusted(backbone, source_layers.as_deref(), options)?;
        check_frozen_layers(&backbone, options)?;
        Adversarial::of(options).map(Adversarial::check).transpose()?;
        AdamW { options }.check()?;
        let (mut schema, heads) = (backbone.schema.clone(), Vec::new());
        let is_left_alone = |name: &str| is_in_frozen_layer(&backbone, options, name);
        let lora = Lora::declare(&backbone, options, is_left_alone, &mut schema)?;
        let (engine, options) = (options.replicate(engine)?, options.clone());
        Ok(Self {
            folder,
            preprocessor,
            backbone,
            saved_backbone,
            source_layers,
            lora,
            schema,
            heads,
            engine,
            options,
            keys_dropout_by_launch: false,
            is_dry_run: false,
        })
    }

    pub(crate) fn optimizer(&self) -> AdamW<'_> {
        AdamW { options: &self.options }
    }

    /// Whether training leaves the backbone's weight called `name` as it is.
    pub(crate) fn freezes(&self, name: &str) -> bool {
        self.options.freeze_encoder
            || self.lora.is_some()
            || is_in_frozen_layer(&self.backbone, &self.options, name)
    }

    /// Changes the encoder's config in a way that leaves its weights as they are.
    pub(crate) fn edit_encoder(&mut self, edit: &dyn Fn(&mut EncoderConfig)) -> Result<(), Error> {
        for backbone in [&mut self.backbone, &mut self.saved_backbone] {
            if let Some(mut config) = backbone.bert.clone() {
                edit(&mut config);
                *backbone = AnyBackbone::bert(&config)?;
            }
        }
        Ok(())
    }

    /// The model's preprocessor.
    pub fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    /// What the backbone offers to heads.
    pub fn backbone_spec(&self) -> &BackboneSpec {
        &self.backbone.spec
    }

    /// The backbone's weights, then any adapters', then each head's.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The folder's head of this kind that is called `name`, or else its only one of this kind.
    pub(crate) fn trained_head<H: Head>(&self, name: &str) -> Result<Option<Part>, Error> {
        let mut names = self.folder.heads_of_kind(H::KIND)?;
        if names.len() > 1 {
            names.retain(|known| known == name);
        }
        Ok(names.first().map(|name| self.folder.head(name)).transpose()?)
    }

    /// The folder's head whose prediction head a new head of this `kind` starts from, as it does in transformers.
    fn prediction_head_source(&self, kind: &str) -> Result<Option<Part>, Error> {
        const KINDS: [&str; 4] = [MASKED_LM, SEQUENCE, TOKEN, SPAN];
        if self.backbone.spec.prediction_head.is_some()
            && KINDS.contains(&kind)
            && !self.options.new_head
        {
            for kind in KINDS {
                if let Some(name) = self.folder.heads_of_kind(kind)?.first() {
                    return Ok(Some(self.folder.head(name)?));
                }
            }
        }
        Ok(None)
    }

    /// The config of the folder's head of this kind: the one called `name`, or else the only one.
    pub fn trained_config<H: Head>(&self, name: &str) -> Result<Option<H::Config>, Error> {
        Ok(self.trained_head::<H>(name)?.as_ref().map(Part::config).transpose()?)
    }

    /// Adds the model's only head. It starts from the folder's head of its kind, if there is one.
    pub fn add_only_head<H: Objective>(
        &mut self,
        name: &str,
        config: &H::Config,
        max_seq_length: usize,
    ) -> Result<(), Error> {
        let setup = HeadSetup { keeps_trained: Some(true), ..HeadSetup::new(max_seq_length) };
        self.add_head::<H>(name, "", config, setup).map(drop)
    }

    /// Adds a head. `scope` keeps the names of its variables apart from other heads'.
    pub(crate) fn add_head<H: Objective>(
        &mut self,
        name: &str,
        scope: &str,
        config: &H::Config,
        setup: HeadSetup<H>,
    ) -> Result<Arc<TrainedHead>, Error> {
        let HeadSetup { max_seq_length, source, keeps_trained, is_saved, configure } = setup;
        let spec = &self.backbone.spec;
        let is_within = (1..=spec.max_seq_length).contains(&max_seq_length);
        let allowed = format!("1 to {}, the encoder's limit", spec.max_seq_length);
        Error::unless(is_within, "max_seq_length", max_seq_length, allowed)?;
        // The head must also fit the backbone without its scope, since that is how it is saved.
        declare_head::<H>(config, spec, &mut self.backbone.schema.clone())?;
        let earlier_variables = self.schema.variables().count();
        self.schema.enter(scope);
        let (mut head, signature) = declare_head::<H>(config, spec, &mut self.schema)?;
        configure(&mut head);

        let config = config_value(config).map_err(|cause| Error::Task(cause.into()))?;
        let keeps = |part: &Part| keeps_trained.unwrap_or(part.manifest().config == config);
        let starts_from = self.trained_head::<H>(source.as_deref().unwrap_or(name))?;
        let starts_from =
            starts_from.filter(|part| is_saved && !self.options.new_head && keeps(part));
        let head = Arc::new(TrainedHead {
            name: name.to_owned(),
            kind: H::KIND,
            transform_from: self.prediction_head_source(H::KIND)?.filter(|_| starts_from.is_none()),
            starts_from,
            config,
            signature,
            is_saved,
            scope: scope.to_owned(),
            variables: self.schema.variables().skip(earlier_variables).collect(),
            features: head.features(),
            labels: head.labels(),
            max_seq_length,
            sequences: head.sequence_count(),
            objective: Box::new(head),
            run_saved: |dir, name, engine, ids| {
                let model = HeadedModel::<H>::load(dir, Some(name), engine)?;
                model.run_rows(&[(ids, vec![0; ids.len()])])
            },
        });
        self.heads.push(Arc::clone(&head));
        Ok(head)
    }

    /// A digest of the vocabulary and the starting weights.
    pub(crate) fn digest(&self) -> Result<String, Error> {
        let mut digest = ContentDigest::default();
        digest.add(self.preprocessor.fingerprint());
        let heads =
            self.heads.iter().flat_map(|head| head.starts_from.iter().chain(&head.transform_from));
        for part in [&self.folder.encoder()?].into_iter().chain(heads) {
            part.manifest().files.values().for_each(|file| digest.add(&file.blake3));
        }
        Ok(digest.finish())
    }

    /// Logs the folder's heads that no task continues to train, since the saved model will lack them.
    pub(crate) fn report_dropped_heads(&self) {
        for name in self.folder.head_names() {
            let continues = |head: &Arc<TrainedHead>| {
                head.name == name || head.starts_from.iter().any(|part| part.dir().ends_with(&name))
            };
            if !self.heads.iter().any(continues) {
                log::info!("the head {name:?} will not be in the trained model");
            }
        }
    }
}

/// How a head is trained, beside what its config says.
pub(crate) struct HeadSetup<H> {
    /// The most tokens in a sequence.
    pub max_seq_length: usize,
    /// The name by which to look for a head to start from, in place of its own.
    pub source: Option<String>,
    /// Whether to start from that head. By default it does if their configs are equal.
    pub keeps_trained: Option<bool>,
    /// False for a head that only reads the encoder's embeddings, and so has nothing to save.
    pub is_saved: bool,
    /// Gives the head the settings of its loss, which a saved model has no use for.
    pub configure: Box<dyn FnOnce(&mut H)>,
}

impl<H> HeadSetup<H> {
    pub fn new(max_seq_length: usize) -> Self {
        Self {
            max_seq_length,
            source: None,
            keeps_trained: None,
            is_saved: true,
            configure: Box::new(|_| {}),
        }
    }
}

/// Whether the weight or the layer called `name` is among those that `freeze_layers` covers.
fn is_in_frozen_layer(backbone: &AnyBackbone, options: &TrainingOptions, name: &str) -> bool {
    let config = backbone.bert.as_ref();
    let blocks = options.freeze_layers.and_then(|count| config?.blocks_only_in_first(count));
    blocks.is_some_and(|count| {
        name.starts_with("embeddings.")
            || (0..count).any(|block| name.starts_with(&format!("layers.{block}.")))
    })
}

/// The evenly spaced layers that `options` ask for, from the first to the last.
fn spread_layers(backbone: &AnyBackbone, options: &TrainingOptions) -> Option<Vec<usize>> {
    let depth = backbone.bert.as_ref()?.num_layers;
    let count =
        options.num_layers.filter(|&count| options.spread_layers == Some(true) && count < depth)?;
    Some((0..count).map(|layer| layer * (depth - 1) / (count - 1).max(1)).collect())
}

/// The backbone to save, which `num_layers` cuts to the first ones or to those `chosen`, and the one to train, which
/// also has `dropout`.
fn adjusted(
    backbone: AnyBackbone,
    chosen: Option<&[usize]>,
    options: &TrainingOptions,
) -> Result<[AnyBackbone; 2], Error> {
    let Some(config) = &backbone.bert else {
        let allowed = "nothing; this kind of backbone takes it from its own config";
        Error::unless(options.num_layers.is_none(), "num_layers", "set", allowed)?;
        Error::unless(options.dropout.unwrap_or(0.0) == 0.0, "dropout", "above 0", allowed)?;
        return Ok([backbone.clone(), backbone]);
    };
    let (depth, wanted) = (config.num_layers, options.num_layers.unwrap_or(config.num_layers));
    let allowed = format!("at most {depth}, the encoder's depth");
    Error::unless(wanted <= depth, "num_layers", wanted, allowed)?;
    let allowed = layer_counts(depth, |count| count > 0 && config.first_layers(count).is_some());
    let cut = config.first_layers(wanted);
    Error::unless(cut.is_some(), "num_layers", wanted, allowed)?;
    let cut = chosen.map_or(cut, |layers| config.chosen_layers(layers));
    Error::unless(
        cut.is_some(),
        "spread_layers",
        "on",
        "off, since the encoder's layers share weights",
    )?;
    let mut config = cut.expect("it was checked");
    let saved = AnyBackbone::bert(&config)?;
    if let Some(rate) = options.dropout {
        config.set_dropout(rate as f32);
    }
    Ok([saved, AnyBackbone::bert(&config)?])
}

fn check_frozen_layers(backbone: &AnyBackbone, options: &TrainingOptions) -> Result<(), Error> {
    let Some(count) = options.freeze_layers else { return Ok(()) };
    let depth = backbone.bert.as_ref().map(|config| config.num_layers);
    let allowed = depth.map_or("nothing, on this kind of backbone".into(), |depth| {
        format!("at most {depth}, the encoder's depth")
    });
    Error::unless(Some(count) <= depth, "the number of frozen layers", count, allowed)?;
    let Some(config) = &backbone.bert else { return Ok(()) };
    let is_separate = |count| config.blocks_only_in_first(count).is_some();
    let allowed = layer_counts(config.num_layers, is_separate);
    Error::unless(is_separate(count), "the number of frozen layers", count, allowed)
}

/// The numbers of layers up to `depth` that shared weights allow, for a message.
fn layer_counts(depth: usize, is_allowed: impl Fn(usize) -> bool) -> String {
    let counts = (0..=depth).filter(|&count| is_allowed(count)).map(|count| count.to_string());
    format!(
        "one of {}, since the encoder's layers share weights",
        Vec::from_iter(counts).join(", ")
    )
}
