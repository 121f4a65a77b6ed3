//! Whole models on disk: those that were trained, and the first one of a new backbone.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::Path;

use diptych_artifact::layout::ADAPTER;
use diptych_artifact::{
    DefaultOutput, ModelWriter, Part, PartWriter, Signature, WeightSpec, config_value,
};
use diptych_encoder::{AnyBackbone, Backbone, Feature, Output};
use diptych_hub::Hub;
use diptych_ops::Variable;
use diptych_preprocessor::Preprocessor;
use serde::Serialize;
use serde_json::Value;

use crate::Error;
use crate::step::initial::fresh_values;
use crate::step::{TrainState, TrainedHead};

/// The length of the text on which a model is tried before it is saved.
const PROBE_TOKENS: usize = 16;

/// Makes a model with a backbone of your own, for a [`Job`](crate::Job) to start from.
#[must_use]
pub struct NewModel<B: Backbone> {
    config: B::Config,
    given: BTreeMap<String, Vec<f32>>,
    seed: u64,
    hub: Hub,
    kind: PhantomData<B>,
}

impl<B: Backbone> NewModel<B> {
    /// A backbone of this config, with new weights.
    pub fn new(config: B::Config) -> Self {
        Self { config, given: BTreeMap::new(), seed: 42, hub: Hub::new(), kind: PhantomData }
    }

    /// The seed of the new weights. The default is 42.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Gives the variable called `name` these row-major values instead.
    pub fn variable(mut self, name: impl Into<String>, values: Vec<f32>) -> Self {
        self.given.insert(name.into(), values);
        self
    }

    /// Gets the preprocessor through `hub`.
    pub fn with_hub(self, hub: Hub) -> Self {
        Self { hub, ..self }
    }

    /// Saves it in `dir`, which must be absent or empty, with the preprocessor of another model.
    pub fn save(self, preprocessor: impl AsRef<Path>, dir: impl AsRef<Path>) -> Result<(), Error> {
        let backbone = AnyBackbone::new::<B>(&self.config)?;
        let part = diptych_hub::fetch_preprocessor(&self.hub, preprocessor)?;
        let variables = Vec::from_iter(backbone.schema.variables());
        for (name, values) in &self.given {
            let variable = variables.iter().find(|variable| variable.name == *name);
            let variable =
                variable.ok_or_else(|| diptych_encoder::Error::unknown_variable(name))?;
            let count: usize = variable.shape.iter().product();
            let allowed = format!("{count}, for {name}");
            Error::unless(values.len() == count, "the number of values", values.len(), allowed)?;
        }
        let preprocessor = diptych_preprocessor::load_part(part.clone())?;
        let (ids, rows) = (preprocessor.special_tokens().vocab_size, backbone.spec.word_table.rows);
        let allowed = format!("{ids}, that of the vocabulary");
        Error::unless(rows >= ids, "the size of the word table", rows, allowed)?;

        // Streams from 0 up are those of new heads.
        let mut streams = (0..u64::MAX).rev();
        let values = |variable: &Variable| {
            let stream = streams.next().unwrap_or_default();
            let given = self.given.get(&variable.name).cloned();
            Ok(given.unwrap_or_else(|| fresh_values(variable, self.seed, stream)))
        };
        Ok(begin(dir.as_ref(), &part, &preprocessor, &backbone, values)?.finish()?)
    }
}

impl TrainState {
    /// Saves a model that has one head, with this `config`, in `dir`, which must be absent or empty.
    pub fn save_model_with(&self, dir: &Path, config: &impl Serialize) -> Result<(), Error> {
        let config = config_value(config).map_err(|cause| Error::Task(cause.into()))?;
        self.save_model(dir, |_| Some(&config))
    }

