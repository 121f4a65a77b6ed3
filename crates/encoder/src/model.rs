//! The one loaded model, of which `Encoder`, `Embedder` and `HeadedModel` are views.

use diptych_artifact::{Part, WeightSource};
use diptych_ops::{Matrix, Ops, Schema, TokenBatch};
use diptych_preprocessor::EncoderInputs;
use serde_json::{Map, Value, json};

use crate::backend::Backend;
use crate::precision::Resolved;
use crate::tokens::{self, Row};
use crate::{AnyBackbone, EncoderOptions, Error, Feature, Features, Precision};

/// It changes with the way of quantizing, so that no resumed job mixes the results of two.
const INT8_SCHEME: u32 = 3;

/// What a pass computes from the backbone's features: a head's outputs, or a selection of the features themselves.
pub(crate) trait Readout: Sync {
    /// Tells it from every other readout of the same model. A compiled engine traces a pass once for each key.
    fn key(&self) -> String;

    /// The features that it reads.
    fn features(&self) -> Vec<Feature>;

    /// Whether it also reads the output of each layer before the last.
    fn reads_layers(&self) -> bool {
        false
    }

    /// Computes the results of the pass.
    fn read<O: Ops>(
        &self,
        ops: &mut O,
        features: Features<O::Tensor>,
        layers: Vec<O::Tensor>,
    ) -> Vec<O::Tensor>;
}

/// A backbone, with its weights and those of any heads on an engine. Clones share the weights.
#[derive(Clone)]
pub(crate) struct Model {
    pub backbone: AnyBackbone,
    pub backend: Backend,
    pub resolved: Resolved,
    /// The fingerprint of the preprocessor whose ids the backbone takes.
    pub fingerprint: String,
    /// The most tokens in one pass.
    pub token_budget: usize,
    /// The parts' manifests and the engine's settings, by which a resumed job knows its model.
    pub origin: Map<String, Value>,
}

impl Model {
    /// Loads the weights of `schema`, which extends that of the `backbone` saved in the first of `parts`.
    pub fn load(
        parts: &[Part],
        backbone: AnyBackbone,
        schema: &Schema,
        weights: &dyn WeightSource,
        options: &EncoderOptions,
        resolved: Resolved,
    ) -> Result<Self, Error> {
        let part = &parts[0];
        let fingerprint = part
            .preprocessor_fingerprint()
            .ok_or_else(|| part.invalid_config("it records no preprocessor fingerprint"))?
            .to_owned();
        let backend =
            Backend::load(options, resolved.precision, parts, schema, &backbone.schema, weights)?;
        let token_budget = backend.token_budget();
        let origin = [
            ("model", json!(part.manifest())),
            ("engine", options.checked_engine()?.name().into()),
            ("device", options.device.name().into()),
            ("precision", resolved.precision.name().into()),
            ("quantization", json!((resolved.precision == Precision::Int8).then_some(INT8_SCHEME))),
        ];
        let origin = origin.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Ok(Self { backbone, backend, resolved, fingerprint, token_budget, origin })
    }

    /// The engine and what it runs on, and what `auto` chose.
    pub fn describe(&self) -> String {
        match &self.resolved.explanation {
            Some(explanation) => format!("{}; {explanation}", self.backend.describe()),
            None => self.backend.describe(),
        }
    }

    /// The rows of `inputs` without their padding, unless another preprocessor made them.
    pub fn rows_of(&self, inputs: &EncoderInputs) -> Result<Vec<Row>, Error> {
        if let Some(found) = inputs.fingerprint() {
            Error::unless_paired(&self.fingerprint, found)?;
        }
        tokens::unpadded_rows(&self.backbone.spec, inputs)
    }

    /// Checks `rows`, and groups them in order into the batches of one pass each.
    pub fn batches<'a>(
        &'a self,
        rows: &'a [(impl AsRef<[i32]>, impl AsRef<[i32]>)],
    ) -> Result<impl Iterator<Item = TokenBatch> + 'a, Error> {
        tokens::batches(&self.backbone.spec, rows, self.token_budget)
    }

    /// Checks `rows`, gives each batch of them to `run`, and joins the results.
    pub fn run_rows(
        &self,
        rows: &[(impl AsRef<[i32]>, impl AsRef<[i32]>)],
        run: impl Fn(&TokenBatch) -> Result<Vec<Matrix>, Error>,
    ) -> Result<Vec<Matrix>, Error> {
        let mut batches = self.batches(rows)?;
        // Even with no rows, a pass tells how many outputs there are, and how wide.
        let mut outputs = run(&batches.next().unwrap_or_default())?;
        for batch in batches {
            for (output, mut more) in outputs.iter_mut().zip(run(&batch)?) {
                output.values.append(&mut more.values);
            }
        }
        Ok(outputs)
    }

    /// Runs the backbone and then `readout`, as one pass.
    pub fn run(&self, batch: &TokenBatch, readout: &impl Readout) -> Result<Vec<Matrix>, Error> {
        let (network, wanted, with_layers) =
            (&self.backbone.network, readout.features(), readout.reads_layers());
        Ok(match &self.backend {
            Backend::Native(model) => model.run_pass(batch, &|ops| {
                let (features, layers) = network.compute(ops, &wanted, with_layers);
                readout.read(ops, features, layers)
            }),
            Backend::Compiled(model) => model.run_pass(batch, &readout.key(), &|ops| {
                let (features, layers) = network.record(ops, &wanted, with_layers);
                readout.read(ops, features, layers)
            })?,
        })
    }
}
