//! What stands under a head: the BERT family, or a network of the user's own.

use std::sync::Arc;

use diptych_artifact::{Activation, EncoderConfig, Part, Signature, TensorSpec, layout};
use diptych_graph::{Activations, GraphOps};
use diptych_native::Pass;
use diptych_ops::{Ops, Schema, Shape, ShapeCheck, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::head::check_names;
use crate::network::Network;
use crate::tokens::Limits;
use crate::{Error, Feature, Features};

/// A network from token ids to features, which runs and trains on every engine.
///
/// [`EncoderOptions::backbone`](crate::EncoderOptions::backbone) makes a kind known to whatever loads models.
pub trait Backbone: Send + Sync + Sized + 'static {
    /// The kind in the manifest of a model's `encoder` folder.
    const KIND: &'static str;

    /// The settings that are saved there.
    type Config: Serialize + DeserializeOwned;

    /// Declares the weights, or says what is wrong with `config`.
    fn declare(config: &Self::Config, schema: &mut Schema) -> Result<Self, String>;

    /// What it takes and offers.
    fn spec(&self) -> BackboneSpec;

    /// Computes at least the features `wanted`, all of which its spec offers.
    fn forward<O: Ops>(&self, ops: &mut O, wanted: &[Feature]) -> Features<O::Tensor>;
}

/// What a head may know of its backbone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BackboneSpec {
    /// The word embeddings, to which a head may tie a dense layer. Word ids are checked against it.
    pub word_table: Table,
    /// The width of every feature.
    pub width: usize,
    /// The most tokens in a sequence. Positions count up to it.
    pub max_seq_length: usize,
    /// What it offers.
    pub features: Vec<Feature>,
    /// The rows of its table of type ids, or 0 if it ignores them.
    pub type_count: usize,
    /// The dropout rate that suits a head.
    pub dropout: f32,
    /// What follows the first dense layer of a new classifier.
    #[doc(hidden)]
    pub classifier_activation: Activation,
    /// The activation and the norm's epsilon of a new masked-LM head.
    #[doc(hidden)]
    pub masked_lm: (Activation, f32),
    pub(crate) first_position: usize,
}

impl BackboneSpec {
    /// A backbone that ignores type ids, and suggests no dropout.
    pub fn new(
        word_table: &Table,
        width: usize,
        max_seq_length: usize,
        features: &[Feature],
    ) -> Self {
        let (word_table, features) = (word_table.clone(), features.to_vec());
        Self {
            word_table,
            width,
            max_seq_length,
            features,
            type_count: 0,
            dropout: 0.0,
            classifier_activation: Activation::Tanh,
            masked_lm: (Activation::GeluErf, 1e-12),
            first_position: 0,
        }
    }

    pub(crate) fn shape_of(&self, feature: Feature) -> Shape {
        Shape { per_token: feature.is_per_token(), width: self.width }
    }

    pub(crate) fn tensor_specs(&self, features: &[Feature]) -> Vec<TensorSpec> {
        let spec = |feature: &Feature| {
            TensorSpec::features(feature.name(), feature.is_per_token(), self.width)
        };
        features.iter().map(spec).collect()
    }
}

impl From<&BackboneSpec> for Limits {
    fn from(spec: &BackboneSpec) -> Self {
        let BackboneSpec { max_seq_length, type_count, first_position, .. } = *spec;
        Self { vocab_size: spec.word_table.rows, type_count, max_seq_length, first_position }
    }
}

/// A declared and checked backbone of any kind.
#[derive(Clone)]
pub struct AnyBackbone {
    network: Arc<dyn OnEveryEngine>,
    /// What it takes and offers.
    pub spec: BackboneSpec,
    /// Its weights.
    pub schema: Schema,
    /// The kind in its manifest.
    pub kind: &'static str,
    /// The config in its manifest.
    pub config: Value,
    /// The signature in its manifest.
    pub signature: Signature,
    /// That config, if it is of the BERT family.
    pub bert: Option<EncoderConfig>,
}

impl AnyBackbone {
    /// Declares a backbone, and checks that it computes what it offers.
    pub fn new<B: Backbone>(config: &B::Config) -> Result<Self, Error> {
        let refuse = |problem| Error::Misdeclared { part: "backbone", kind: B::KIND, problem };
        let mut schema = Schema::default();
        let network = B::declare(config, &mut schema).map_err(refuse)?;
        let (spec, mut shapes) = (network.spec(), ShapeCheck::default());
        for &feature in &spec.features {
            if network.forward(&mut shapes, &[feature]).find(feature)
                != Some(&spec.shape_of(feature))
            {
                return Err(refuse(format!(
                    "it does not compute {}",
                    spec.tensor_specs(&[feature])[0]
                )));
            }
        }
        shapes.finish().and_then(|()| check_names(&schema)).map_err(refuse)?;
        let signature = Signature {
            inputs: TensorSpec::encoder_inputs(),
            outputs: spec.tensor_specs(&spec.features),
        };
        let config =
            diptych_artifact::config_value(config).map_err(|cause| refuse(cause.to_string()))?;
        Ok(Self {
            network: Arc::new(network),
            spec,
            schema,
            kind: B::KIND,
            config,
            signature,
            bert: None,
        })
    }

    /// An encoder of the BERT family.
    pub fn bert(config: &EncoderConfig) -> Result<Self, Error> {
        Ok(Self {
            signature: config.signature(),
            bert: Some(config.clone()),
            ..Self::new::<Network>(config)?
        })
    }

    /// Records the features `wanted` in a graph.
    pub fn record<'g>(
        &self,
        ops: &mut GraphOps<'g>,
        wanted: &[Feature],
    ) -> Features<Activations<'g>> {
        self.network.record(ops, wanted)
    }

    pub(crate) fn compute<'a>(
        &self,
        ops: &mut Pass<'a>,
        wanted: &[Feature],
    ) -> Features<diptych_native::Tensor<'a>> {
        self.network.compute(ops, wanted)
    }
}

/// How to read one kind of backbone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loader {
    kind: &'static str,
    load: fn(&Part) -> Result<AnyBackbone, Error>,
}

impl Loader {
    pub fn of<B: Backbone>() -> Self {
        Self { kind: B::KIND, load: |part| AnyBackbone::new::<B>(&part.config()?) }
    }

    /// The backbone in `part`, which is of the BERT family or of a kind that is `known`.
    pub fn load(known: &[Self], part: &Part) -> Result<AnyBackbone, Error> {
        match known.iter().find(|loader| loader.kind == part.kind()) {
            _ if part.kind() == layout::ENCODER => AnyBackbone::bert(&part.encoder_config()?),
            Some(loader) => (loader.load)(part),
            None => Err(Error::unknown_kind(part)),
        }
    }
}

/// [`Backbone::forward`] without its type parameter.
trait OnEveryEngine: Send + Sync {
    fn record<'g>(&self, ops: &mut GraphOps<'g>, wanted: &[Feature]) -> Features<Activations<'g>>;

    fn compute<'a>(
        &self,
        ops: &mut Pass<'a>,
        wanted: &[Feature],
    ) -> Features<diptych_native::Tensor<'a>>;
}

impl<B: Backbone> OnEveryEngine for B {
    fn record<'g>(&self, ops: &mut GraphOps<'g>, wanted: &[Feature]) -> Features<Activations<'g>> {
        self.forward(ops, wanted)
    }

    fn compute<'a>(
        &self,
        ops: &mut Pass<'a>,
        wanted: &[Feature],
    ) -> Features<diptych_native::Tensor<'a>> {
        self.forward(ops, wanted)
    }
}
