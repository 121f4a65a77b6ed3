//! What stands under a head: the BERT family, or a network of the user's own.

use diptych_artifact::{Activation, Dropouts, PredictionHead, TensorSpec};
use diptych_graph::Tensor;
use diptych_ops::{Dense, Ops, Schema, Shape, Table, Variable};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Feature, Features, Output};

/// A network from token ids to features, which runs and trains on every engine.
///
/// [`EncoderOptions::backbone`](crate::EncoderOptions::backbone) makes a kind known to whatever loads models.
pub trait Backbone: Send + Sync + Sized + 'static {
    /// The kind in the manifest of a model's `encoder` folder.
    const KIND: &'static str;

    /// The settings that are saved in that manifest.
    type Config: Serialize + DeserializeOwned;

    /// Declares the weights, or says what is wrong with `config`.
    fn declare(config: &Self::Config, schema: &mut Schema) -> Result<Self, String>;

    /// The inputs that the backbone takes, and the features that it offers.
    fn spec(&self) -> BackboneSpec;

    /// Computes at least the features `wanted`, all of which its spec offers.
    fn forward<O: Ops>(&self, ops: &mut O, wanted: &[Feature]) -> Features<O::Tensor>;

    /// Computes the features `wanted`, and also the output of every layer before the last.
    ///
    /// A backbone that implements this and sets [`BackboneSpec::num_layers`] offers `encoder_outputs`.
    /// Its last layer is `sequence_output`, which is always among the features wanted here.
    fn forward_with_layers<O: Ops>(
        &self,
        ops: &mut O,
        wanted: &[Feature],
    ) -> (Features<O::Tensor>, Vec<O::Tensor>) {
        (self.forward(ops, wanted), Vec::new())
    }

    /// Terms that training adds to the loss once per update, such as an L2 penalty on a kernel.
    ///
    /// `weight` gives the value of a declared variable. A term that is not a scalar is summed.
    fn regularization_losses<'g>(
        &self,
        _weight: &dyn Fn(&Variable) -> Tensor<'g>,
    ) -> Vec<Tensor<'g>> {
        Vec::new()
    }
}

/// What a head may know of its backbone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BackboneSpec {
    /// The word embeddings, to which a head may tie a dense layer. Word ids are checked against it.
    pub word_table: Table,
    /// The width of every feature, but for the `default` of a model that has dense layers after its pooling.
    pub width: usize,
    /// The most tokens in a sequence. Positions count up to it.
    pub max_seq_length: usize,
    /// The features that it can compute.
    pub features: Vec<Feature>,
    /// The rows of its table of type ids, or 0 if it ignores them.
    pub type_count: usize,
    /// The dropout rate that suits a head.
    pub dropout: f32,
    /// The number of layers in `encoder_outputs`, or 0 if the backbone does not offer that output.
    pub num_layers: usize,
    /// What follows the first dense layer of a new classifier.
    #[doc(hidden)]
    pub classifier_activation: Activation,
    /// The activation and the norm's epsilon of a new masked-LM head.
    #[doc(hidden)]
    pub masked_lm: (Activation, f32),
    /// False only for one of Diptych's families that adds no learned absolute positions.
    #[doc(hidden)]
    pub has_position_table: bool,
    /// The layers that begin each of the heads that Diptych brings.
    #[doc(hidden)]
    pub prediction_head: Option<PredictionHead>,
    /// Where the heads that Diptych brings depart from [`Self::dropout`].
    #[doc(hidden)]
    pub dropouts: Dropouts,
    /// The dense layer behind `pooled_output`, in the BERT family.
    #[doc(hidden)]
    pub pooler: Option<Dense>,
    pub(crate) default_width: Option<usize>,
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
            num_layers: 0,
            classifier_activation: Activation::Tanh,
            masked_lm: (Activation::GeluErf, 1e-12),
            has_position_table: true,
            prediction_head: None,
            dropouts: Dropouts::default(),
            pooler: None,
            default_width: None,
            first_position: 0,
        }
    }

    pub(crate) fn offers(&self, output: Output) -> bool {
        self.features.contains(&output.feature())
            && (output != Output::EncoderOutputs || self.num_layers > 0)
    }

    /// The names of the features on offer, for a message.
    pub(crate) fn offered(&self) -> String {
        Vec::from_iter(self.features.iter().map(|feature| feature.name())).join(", ")
    }

    /// The width of the `default` output.
    #[doc(hidden)]
    pub fn embedding_width(&self) -> usize {
        self.shape_of(Feature::Default).width
    }

    pub(crate) fn shape_of(&self, feature: Feature) -> Shape {
        let own = self.default_width.filter(|_| feature == Feature::Default);
        Shape { per_token: feature.is_per_token(), width: own.unwrap_or(self.width) }
    }

    pub(crate) fn tensor_specs(&self, features: &[Feature]) -> Vec<TensorSpec> {
        let spec = |feature: &Feature| {
            TensorSpec::features(
                feature.name(),
                feature.is_per_token(),
                self.shape_of(*feature).width,
            )
        };
        features.iter().map(spec).collect()
    }
}
