use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::architecture::{check_positive, check_size};
use crate::{Activation, Architecture, DataType, EmbeddingConfig, Pooling, Signature, TensorSpec};

/// The shape of an encoder, as its manifest records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EncoderConfig {
    /// The family that the weights came from, such as `bert`. It decides a new head's layers and an export's names.
    pub family: String,
    /// Rows of the word table.
    pub vocab_size: usize,
    /// Width of the tables. If it differs from `hidden_size`, a projection follows them.
    pub embedding_size: usize,
    /// Width of each layer's output.
    pub hidden_size: usize,
    /// Width of the feed-forward block.
    pub intermediate_size: usize,
    /// Number of transformer layers that a token passes through, whether or not they share weights.
    pub num_layers: usize,
    /// Number of attention heads in a layer.
    pub num_heads: usize,
    /// The number of positions, which are the rows of the position table if there is one.
    pub position_table_size: usize,
    /// The position of a sequence's first token: 0 for BERT, 2 for RoBERTa.
    pub first_position: usize,
    /// Rows of the type table; 0 if there is none and type ids are ignored, as in DistilBERT.
    pub type_vocab_size: usize,
    /// Rows of ERNIE's task table, of which row 0 is added to every token; 0 if there is none.
    pub task_vocab_size: usize,
    /// The feed-forward block's activation.
    pub activation: Activation,
    /// Added to the variance in every layer norm.
    pub norm_epsilon: f32,
    /// Dropout on the embeddings and on each block's update, in training.
    pub hidden_dropout: f32,
    /// Dropout on attention probabilities, in training.
    pub attention_dropout: f32,
    /// Whether the checkpoint has the dense layer behind `pooled_output`.
    pub has_pooler: bool,
    /// What the `default` output is.
    pub default_output: DefaultOutput,
    /// Where the layers depart from BERT's.
    #[serde(default, skip_serializing_if = "Architecture::is_berts")]
    pub architecture: Architecture,
    /// Where dropout departs from BERT's.
    #[serde(default, skip_serializing_if = "Dropouts::are_berts")]
    pub dropouts: Dropouts,
    /// The prompts, layers and width of its embeddings.
    #[serde(default, skip_serializing_if = "EmbeddingConfig::is_empty")]
    pub embedding: EmbeddingConfig,
    /// The heads for which training has changed its weights, none of which reads `default`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trained_for: Vec<String>,
}

/// Where a network and its heads have other dropout than BERT's, which has `hidden_dropout` after attention's output
/// layer and before a classifier's last layer, and none before a span head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dropouts {
    /// Whether none follows attention's output layer, as in DistilBERT.
    pub skips_attention_output: bool,
    /// Whether a sequence classifier also has it before its first layer, as in RoBERTa.
    pub before_transform: bool,
    /// The rate in a sequence classifier.
    pub sequence_head: Option<f32>,
    /// The rate in a token classifier.
    pub token_head: Option<f32>,
    /// The rate before a span head.
    pub span_head: Option<f32>,
    /// The rate before a sequence classifier's first layer, if that differs from the rate after it, as in DeBERTa.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transform_input: Option<f32>,
    /// The rate after attention's output layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention_output: Option<f32>,
    /// The rate between the feed-forward block's two layers, where BERT has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed_forward_inner: Option<f32>,
    /// Whether none follows the feed-forward block, as in ALBERT.
    #[serde(skip_serializing_if = "Not::not")]
    pub skips_feed_forward_output: bool,
}

impl Dropouts {
    fn are_berts(&self) -> bool {
        *self == Self::default()
    }

    /// Each optional rate, with its name in messages.
    fn rates(&mut self) -> [(&'static str, &mut Option<f32>); 6] {
        [
            ("a sequence head's dropout", &mut self.sequence_head),
            ("a token head's dropout", &mut self.token_head),
            ("a span head's dropout", &mut self.span_head),
            ("the dropout before a sequence head", &mut self.transform_input),
            ("the dropout after attention", &mut self.attention_output),
            ("the feed-forward block's dropout", &mut self.feed_forward_inner),
        ]
    }
}

impl EncoderConfig {
    /// The most tokens that one sequence may have.
    pub fn max_seq_length(&self) -> usize {
        self.position_table_size.saturating_sub(self.first_position)
    }

    /// The width of the `default` output.
    pub fn default_width(&self) -> usize {
        self.embedding.width(self.hidden_size)
    }

    /// Gives every dropout layer, those of the heads too, this `rate`.
    pub fn set_dropout(&mut self, rate: f32) {
        (self.hidden_dropout, self.attention_dropout) = (rate, rate);
        let own_rates = self.dropouts.rates().into_iter().filter_map(|(_, own)| own.as_mut());
        own_rates.for_each(|own| *own = rate);
    }

    /// The index of the transformer block whose weights `layer` runs.
    pub fn block_of(&self, layer: usize) -> usize {
        let shared = self.architecture.shared_layers;
        shared.map_or(layer, |shared| shared.block_of(layer, self.num_layers))
    }

    /// The number of transformer blocks that have weights of their own.
    pub fn block_count(&self) -> usize {
        let shared = self.architecture.shared_layers;
        shared.map_or(self.num_layers, |shared| shared.groups * shared.group_size)
    }

    /// The number of blocks that the first `count` layers run, unless a later layer runs one of them too.
    pub fn blocks_only_in_first(&self, count: usize) -> Option<usize> {
        let blocks = (0..count).map(|layer| self.block_of(layer) + 1).max().unwrap_or(0);
        (count..self.num_layers).all(|layer| self.block_of(layer) >= blocks).then_some(blocks)
    }

