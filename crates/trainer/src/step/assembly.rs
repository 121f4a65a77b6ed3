//! A backbone and its heads, known to fit together.

use std::ops::Range;

use diptych_artifact::Signature;
use diptych_encoder::{AnyBackbone, Feature, declare_head};
use diptych_graph::{GraphOps, Rows, Tensor};
use diptych_ops::{Layer, Schema, Variable};

use super::objective::AnyObjective;
use super::{LabelSpec, Loss, LossInputs, Objective};
use crate::Error;

/// What is trained. An update is for one of the heads, which are known by their index.
pub struct Assembly {
    pub(crate) backbone: AnyBackbone,
    pub(super) schema: Schema,
    pub(crate) heads: Vec<TrainedHead>,
}

pub(crate) struct TrainedHead {
    /// What goes before its variables' names in training, but not in a saved model.
    pub scope: String,
    pub signature: Signature,
    pub labels: Vec<LabelSpec>,
    pub max_seq_length: usize,
    /// The sequences in an example.
    pub(super) sequences: usize,
    pub(super) objective: Box<dyn AnyObjective>,
    features: Vec<Feature>,
    layers: Range<usize>,
}

impl Assembly {
    /// A backbone with no head yet.
    pub fn new(backbone: AnyBackbone) -> Self {
        Self { schema: backbone.schema.clone(), backbone, heads: Vec::new() }
    }

    /// Adds a head for sequences of up to `max_seq_length` tokens, or names what it lacks.
    pub fn with_head<H: Objective>(
        mut self,
        scope: &str,
        config: &H::Config,
        max_seq_length: usize,
    ) -> Result<Self, Error> {
        let longest = self.backbone.spec.max_seq_length;
        let allowed = format!("1 to {longest}, the encoder's limit");
        Error::unless(
            (1..=longest).contains(&max_seq_length),
            "max_seq_length",
            max_seq_length,
            allowed,
        )?;
        // It must also fit by itself, under the names that it is saved with.
        declare_head::<H>(config, &self.backbone.spec, &mut self.backbone.schema.clone())?;
        let first = self.schema.layers().len();
        self.schema.enter(scope);
        let (head, signature) = declare_head::<H>(config, &self.backbone.spec, &mut self.schema)?;
        self.heads.push(TrainedHead {
            scope: scope.to_owned(),
            signature,
            labels: head.labels(),
            max_seq_length,
            sequences: 1 + usize::from(head.takes_pairs()),
            features: head.features(),
            layers: first..self.schema.layers().len(),
            objective: Box::new(head),
        });
        Ok(self)
    }

    /// The backbone's weights, then each head's.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// A head's own variables, each with its name in a saved model.
    pub(crate) fn head_variables(
        &self,
        head: usize,
    ) -> impl Iterator<Item = (Variable, String)> + '_ {
        let TrainedHead { scope, layers, .. } = &self.heads[head];
        self.schema.layers()[layers.clone()].iter().flat_map(Layer::variables).map(|variable| {
            let saved_name = variable.name[scope.len()..].to_owned();
            (variable, saved_name)
        })
    }

    /// Runs the backbone and a head on the pass's tokens.
    pub(super) fn loss<'g>(
        &self,
        head: &TrainedHead,
        ops: &mut GraphOps<'g>,
        labels: &[Tensor<'g>],
        backbone_is_frozen: bool,
    ) -> Loss<'g> {
        let features = if backbone_is_frozen {
            self.backbone.record(&mut ops.without_dropout(), &head.features)
        } else {
            self.backbone.record(ops, &head.features)
        };
        let labels =
            head.labels.iter().map(|label| label.name).zip(labels.iter().copied()).collect();
        head.objective.loss(ops, &LossInputs { features, labels })
    }
}

impl TrainedHead {
    /// The length of the rows that its examples are packed into.
    pub(super) fn row_length(&self) -> usize {
        Rows::length_for_groups(self.max_seq_length, self.sequences)
    }
}
