//! What a reader, the backbone and a head declare, and the check that they fit.

use diptych_artifact::{Axis, DataType, EncoderConfig, TensorSpec};
use diptych_encoder::network::Network;
use diptych_graph::{Activations, GraphOps, Tensor};
use diptych_ops::{Layer, Schema, Variable};

use super::Example;
use crate::Error;

/// The training half of a head.
pub trait Objective: Send + Sync {
    /// The backbone's outputs and the reader's labels that the loss reads.
    fn inputs(&self) -> Vec<TensorSpec>;

    /// A loss for each slot of the launch. Those of empty slots are ignored, but must be finite.
    fn losses<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Tensor<'g>;

    /// What is wrong with the example's labels, such as a position beyond its end.
    fn check(&self, _example: &Example) -> Result<(), String> {
        Ok(())
    }
}

/// The tensors that an [`Objective`] declared. Asking for any other panics.
#[derive(Debug)]
pub struct LossInputs<'g> {
    pub(super) features: Vec<(&'static str, Activations<'g>)>,
    pub(super) labels: Vec<(String, Tensor<'g>)>,
}

impl<'g> LossInputs<'g> {
    /// An output of the backbone: `sequence_output`, `pooled_output` or `default`.
    pub fn feature(&self, name: &str) -> Activations<'g> {
        self.features
            .iter()
            .find(|(known, _)| *known == name)
            .unwrap_or_else(|| panic!("{name} was not declared"))
            .1
    }

    /// A label: a vector with an element for each slot, or for each token.
    pub fn label(&self, name: &str) -> Tensor<'g> {
        self.labels
            .iter()
            .find(|(known, _)| known == name)
            .unwrap_or_else(|| panic!("{name} was not declared"))
            .1
    }
}

/// A reader's labels, the backbone and a head, known to fit together.
pub struct Task {
    pub(super) schema: Schema,
    /// How many of the schema's layers are the backbone's.
    pub(super) backbone_layers: usize,
    pub(super) network: Network,
    pub(super) labels: Vec<TensorSpec>,
    pub(super) objective: Box<dyn Objective>,
}

impl Task {
    /// Joins the three parts, or names the tensor on which they disagree.
    ///
    /// `reader_outputs` are the backbone's inputs and the labels; an [`Example`] holds the labels in
    /// this order. `declare_head` adds the head's weights to the backbone's schema.
    pub fn new<O: Objective + 'static>(
        reader_outputs: &[TensorSpec],
        backbone: &EncoderConfig,
        declare_head: impl FnOnce(&mut Schema) -> O,
    ) -> Result<Self, Error> {
        let signature = backbone.signature();
        check_link("backbone", &signature.inputs, reader_outputs)?;
        let is_label =
            |spec: &&TensorSpec| signature.inputs.iter().all(|input| input.name != spec.name);
        let labels = Vec::from_iter(reader_outputs.iter().filter(is_label).cloned());
        for label in &labels {
            let is_supported = label.dtype != DataType::String
                && matches!(label.shape[..], [Axis::Free(_)] | [Axis::Free(_), Axis::Free(_)]);
            Error::unless(
                is_supported,
                "a reader's label",
                label,
                "i32 or f32, of shape [batch] or [batch, seq_length]",
            )?;
        }

        let mut schema = Schema::default();
        let network = Network::declare(backbone, &mut schema);
        let backbone_layers = schema.layers().len();
        let objective = declare_head(&mut schema);
        let features =
            signature.outputs.iter().filter(|output| FEATURES.contains(&output.name.as_str()));
        check_link("head", &objective.inputs(), &Vec::from_iter(features.chain(&labels).cloned()))?;
        Ok(Self { schema, backbone_layers, network, labels, objective: Box::new(objective) })
    }

    /// The backbone's weights, then the head's.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The backbone.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// What an [`Example`]'s labels are, in their order.
    pub fn labels(&self) -> &[TensorSpec] {
        &self.labels
    }

    /// The head's own variables.
    pub fn head_variables(&self) -> Vec<Variable> {
        self.schema.layers()[self.backbone_layers..].iter().flat_map(Layer::variables).collect()
    }

    /// Runs the backbone and the head on the pass's tokens.
    pub(super) fn losses<'g>(
        &self,
        ops: &mut GraphOps<'g>,
        labels: &[Tensor<'g>],
        backbone_is_frozen: bool,
    ) -> Tensor<'g> {
        let sequence = if backbone_is_frozen {
            self.network.sequence_output(&mut ops.without_dropout(), drop)
        } else {
            self.network.sequence_output(ops, drop)
        };
        // What the head does not read is pruned from the program.
        let outputs = [
            Some(sequence),
            self.network.pooled_output(ops, &sequence),
            self.network.default_output(ops, &sequence),
        ];
        let inputs = LossInputs {
            features: FEATURES
                .into_iter()
                .zip(outputs)
                .filter_map(|(name, output)| Some((name, output?)))
                .collect(),
            labels: self
                .labels
                .iter()
                .map(|label| label.name.clone())
                .zip(labels.iter().copied())
                .collect(),
        };
        self.objective.losses(ops, &inputs)
    }
}

const FEATURES: [&str; 3] = ["sequence_output", "pooled_output", "default"];

fn check_link(
    consumer: &'static str,
    needed: &[TensorSpec],
    offered: &[TensorSpec],
) -> Result<(), Error> {
    let axis_fits =
        |(needed, offered): (&Axis, &Axis)| matches!(needed, Axis::Free(_)) || needed == offered;
    let is_offered = |needed: &TensorSpec| {
        offered.iter().any(|offer| {
            (&offer.name, offer.dtype, offer.shape.len())
                == (&needed.name, needed.dtype, needed.shape.len())
                && needed.shape.iter().zip(&offer.shape).all(axis_fits)
        })
    };
    match needed.iter().find(|needed| !is_offered(needed)) {
        None => Ok(()),
        Some(needed) => Err(Error::Mismatch {
            consumer,
            needed: needed.to_string(),
            offered: Vec::from_iter(offered.iter().map(TensorSpec::to_string)).join("; "),
        }),
    }
}
