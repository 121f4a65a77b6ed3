//! Whole models on disk: those that were trained, and the first one of a new backbone.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::Path;

use diptych_artifact::{ModelWriter, Part, PartWriter, WeightSpec};
use diptych_encoder::{AnyBackbone, Backbone};
use diptych_hub::Hub;
use diptych_ops::Variable;
use diptych_preprocessor::Preprocessor;
use serde_json::Value;

use crate::step::fresh_values;
use crate::{Error, Trainer};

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

    /// Decides the new weights: 42.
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
        let (backbone, part) =
            (AnyBackbone::new::<B>(&self.config)?, self.hub.preprocessor(preprocessor)?);
        let variables = Vec::from_iter(backbone.schema.variables());
        for (name, values) in &self.given {
            let variable = variables.iter().find(|variable| variable.name == *name);
            let variable =
                variable.ok_or_else(|| diptych_encoder::Error::unknown_variable(name))?;
            let count: usize = variable.shape.iter().product();
            Error::unless(
                values.len() == count,
                "the number of values",
                values.len(),
                format!("{count}, for {name}"),
            )?;
        }
        let preprocessor = Preprocessor::from_part(part.clone())?;
        let (ids, rows) = (preprocessor.special_tokens().vocab_size, backbone.spec.word_table.rows);
        Error::unless(
            rows >= ids,
            "the size of the word table",
            rows,
            format!("{ids}, that of the vocabulary"),
        )?;

        // Streams from 0 up are those of new heads.
        let mut streams = (0..u64::MAX).rev();
        let values = |variable: &Variable| {
            let stream = streams.next().unwrap_or_default();
            Ok(self
                .given
                .get(&variable.name)
                .cloned()
                .unwrap_or_else(|| fresh_values(variable, self.seed, stream)))
        };
        Ok(begin(dir.as_ref(), &part, preprocessor.fingerprint(), &backbone, values)?.finish()?)
    }
}

impl Trainer {
    /// Saves a whole model in `dir`, which must be absent or empty, with a config for each head.
    #[doc(hidden)]
    pub fn save_model(&self, dir: &Path, configs: &[Value]) -> Result<(), Error> {
        let (Self { parts, learner }, assembly) = (self, self.learner.assembly());
        let read = |variable: &Variable| learner.read(variable);
        let model = begin(
            dir,
            &parts.preprocessor_part,
            parts.preprocessor.fingerprint(),
            &parts.saved_backbone,
            read,
        )?;
        for (index, (head, config)) in parts.heads.iter().zip(configs).enumerate() {
            let signature = assembly.heads[index].signature.clone();
            let part =
                PartWriter::create(model.head_dir(&head.name)?, head.kind, config, signature)?;
            write_part(part, assembly.head_variables(index), read)?;
        }
        Ok(model.finish()?)
    }
}

/// A model with its preprocessor and backbone.
fn begin(
    dir: &Path,
    preprocessor: &Part,
    fingerprint: &str,
    backbone: &AnyBackbone,
    values: impl FnMut(&Variable) -> Result<Vec<f32>, Error>,
) -> Result<ModelWriter, Error> {
    let model = ModelWriter::create(dir)?;
    PartWriter::copy(preprocessor, model.preprocessor_dir())?;
    let part = PartWriter::create(
        model.encoder_dir(),
        backbone.kind,
        &backbone.config,
        backbone.signature.clone(),
    )?;
    let variables = backbone.schema.variables().map(|variable| (variable.clone(), variable.name));
    write_part(part.after(fingerprint), variables, values)?;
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