    /// Saves the whole model. Given a head's name, `tuned` may give a config to save in place of its own.
    pub(crate) fn save_model<'c>(
        &self,
        dir: &Path,
        tuned: impl Fn(&str) -> Option<&'c Value>,
    ) -> Result<(), Error> {
        let (model, read) = (&self.model, |variable: &Variable| self.read_usable(variable));
        let (part, backbone) = (model.folder.preprocessor()?, self.backbone_to_save()?);
        let merged = |variable: &Variable| match &model.lora {
            Some(lora) => lora.merged(variable, read),
            None => read(variable),
        };
        let writer = begin(dir, &part, &model.preprocessor, &backbone, merged)?;
        self.save_adapter(&writer)?;
        for head in model.heads.iter().filter(|head| head.is_saved) {
            let (dir, config) = (writer.head_dir(&head.name)?, tuned(&head.name));
            let config = config.unwrap_or(&head.config);
            let part = PartWriter::create(dir, head.kind, config, head.signature.clone())?;
            let named = |variable: &Variable| (variable.clone(), head.saved_name(variable).into());
            write_part(part, head.variables.iter().map(named), read)?;
        }
        self.check_outputs(writer.encoder_dir().parent().expect("a part is in its model"))?;
        Ok(writer.finish()?)
    }

    /// Keeps the adapters as they are before merging, if another program could apply them to the starting model.
    fn save_adapter(&self, writer: &ModelWriter) -> Result<(), Error> {
        let (model, read) = (&self.model, |variable: &Variable| self.read(variable));
        let (Some(lora), Some(trained)) = (&model.lora, &model.backbone.bert) else {
            return Ok(());
        };
        if model.folder.encoder()?.encoder_config()?.num_layers != trained.num_layers {
            return Ok(());
        }
        let handle = Path::new(model.folder.handle());
        let base = if handle.exists() { std::path::absolute(handle).ok() } else { None };
        let config = lora.config(&base.as_deref().unwrap_or(handle).to_string_lossy(), read)?;
        let part =
            PartWriter::create(writer.adapter_dir(), ADAPTER, &config, Signature::default())?;
        write_part(part, lora.pairs().flatten().map(|it| (it.clone(), it.name.clone())), read)
    }

    /// The backbone, with a record of the heads for which its embeddings have changed. They suffer
    /// when it is trained for heads that do not read them.
    fn backbone_to_save(&self) -> Result<AnyBackbone, Error> {
        let (backbone, heads) = (&self.model.saved_backbone, &self.model.heads);
        let Some(mut config) = backbone.bert.clone() else { return Ok(backbone.clone()) };
        let is_pooled = config.default_output == DefaultOutput::PooledOutput;
        let has_changed = |variable: Variable| {
            (is_pooled || !variable.name.starts_with("pooler."))
                && self.trainable_variables().any(|trained| trained.name == variable.name)
        };
        let is_adapted = self.model.lora.is_some();
        if self.updates() > 0 && (is_adapted || backbone.schema.variables().any(has_changed)) {
            let reads =
                |head: &TrainedHead| !head.is_saved || head.features.contains(&Feature::Default);
            let are_read = heads.iter().any(|head| reads(head));
            let names = heads.iter().map(|head| head.name.clone());
            config.trained_for = if are_read { Vec::new() } else { names.collect() };
        }
        Ok(AnyBackbone::bert(&config)?)
    }

    /// The values of a variable, unless all are so large that their squares overflow. A few may be
    /// meant as masks.
    fn read_usable(&self, variable: &Variable) -> Result<Vec<f32>, Error> {
        let values = self.read(variable)?;
        if !values.is_empty() && values.iter().all(|value| (value * value).is_infinite()) {
            let quantity = format!("norm of the variable {}", variable.name);
            return Err(Error::NotFinite { quantity, step: self.updates() });
        }
        Ok(values)
    }

    /// Runs the model in `dir` as its user will, since weights that are finite can still overflow.
    fn check_outputs(&self, dir: &Path) -> Result<(), Error> {
        let engine = self.model.engine.on_native_engine();
        let words = self.model.backbone.spec.word_table.rows;
        for head in &self.model.heads {
            let length = PROBE_TOKENS.min(head.max_seq_length);
            let ids = Vec::from_iter((0..length).map(|place| (place * words / length) as i32));
            let outputs = match head.is_saved {
                true => (head.run_saved)(dir, &head.name, &engine, &ids)?,
                false => engine
                    .load_embedder(dir)?
                    .run_rows(&[(&ids, vec![0; length])], &[Output::Default])?,
            };
            if outputs.iter().flat_map(|output| &output.values).any(|value| !value.is_finite()) {
                let quantity = format!("output of the head {}", head.name);
                return Err(Error::NotFinite { quantity, step: self.updates() });
            }
        }
        Ok(())
    }
}

/// Starts to save a model, with its preprocessor and its backbone.
fn begin(
    dir: &Path,
    preprocessor_part: &Part,
    preprocessor: &Preprocessor,
    backbone: &AnyBackbone,
    values: impl FnMut(&Variable) -> Result<Vec<f32>, Error>,
) -> Result<ModelWriter, Error> {
    let model = ModelWriter::create(dir)?;
    diptych_preprocessor::save_part(preprocessor, preprocessor_part, &model.preprocessor_dir())?;
    let part = PartWriter::create(
        model.encoder_dir(),
        backbone.kind,
        &backbone.config,
        backbone.signature.clone(),
    )?;
    let variables = backbone.schema.variables().map(|variable| (variable.clone(), variable.name));
    write_part(part.after(preprocessor.fingerprint()), variables, values)?;
    Ok(model)
}

/// Saves each variable under the name beside it.
fn write_part(
    mut part: PartWriter,
    variables: impl Iterator<Item = (Variable, String)>,
    mut values: impl FnMut(&Variable) -> Result<Vec<f32>, Error>,
) -> Result<(), Error> {
    let (specs, variables): (Vec<_>, Vec<_>) = variables
        .map(|(variable, name)| (WeightSpec::new(name, variable.shape.clone()), variable))
        .unzip();
    let mut weights = part.stream_weights(&specs)?;
    for variable in &variables {
        weights.append(&values(variable)?)?;
    }
    weights.finish()?;
    Ok(part.finish()?)
}
