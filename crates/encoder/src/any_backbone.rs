//! A backbone whose type is known only at run time.

use std::sync::Arc;

use diptych_artifact::{EncoderConfig, Part, Signature, TensorSpec, layout};
use diptych_families::Family;
use diptych_graph::{Activations, GraphOps, Tensor};
use diptych_native::Pass;
use diptych_ops::{Ops, Schema, ShapeCheck, Variable};
use serde_json::Value;

use crate::head::check_names;
use crate::network::Network;
use crate::{Backbone, BackboneSpec, Error, Feature, Features};

/// A declared and checked backbone of any kind.
#[derive(Clone)]
pub struct AnyBackbone {
    pub(crate) network: Arc<dyn OnEveryEngine>,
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
        if spec.num_layers > 0 {
            let last = Feature::SequenceOutput;
            let (mut features, mut layers) = network.forward_with_layers(&mut shapes, &[last]);
            layers.extend(features.take(last));
            if layers != vec![spec.shape_of(last); spec.num_layers] {
                return Err(refuse(format!(
                    "it does not compute {} layers of encoder_outputs",
                    spec.num_layers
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

    /// Its family, unless it is the user's own or its manifest names an unknown one.
    pub(crate) fn family(&self) -> Option<&'static Family> {
        diptych_families::find(&self.bert.as_ref()?.family)
    }

    /// Records the features `wanted` in a graph.
    pub fn record<'g>(
        &self,
        ops: &mut GraphOps<'g>,
        wanted: &[Feature],
    ) -> Features<Activations<'g>> {
        self.network.record(ops, wanted, false).0
    }

    /// Records the backbone's regularization losses in a graph.
    pub fn regularization_losses<'g>(
        &self,
        weight: &dyn Fn(&Variable) -> Tensor<'g>,
    ) -> Vec<Tensor<'g>> {
        self.network.regularization_losses(weight)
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

/// A backbone's features, and its earlier layers' outputs if those were asked for.
pub(crate) type Computed<T> = (Features<T>, Vec<T>);

/// The methods of [`Backbone`] without their type parameter, so that they can be called through `dyn`.
pub(crate) trait OnEveryEngine: Send + Sync {
    fn record<'g>(
        &self,
        ops: &mut GraphOps<'g>,
        wanted: &[Feature],
        layers: bool,
    ) -> Computed<Activations<'g>>;

    fn compute<'a>(
        &self,
        ops: &mut Pass<'a>,
        wanted: &[Feature],
        layers: bool,
    ) -> Computed<diptych_native::Tensor<'a>>;

    fn regularization_losses<'g>(
        &self,
        weight: &dyn Fn(&Variable) -> Tensor<'g>,
    ) -> Vec<Tensor<'g>>;
}

impl<B: Backbone> OnEveryEngine for B {
    fn record<'g>(
        &self,
        ops: &mut GraphOps<'g>,
        wanted: &[Feature],
        layers: bool,
    ) -> Computed<Activations<'g>> {
        forward(self, ops, wanted, layers)
    }

    fn compute<'a>(
        &self,
        ops: &mut Pass<'a>,
        wanted: &[Feature],
        layers: bool,
    ) -> Computed<diptych_native::Tensor<'a>> {
        forward(self, ops, wanted, layers)
    }

    fn regularization_losses<'g>(
        &self,
        weight: &dyn Fn(&Variable) -> Tensor<'g>,
    ) -> Vec<Tensor<'g>> {
        Backbone::regularization_losses(self, weight)
    }
}

fn forward<O: Ops>(
    backbone: &impl Backbone,
    ops: &mut O,
    wanted: &[Feature],
    layers: bool,
) -> Computed<O::Tensor> {
    if layers {
        backbone.forward_with_layers(ops, wanted)
    } else {
        (backbone.forward(ops, wanted), Vec::new())
    }
}
