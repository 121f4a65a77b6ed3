//! What a task brings to a job: examples, a head, and a way to score it.

use std::path::Path;

use diptych_artifact::EncoderConfig;
use diptych_encoder::{BackboneSpec, Device, EncoderOptions, Head, HeadedModel};
use diptych_hub::ModelFolder;
use diptych_preprocessor::Preprocessor;
use serde_json::{Value, json};

use super::description::{Description, Identity};
use super::evaluation::Evaluation;
use crate::model::HeadSetup;
use crate::step::Objective;
use crate::{ContentDigest, Error, Examples, TaskError, TrainableModel, TrainingOptions};

/// Something to train a head for. It joins a reader to the head.
pub trait Task: Send + Sync + 'static {
    /// The head.
    type Head: Objective;

    /// Reads and checks the data. Nothing has been written or trained yet.
    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<Self::Head>, TaskError>;

    /// Whether preparing it runs a model, such as a teacher. The job then leaves the device free until that is done.
    #[doc(hidden)]
    fn runs_a_model(&self) -> bool {
        false
    }
}

/// What a [`Task`] may know of its job.
pub struct TaskContext<'a> {
    pub(super) name: &'a str,
    pub(super) model: &'a TrainableModel,
    pub(super) resumed: Resumed<'a>,
}

/// What the output folder records of a job that resumes.
#[derive(Default)]
pub(super) struct Resumed<'a> {
    pub identity: Option<&'a Identity>,
    /// The task's own part of `data_report.json`.
    pub findings: Option<&'a Value>,
}

impl TaskContext<'_> {
    /// The model's preprocessor.
    pub fn preprocessor(&self) -> &Preprocessor {
        self.model.preprocessor()
    }

    /// What the backbone takes and offers.
    pub fn backbone(&self) -> &BackboneSpec {
        &self.model.backbone.spec
    }

    /// The job's options, for [`Examples::collect`].
    pub fn options(&self) -> &TrainingOptions {
        &self.model.options
    }

    /// The job's seed.
    pub fn seed(&self) -> u64 {
        self.model.options.seed
    }

    /// The config of the starting model's head of this kind: the one with the task's name, or the only one.
    pub fn trained_config<H: Head>(&self) -> Result<Option<H::Config>, Error> {
        self.model.trained_config::<H>(self.name)
    }

    /// The config of the starting model's head called `name`, which it must have.
    #[doc(hidden)]
    pub fn config_of_head<H: Head>(&self, name: &str) -> Result<H::Config, Error> {
        let part = self.model.folder.head(name)?;
        part.expect_kind(H::KIND)?;
        Ok(part.config()?)
    }

    /// The value that one of the task's settings had, if the job resumes.
    #[doc(hidden)]
    pub fn resumed_setting(&self, name: &str) -> Option<&Value> {
        self.resumed.identity?.task_setting(self.name, name)
    }

    /// What `data_report.json` said of the task, if the job resumes.
    #[doc(hidden)]
    pub fn resumed_findings(&self) -> Option<&Value> {
        self.resumed.findings
    }

    /// Whether the job asks for new heads, whatever the model has.
    #[doc(hidden)]
    pub fn wants_new_head(&self) -> bool {
        self.model.options.new_head
    }

    /// The task's name.
    #[doc(hidden)]
    pub fn name(&self) -> &str {
        self.name
    }

    /// The starting model's handle.
    #[doc(hidden)]
    pub fn handle(&self) -> &Path {
        self.model.folder.handle().as_ref()
    }

    /// The encoder's config, if it is of the BERT family.
    #[doc(hidden)]
    pub fn encoder_config(&self) -> Option<&EncoderConfig> {
        self.model.backbone.bert.as_ref()
    }

    /// Whether the job is only compiled, so that its examples need their shapes and not their values.
    #[doc(hidden)]
    pub fn is_dry_run(&self) -> bool {
        self.model.is_dry_run
    }

    /// The engine for a model that helps to make the examples. It is the job's own on an accelerator. On a CPU it is
    /// the native one, so that the examples are the same whichever engine trains.
    #[doc(hidden)]
    pub fn helper_engine(&self) -> Result<EncoderOptions, Error> {
        let engine = self.model.engine.clone().replicated(1, None);
        Ok(match self.model.engine.checked_for_training()? {
            (kind, device, _) if device != Device::Cpu && !self.is_dry_run() => engine.engine(kind),
            _ => engine.on_native_engine(),
        })
    }

    /// Finds a model that helps to make the examples.
    #[doc(hidden)]
    pub fn open_helper(&self, handle: &Path) -> Result<ModelFolder, Error> {
        Ok(diptych_hub::fetch_model(&self.model.engine.hub(), handle)?)
    }

    /// Stands for the preprocessor and the encoder of such a model.
    #[doc(hidden)]
    pub fn digest_of(helper: &ModelFolder) -> Result<String, Error> {
        let mut digest = ContentDigest::default();
        for part in [helper.preprocessor()?, helper.encoder()?] {
            digest.add(json!(part.manifest()).to_string());
        }
        Ok(digest.finish())
    }
}

