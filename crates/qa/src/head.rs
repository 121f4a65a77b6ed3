//! The span head's layer, for every engine.

use diptych_artifact::Signature;
use diptych_artifact::layout::SPAN;
use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_families::heads::{self, Transform};
use diptych_ops::{Activation, Dense, Ops, Schema};

use crate::settings::SpanConfig;

/// One dense layer that gives each token a start logit and an end logit: `[T, H]` to `[T, 2]`.
///
/// Over ModernBERT, that family's prediction head comes first.
#[derive(Clone, Debug)]
pub struct SpanHead {
    transform: Option<Transform>,
    span: Dense,
    dropout: Option<f32>,
    /// What the head remembers of its training.
    pub config: SpanConfig,
    /// How it learns from a teacher, if it has one.
    #[cfg(feature = "training")]
    pub(crate) soft_targets: Option<diptych_trainer::step::SoftTargets>,
}

impl Head for SpanHead {
    const KIND: &'static str = SPAN;
    type Config = SpanConfig;

    fn declare(
        config: &SpanConfig,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String> {
        let (transform, span) = heads::span(backbone.prediction_head, backbone.width, schema);
        Ok(Self {
            transform,
            span,
            dropout: backbone.dropouts.span_head,
            config: config.clone(),
            #[cfg(feature = "training")]
            soft_targets: None,
        })
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        let x = features.get(Feature::SequenceOutput);
        let transformed = self.transform.as_ref().map(|transform| transform.forward(ops, x));
        let x = transformed.as_ref().unwrap_or(x);
        let dropped = self.dropout.map(|rate| ops.dropout(x, rate));
        vec![ops.dense(dropped.as_ref().unwrap_or(x), &self.span, Activation::Identity)]
    }

    fn signature(&self) -> Option<Signature> {
        Some(Signature::span_head(self.span.inputs))
    }
}
