//! What stands in a head's place while an embedder trains. It has no weights, and is not saved.

use diptych_artifact::EncoderConfig;
use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_families::Network;
use diptych_graph::{GraphOps, Tensor};
use diptych_ops::{Ops, Schema};
use diptych_trainer::step::{Comparison, LabelSpec, Loss, LossInputs, Objective};
use serde::{Deserialize, Serialize};

use super::loss::LossSettings;

/// The settings of an [`EmbeddingHead`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EmbeddingSettings {
    pub(super) loss: LossSettings,
    pub(super) width: usize,
    /// Present if pooling leaves out the prompts.
    pub(super) skipping: Option<Skipping>,
}

/// The tokens that pooling leaves out at the start of a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Skipping {
    pub encoder: EncoderConfig,
    /// Those of a query, of a document, of an example's first text, and of its others.
    pub tokens: [usize; 4],
}

/// Gives the encoder's `default` output. If pooling leaves out prompts, it gives one for each of [`Skipping::tokens`].
#[derive(Debug)]
pub struct EmbeddingHead {
    settings: EmbeddingSettings,
    /// The encoder's own layers once more, for pooling.
    network: Option<Network>,
}

impl Head for EmbeddingHead {
    const KIND: &'static str = "embed";
    type Config = EmbeddingSettings;

    fn declare(
        settings: &EmbeddingSettings,
        _: &BackboneSpec,
        _: &mut Schema,
    ) -> Result<Self, String> {
        let network =
            settings.skipping.as_ref().map(|it| Network::new(&it.encoder, &mut Schema::default()));
        Ok(Self { settings: settings.clone(), network })
    }

    fn features(&self) -> Vec<Feature> {
        vec![if self.network.is_some() { Feature::SequenceOutput } else { Feature::Default }]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        let Some((network, skipping)) = self.network.as_ref().zip(self.settings.skipping.as_ref())
        else {
            // At a rate of 0 this is a copy.
            return vec![ops.dropout(features.get(Feature::Default), 0.0)];
        };
        let tokens = features.get(Feature::SequenceOutput);
        skipping
            .tokens
            .iter()
            .filter_map(|&skipped| network.default_output(ops, tokens, skipped))
            .collect()
    }
}

impl Objective for EmbeddingHead {
    fn labels(&self) -> Vec<LabelSpec> {
        self.settings.loss.label(self.settings.width).into_iter().collect()
    }

    fn sequence_count(&self) -> usize {
        self.settings.loss.sequences
    }

    fn comparison(&self) -> Option<&dyn Comparison> {
        self.settings.loss.loss.compares_examples().then_some(self)
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        self.settings.loss.of(self.vectors(ops, inputs), inputs)
    }
}

impl Comparison for EmbeddingHead {
    fn width(&self) -> usize {
        self.settings.width
    }

    fn vectors<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Tensor<'g> {
        match self.forward(ops, inputs.features())[..] {
            [_, _, first, others] => {
                inputs.example_mask().insert_axis(1).select(first.values(), others.values())
            }
            ref only => only[0].values(),
        }
    }

    fn loss<'g>(&self, vectors: Tensor<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        self.settings.loss.of(vectors, inputs)
    }
}