/// Takes the items that are done, and their total.
pub type OnProgress<'a> = &'a mut dyn FnMut(usize, usize);

type Evaluate<H> = dyn Fn(HeadedModel<H>, OnProgress<'_>) -> Result<Evaluation, TaskError>;
type Predict<H> = dyn Fn(HeadedModel<H>, &Path, OnProgress<'_>) -> Result<(), TaskError>;

/// How a task that trains the encoder's own embeddings changes the model, beside its weights.
pub struct Embedding {
    /// Sets the pooling and the prompts.
    pub edit_encoder: Box<dyn Fn(&mut EncoderConfig)>,
    /// The length to cut texts at from now on, if it changes.
    pub seq_length: Option<usize>,
}

/// A task that is ready to train.
#[must_use]
pub struct Prepared<H: Head> {
    pub(super) config: H::Config,
    pub(super) examples: Examples,
    pub(super) setup: HeadSetup<H>,
    pub(super) embedding: Option<Embedding>,
    pub(super) dev_examples: Option<Examples>,
    pub(super) findings: Value,
    pub(super) description: Option<Description>,
    pub(super) evaluate: Option<Box<Evaluate<H>>>,
    pub(super) predict: Option<Box<Predict<H>>>,
}

impl<H: Objective> Prepared<H> {
    /// A head of this `config`, to train on `examples` whose sequences have up to `max_seq_length` tokens.
    pub fn new(config: H::Config, examples: Examples, max_seq_length: usize) -> Self {
        let (embedding, dev_examples, description, evaluate, predict) = Default::default();
        let findings = json!({"examples": examples.len()});
        Self {
            config,
            examples,
            setup: HeadSetup::new(max_seq_length),
            embedding,
            dev_examples,
            findings,
            description,
            evaluate,
            predict,
        }
    }

    /// Whether to start from the head of [`TaskContext::trained_config`]. By default it does if the configs are equal.
    pub fn keep_trained_head(mut self, keep: bool) -> Self {
        self.setup.keeps_trained = Some(keep);
        self
    }

    /// The starting model's head to take in place of that of [`TaskContext::trained_config`].
    #[doc(hidden)]
    pub fn source_head(mut self, name: Option<String>) -> Self {
        self.setup.source = name;
        self
    }

    /// Gives the head that is trained the settings of its loss, which a saved model has no use for.
    #[doc(hidden)]
    pub fn configured(mut self, configure: impl FnOnce(&mut H) + 'static) -> Self {
        self.setup.configure = Box::new(configure);
        self
    }

    /// Trains the encoder's own embeddings. No head is saved, and the dev data is also scored before the first step.
    #[doc(hidden)]
    pub fn for_embedding(mut self, embedding: Embedding) -> Self {
        self.setup.is_saved = false;
        Self { embedding: Some(embedding), ..self }
    }

    /// The dev data as examples. Each evaluation also reports the head's loss on them, as `loss`.
    #[doc(hidden)]
    pub fn dev_examples(self, examples: Option<Examples>) -> Self {
        Self { dev_examples: examples.filter(|examples| !examples.is_empty()), ..self }
    }

    /// Scores the model on dev data, at each evaluation. The model with the best score is the one that is saved.
    pub fn dev(
        self,
        evaluate: impl Fn(HeadedModel<H>, OnProgress<'_>) -> Result<Evaluation, TaskError> + 'static,
    ) -> Self {
        Self { evaluate: Some(Box::new(evaluate)), ..self }
    }

    /// Has the saved model write its predictions for test data into a folder, which may not exist yet.
    pub fn test(
        self,
        predict: impl Fn(HeadedModel<H>, &Path, OnProgress<'_>) -> Result<(), TaskError> + 'static,
    ) -> Self {
        Self { predict: Some(Box::new(predict)), ..self }
    }

    /// What `job.toml` says of the task, and what `data_report.json` holds.
    #[doc(hidden)]
    pub fn described(self, description: Description, findings: Value) -> Self {
        Self { description: Some(description), findings, ..self }
    }
}
