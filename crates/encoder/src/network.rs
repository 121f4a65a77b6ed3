//! The network of the BERT family as a [`Backbone`].

use diptych_artifact::{DefaultOutput, EncoderConfig, Pooling, layout};
pub use diptych_families::Network;
use diptych_ops::{Ops, Schema};

use crate::{Backbone, BackboneSpec, Feature, Features};

impl Backbone for Network {
    const KIND: &'static str = layout::ENCODER;
    type Config = EncoderConfig;

    fn declare(config: &EncoderConfig, schema: &mut Schema) -> Result<Self, String> {
        config.validate().map(|()| Self::new(config, schema))
    }

    fn spec(&self) -> BackboneSpec {
        let (config, family) = (self.config(), diptych_families::of(self.config()));
        let mut features = Feature::ALL.to_vec();
        features.retain(|&feature| feature != Feature::PooledOutput || config.has_pooler);
        BackboneSpec {
            type_count: config.type_vocab_size,
            dropout: config.hidden_dropout,
            num_layers: config.num_layers,
            // The family's own layers, so that transformers can load a head that Diptych trains.
            classifier_activation: family.classifier_activation(config),
            masked_lm: (family.masked_lm_activation(config), config.norm_epsilon),
            has_position_table: !config.architecture.no_position_table,
            prediction_head: config.architecture.prediction_head,
            dropouts: config.dropouts,
            pooler: self.pooler().cloned(),
            default_width: Some(config.default_width()),
            first_position: config.first_position,
            ..BackboneSpec::new(
                self.word_table(),
                config.hidden_size,
                config.max_seq_length(),
                &features,
            )
        }
    }

    fn forward<O: Ops>(&self, ops: &mut O, wanted: &[Feature]) -> Features<O::Tensor> {
        features(self, ops, wanted, drop)
    }

    fn forward_with_layers<O: Ops>(
        &self,
        ops: &mut O,
        wanted: &[Feature],
    ) -> (Features<O::Tensor>, Vec<O::Tensor>) {
        let mut layers = Vec::new();
        (features(self, ops, wanted, |layer| layers.push(layer)), layers)
    }
}

/// Computes the features `wanted`. `earlier_layer` receives the output of each layer before the last.
fn features<O: Ops>(
    network: &Network,
    ops: &mut O,
    wanted: &[Feature],
    mut earlier_layer: impl FnMut(O::Tensor),
) -> Features<O::Tensor> {
    let wants = |feature| wanted.contains(&feature);
    // Pooling by the first token uses that tensor up, which the pooler does not.
    let default_is_pooled = network.config().default_output == DefaultOutput::PooledOutput;
    let default_needs_only_first =
        default_is_pooled || (network.default_reads_first_token() && !wants(Feature::FirstToken));
    let first_only =
        !wants(Feature::SequenceOutput) && (default_needs_only_first || !wants(Feature::Default));

    let mut features = Vec::new();
    let layer_input = |index, input| match index {
        0 if wants(Feature::EmbeddingOutput) => features.push((Feature::EmbeddingOutput, input)),
        0 => {}
        _ => earlier_layer(input),
    };
    let last = network.layers(ops, layer_input, first_only);
    let (first, sequence) =
        if first_only { (last, None) } else { (ops.pool(&last, Pooling::First), Some(last)) };
    let mut add = |feature, tensor: Option<_>| features.extend(tensor.map(|it| (feature, it)));
    if wants(Feature::PooledOutput) {
        add(Feature::PooledOutput, network.pooler_output(ops, &first));
    }
    let first = match &sequence {
        _ if !wants(Feature::Default) => Some(first),
        Some(sequence) => {
            add(Feature::Default, network.default_output(ops, sequence, 0));
            Some(first)
        }
        None if wants(Feature::FirstToken) => {
            add(Feature::Default, network.pooler_output(ops, &first));
            Some(first)
        }
        None => {
            add(Feature::Default, network.default_of_first(ops, first));
            None
        }
    };
    add(Feature::FirstToken, first);
    features.extend(sequence.map(|sequence| (Feature::SequenceOutput, sequence)));
    features.into_iter().collect()
}
