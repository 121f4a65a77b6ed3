//! What Diptych must know of a family of models in transformers.

use diptych_artifact::layout::{SEQUENCE, SPAN, TOKEN};
use diptych_artifact::{Activation, DefaultOutput, EncoderConfig, Pooling, SequenceInput};
use diptych_ops::Layer;
use serde_json::Value;

use crate::config_keys::{self, ConfigError, ConfigKeys};
use crate::left_out;
use crate::names::{LayerNames, Mapping, POOLER, WORD_TABLE, shares};
use crate::tokenizer::Tokenizer;

/// A family of models, as transformers defines it.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// Its name in messages.
    pub name: &'static str,
    /// `model_type` in `config.json`, and `family` in Diptych's manifest.
    pub model_type: &'static str,
    /// What older files have as its `model_type`.
    pub(crate) older_types: &'static [&'static str],
    /// How the names of its classes begin.
    pub class: &'static str,
    /// Ties each key of `config.json` to a field of the encoder's config, in the order in which they are written.
    pub(crate) config_keys: fn(&mut ConfigKeys<'_>, &mut EncoderConfig) -> config_keys::Result,
    /// The keys of `config.json` for the ids that start a sequence and end a segment, in pairs.
    pub boundary_id_keys: &'static [[&'static str; 2]],
    /// What a task's model puts before the names of the encoder's tensors.
    pub prefix: &'static str,
    /// The names of the encoder's layers.
    pub layers: LayerNames,
    /// Gives the family the names that one checkpoint has, where checkpoints differ. An export has the usual names.
    pub as_saved: fn(Family, &Saved<'_>) -> Family,
    /// Whether its model without a head has a pooler.
    pub has_pooler: bool,
    /// Whether transformers has its class for question answering.
    pub has_span_class: bool,
    /// The dense layer of its span head.
    pub span_head: &'static str,
    /// The dense layer of its token classifier.
    pub token_head: &'static str,
    /// Its sequence classifier.
    pub sequence_head: SequenceHead,
    /// Its masked-LM head.
    pub masked_lm_head: MaskedLmHead,
    /// The tokenizer that its class `{class}Tokenizer` builds.
    pub tokenizer: Tokenizer,
    /// A family whose encoders are exported as this one's when their own cannot describe them.
    pub substitutes_for: Option<Substitution>,
    /// The precisions that `auto` may give it. Each family states its own, since measurements are not inherited.
    pub accurate_in: AccurateIn,
}

/// The reduced precisions in which a family's published models were measured to stay accurate on the native engine:
/// they lose at most 0.5 F1 and 0.7 exact match on SQuAD, or keep a mean cosine of 0.995 with their f32 embeddings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccurateIn {
    /// Whether they do in bf16.
    pub bf16: bool,
    /// Whether they do in int8.
    pub int8: bool,
}

impl AccurateIn {
    /// The family has not been measured, or it loses too much in both.
    pub const F32_ONLY: Self = Self { bf16: false, int8: false };
    /// The family stays accurate in bf16, and is not known to in int8.
    pub const BF16: Self = Self { bf16: true, int8: false };
    /// The family stays accurate in both.
    pub const BF16_AND_INT8: Self = Self { bf16: true, int8: true };
}

/// What tells a checkpoint's names.
pub struct Saved<'a> {
    /// Its `config.json`.
    pub config: &'a Value,
    /// Whether any of its tensors is in a module of this name, at any depth.
    pub has_module: &'a dyn Fn(&str) -> bool,
}

/// The layers of a family's sequence classifier.
#[derive(Clone, Copy, Debug)]
pub struct SequenceHead {
    /// Its first dense layer, unless that is the encoder's pooler.
    pub transform: Option<&'static str>,
    /// What follows its first dense layer.
    pub activation: Activation,
    /// Its last dense layer.
    pub classifier: &'static str,
}

/// The layers of a family's masked-LM head.
#[derive(Clone, Copy, Debug)]
pub struct MaskedLmHead {
    /// Its first dense layer.
    pub transform: &'static str,
    /// What follows that layer, unless it is the encoder's own activation.
    pub activation: Option<Activation>,
    /// Its layer norm.
    pub norm: &'static str,
    /// The dense layer that gives the logits, which is usually tied to the word table.
    pub decoder: &'static str,
    /// The module that holds the decoder's bias when the decoder is tied.
    pub bias_owner: &'static str,
}

impl MaskedLmHead {
    /// The module that holds the weights of the `layer` of Diptych's head.
    pub(crate) fn name_of(&self, layer: &str) -> Option<&'static str> {
        let names =
            [("transform", self.transform), ("norm", self.norm), ("decoder", self.bias_owner)];
        shares(&names, layer).next()
    }
}

/// An export of one family's encoder under the name of another.
#[derive(Clone, Copy, Debug)]
pub struct Substitution {
    /// The encoder's own family.
    pub model_type: &'static str,
    /// What the user is told.
    pub warning: &'static str,
}

impl Family {
    /// The encoder that a `config.json` describes. It is taken to have no pooler, since only the weights can tell.
    pub fn read_config(&self, json: &Value) -> Result<EncoderConfig, ConfigError> {
        left_out::check(json)?;
        let mut config = self.blank_config();
        (self.config_keys)(&mut ConfigKeys::Read(json), &mut config)?;
        config.validate().map_err(ConfigError::Invalid)?;
        Ok(config)
    }