    /// The encoder of the first `count` layers, unless no config shares their weights in the same way.
    pub fn first_layers(&self, count: usize) -> Option<Self> {
        let mut cut = Self { num_layers: count, ..self.clone() };
        let Architecture { local_attention, shared_layers, .. } = &mut cut.architecture;
        local_attention.iter_mut().for_each(|local| local.layers.retain(|&layer| layer < count));
        local_attention.take_if(|local| local.layers.is_empty());
        if let Some(shared) = shared_layers {
            let last = count.checked_sub(1).filter(|_| count.is_multiple_of(shared.group_size))?;
            shared.groups = self.block_of(last) / shared.group_size + 1;
        }
        (0..count).all(|layer| cut.block_of(layer) == self.block_of(layer)).then_some(cut)
    }

    /// The encoder of these `layers`, in their order, unless layers share weights.
    pub fn chosen_layers(&self, layers: &[usize]) -> Option<Self> {
        let mut cut = Self { num_layers: layers.len(), ..self.clone() };
        let Architecture { local_attention, shared_layers, .. } = &mut cut.architecture;
        if let Some(local) = local_attention {
            local.layers =
                (0..layers.len()).filter(|&at| local.layers.contains(&layers[at])).collect();
        }
        local_attention.take_if(|local| local.layers.is_empty());
        shared_layers.is_none().then_some(cut)
    }

    /// Refuses a number of layers that is out of range, which keeps a corrupt count from exhausting memory.
    pub fn check_depth(num_layers: usize) -> Result<(), String> {
        check_size("num_layers", num_layers, 1..=1024)
    }

    /// Says what is wrong, if no network can be built from these settings.
    pub fn validate(&self) -> Result<(), String> {
        // Ids are i32.
        const MAX_SIZE: usize = i32::MAX as usize;
        const MAX_POOLINGS: usize = 16;
        Self::check_depth(self.num_layers)?;
        let sizes = [
            ("vocab_size", self.vocab_size, 1..=MAX_SIZE),
            ("embedding_size", self.embedding_size, 1..=MAX_SIZE),
            ("hidden_size", self.hidden_size, 1..=MAX_SIZE),
            ("intermediate_size", self.intermediate_size, 1..=MAX_SIZE),
            ("num_heads", self.num_heads, 1..=MAX_SIZE),
            ("position_table_size", self.position_table_size, 1..=MAX_SIZE),
            ("first_position", self.first_position, 0..=self.position_table_size.saturating_sub(1)),
            ("type_vocab_size", self.type_vocab_size, 0..=MAX_SIZE),
            ("task_vocab_size", self.task_vocab_size, 0..=MAX_SIZE),
            ("the number of poolings", 1 + self.embedding.more_poolings.len(), 1..=MAX_POOLINGS),
            ("truncate_dim", self.embedding.truncate_dim.unwrap_or(1), 1..=self.default_width()),
        ];
        let dense_layers = &self.embedding.dense_layers;
        let widths = dense_layers.iter().map(|layer| ("out_features", layer.width, 1..=MAX_SIZE));
        for (name, size, allowed) in widths.chain(sizes) {
            check_size(name, size, allowed)?;
        }
        if !self.hidden_size.is_multiple_of(self.num_heads) {
            let (heads, width) = (self.num_heads, self.hidden_size);
            return Err(format!("{heads} attention heads do not divide the width of {width}"));
        }
        check_positive("norm_epsilon", self.norm_epsilon)?;
        self.architecture.validate(self.num_layers, self.hidden_size / self.num_heads)?;
        let rates = [
            ("hidden_dropout", self.hidden_dropout),
            ("attention_dropout", self.attention_dropout),
        ];
        let own_rates = { self.dropouts }.rates().map(|(name, own)| (name, own.unwrap_or(0.0)));
        for (name, rate) in rates.into_iter().chain(own_rates) {
            if !(0.0..1.0).contains(&rate) {
                return Err(format!("{name} is {rate}, but must be at least 0 and below 1"));
            }
        }
        if self.default_output == DefaultOutput::PooledOutput && !self.has_pooler {
            return Err("default_output is pooled_output, but there is no pooler".into());
        }
        if self.default_output == DefaultOutput::PooledOutput
            && !(dense_layers.is_empty() && self.embedding.more_poolings.is_empty())
        {
            return Err(
                "default_output is pooled_output, but there are dense_layers or more_poolings"
                    .into(),
            );
        }
        if let Some(name) = &self.embedding.default_prompt_name
            && self.embedding.prompt(name).is_none()
        {
            return Err(format!("default_prompt_name is {name:?}, which is not among the prompts"));
        }
        Ok(())
    }

    /// What an encoder with these settings takes and gives.
    pub fn signature(&self) -> Signature {
        let width = self.hidden_size;
        let per_row = |name, width| TensorSpec::features(name, false, width);
        let layers = [self.num_layers.into(), "batch".into(), "seq_length".into(), width.into()];
        let mut outputs = vec![TensorSpec::sequence_output(width)];
        outputs.extend(self.has_pooler.then(|| per_row("pooled_output", width)));
        outputs.push(per_row("default", self.default_width()));
        outputs.push(TensorSpec::new("encoder_outputs", DataType::F32, layers));
        Signature { inputs: TensorSpec::encoder_inputs(), outputs }
    }
}

/// The encoder's `default` output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "snake_case", deny_unknown_fields)]
pub enum DefaultOutput {
    /// The same as `pooled_output`.
    PooledOutput,
    /// A pooling of `sequence_output`.
    SequenceOutput {
        /// How tokens are combined.
        pooling: Pooling,
        /// Whether the result is scaled to unit length.
        normalize: bool,
    },
}
