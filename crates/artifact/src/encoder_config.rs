use serde::{Deserialize, Serialize};

/// The shape of an encoder. A model family is a value of this type, not another network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EncoderConfig {
    /// The family that the weights came from, such as `bert`. It changes no computation.
    pub family: String,
    /// Rows of the word table.
    pub vocab_size: usize,
    /// Width of the tables. If it differs from `hidden_size`, a projection follows them.
    pub embedding_size: usize,
    /// Width of each layer's output.
    pub hidden_size: usize,
    /// Width of the feed-forward block.
    pub intermediate_size: usize,
    /// Number of transformer layers.
    pub num_layers: usize,
    /// Number of attention heads in a layer.
    pub num_heads: usize,
    /// Rows of the position table.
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
}

impl EncoderConfig {
    /// The most tokens that one sequence may have.
    pub fn max_seq_length(&self) -> usize {
        self.position_table_size.saturating_sub(self.first_position)
    }
}

/// An elementwise function after a dense layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// No function.
    Identity,
    /// `x/2 (1 + erf(x/√2))`, which Hugging Face calls `gelu`.
    GeluErf,
    /// The tanh approximation, which TensorFlow calls `gelu`.
    GeluTanh,
    /// `max(x, 0)`.
    Relu,
    /// The hyperbolic tangent.
    Tanh,
}

/// How a sequence's token vectors become one vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    /// The first token's vector.
    First,
    /// The mean over tokens.
    Mean,
    /// The sum over tokens, divided by the square root of their number.
    MeanSqrtLength,
    /// The elementwise maximum over tokens.
    Max,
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