    /// The keys of `config.json` that describe `config`, unless transformers would build another network from them.
    pub fn write_config(&self, config: &EncoderConfig) -> Option<Value> {
        let mut json = Value::Null;
        (self.config_keys)(&mut ConfigKeys::Write(&mut json), &mut config.clone()).ok()?;
        // Other files hold these, or the family decides them.
        let EncoderConfig {
            family,
            has_pooler,
            default_output,
            dropouts,
            embedding,
            trained_for,
            ..
        } = config.clone();
        let read_back = EncoderConfig {
            family,
            has_pooler,
            default_output,
            dropouts,
            embedding,
            trained_for,
            ..self.read_config(&json).ok()?
        };
        (read_back == *config).then_some(json)
    }

    /// A config of this family that is still to be filled in. What a family has no key for keeps the value here.
    pub fn blank_config(&self) -> EncoderConfig {
        EncoderConfig {
            family: self.model_type.to_owned(),
            vocab_size: 0,
            embedding_size: 0,
            hidden_size: 0,
            intermediate_size: 0,
            num_layers: 0,
            num_heads: 0,
            position_table_size: 0,
            first_position: 0,
            type_vocab_size: 0,
            task_vocab_size: 0,
            activation: Activation::GeluErf,
            norm_epsilon: 1e-12,
            hidden_dropout: 0.0,
            attention_dropout: 0.0,
            has_pooler: false,
            // sentence-transformers pools a plain checkpoint this way.
            default_output: DefaultOutput::SequenceOutput {
                pooling: Pooling::Mean,
                normalize: false,
            },
            architecture: Default::default(),
            dropouts: Default::default(),
            embedding: Default::default(),
            trained_for: Vec::new(),
        }
    }

    /// What follows the first dense layer of the masked-LM head over `encoder`.
    pub fn masked_lm_activation(&self, encoder: &EncoderConfig) -> Activation {
        let configured = encoder.architecture.prediction_head.map(|head| head.activation);
        configured.or(self.masked_lm_head.activation).unwrap_or(encoder.activation)
    }

    /// What the last layer of the family's own sequence classifier reads, over `encoder`.
    pub fn sequence_input(&self, encoder: &EncoderConfig) -> SequenceInput {
        match (encoder.architecture.prediction_head, self.sequence_head.transform) {
            (Some(head), _) => SequenceInput::PredictionHead { pooling: head.pooling },
            (None, None) => SequenceInput::PooledOutput,
            (None, Some(_)) => {
                SequenceInput::FirstToken { activation: self.classifier_activation(encoder) }
            }
        }
    }

    /// What follows the first dense layer of the sequence classifier over `encoder`.
    pub fn classifier_activation(&self, encoder: &EncoderConfig) -> Activation {
        encoder.architecture.classifier_activation.unwrap_or(self.sequence_head.activation)
    }

    /// The tensor of the word embeddings, without the prefix.
    pub fn word_table(&self) -> String {
        self.layers.of(WORD_TABLE).concat() + ".weight"
    }

    /// The pooler's dense layer, in a checkpoint whose encoder has this `prefix`.
    pub fn pooler(&self, prefix: &str) -> String {
        prefix.to_owned() + &self.layers.of(POOLER).concat()
    }

    /// The family with the names of transformers' modules, which PEFT goes by. For some families, transformers renames
    /// and splits a checkpoint's tensors when it loads them.
    pub fn as_loaded(&self) -> Self {
        (self.as_saved)(
            *self,
            &Saved { config: &Value::Null, has_module: &|module| module == "self_attn" },
        )
    }

    /// The tensors of the `layers` of `encoder`, in a checkpoint that puts `prefix` before them.
    pub fn encoder_weights(
        &self,
        encoder: &EncoderConfig,
        layers: &[Layer],
        prefix: &str,
    ) -> Vec<Mapping> {
        let group_size = encoder.architecture.shared_layers.map_or(1, |shared| shared.group_size);
        let mut mappings = Mapping::all(layers, |layer| self.layers.of_grouped(layer, group_size));
        for tensor in mappings.iter_mut().flat_map(|mapping| &mut mapping.tensors) {
            tensor.insert_str(0, prefix);
        }
        mappings
    }

    /// The tensors of the `layers` of a head of this `kind`.
    ///
    /// A pooler computes what a sequence classifier's first layer does, and each family keeps that layer in one of
    /// the two places. So a sequence head's `layers` may include the pooler, and either goes to the family's place.
    pub fn head_weights(&self, kind: &str, layers: &[Layer]) -> Vec<Mapping> {
        let (sequence, pooler) = (self.sequence_head, self.pooler(self.prefix));
        Mapping::all(layers, |layer| {
            let name = match (kind, layer) {
                (SPAN, "span") => self.span_head,
                (TOKEN, "classifier") => self.token_head,
                (SEQUENCE, "transform" | POOLER) => sequence.transform.unwrap_or(&pooler),
                (SEQUENCE, "classifier") => sequence.classifier,
                // A prediction head has the same names in every head.
                _ => self.masked_lm_head.name_of(layer).unwrap_or(layer),
            };
            vec![name.to_owned()]
        })
    }
}
