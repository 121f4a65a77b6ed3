//! The settings of the heads that Diptych brings, other than the span head.

use serde::{Deserialize, Serialize};

use crate::{Activation, Pooling, TrainingData};

/// A head that gives a class or a score for a text or a pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SequenceHeadConfig {
    /// Which of the encoder's outputs the head reads.
    pub input: SequenceInput,
    /// What the head's logits mean.
    pub output: SequenceOutput,
    /// What the logit of a [`SequenceOutput::Score`] goes through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activation: Option<ScoreActivation>,
    /// Whether the head was trained on pairs of texts, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairs: Option<bool>,
    /// The sequence length that the head was trained at, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_seq_length: Option<usize>,
    /// How its training files were read.
    #[serde(default, skip_serializing_if = "TrainingData::is_empty")]
    pub data: TrainingData,
}

/// What a sequence head's last layer, `classifier`, reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "snake_case", deny_unknown_fields)]
pub enum SequenceInput {
    /// The encoder's `pooled_output`.
    PooledOutput,
    /// The first token's vector, through the head's own dense layer `transform`.
    FirstToken {
        /// The activation after `transform`.
        activation: Activation,
    },
    /// A pooling of `sequence_output`, through the layers of the encoder's [`PredictionHead`](crate::PredictionHead).
    PredictionHead {
        /// How tokens are combined.
        pooling: Pooling,
    },
}

/// What a sequence head's logits mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum SequenceOutput {
    /// A logit for each label, under a softmax.
    Classes {
        /// The classes' names, in the order of the logits.
        labels: Vec<String>,
        /// Of two labels, the index of the positive one, if that is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        positive: Option<usize>,
    },
    /// A logit for each label, each under its own sigmoid, so that a text may have any number of them.
    MultiLabel {
        /// The labels' names, in the order of the logits.
        labels: Vec<String>,
        /// The probability above which each label is predicted. If there are none, it is 0.5.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        thresholds: Vec<f32>,
    },
    /// One number, which is the prediction.
    Score,
    /// One logit, under a sigmoid.
    Relevance {
        /// The names of the negative class and the positive class.
        labels: [String; 2],
        /// The margin of the ranking loss, if the head was trained on better and worse candidates.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        margin: Option<f64>,
    },
}

/// The function that turns a cross-encoder's one logit into its score.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScoreActivation {
    /// The logistic function.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
}

impl ScoreActivation {
    /// The score of this `logit`.
    pub fn apply(self, logit: f32) -> f32 {
        match self {
            Self::Sigmoid => (1.0 + (-f64::from(logit)).exp()).recip() as f32,
            Self::Tanh => logit.tanh(),
        }
    }
}

impl SequenceHeadConfig {
    /// A head of which nothing else is known.
    pub fn new(input: SequenceInput, output: SequenceOutput) -> Self {
        Self {
            input,
            output,
            activation: None,
            pairs: None,
            max_seq_length: None,
            data: TrainingData::default(),
        }
    }

    /// What the head's score goes through, if it gives a score.
    pub fn score_activation(&self) -> Option<ScoreActivation> {
        self.activation.filter(|_| self.output == SequenceOutput::Score)
    }

    /// The number of logits.
    pub fn logit_count(&self) -> usize {
        match &self.output {
            SequenceOutput::Classes { labels, .. } | SequenceOutput::MultiLabel { labels, .. } => {
                labels.len()
            }
            SequenceOutput::Score | SequenceOutput::Relevance { .. } => 1,
        }
    }
}

/// A head that gives a tag for each word: the dense layer `classifier`, and perhaps a CRF.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenHeadConfig {
    /// The tags' names.
    pub labels: Vec<String>,
    /// The settings of the CRF, if the head has one. Its scores are the table `transitions`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crf: Option<CrfConfig>,
    /// Whether the head was trained with a space around each Chinese character.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub splits_chinese: bool,
    /// The length of the windows that the head was trained on, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_seq_length: Option<usize>,
    /// How its training files were read.
    #[serde(default, skip_serializing_if = "TrainingData::is_empty")]
    pub data: TrainingData,
}

/// A linear-chain CRF. Its table has a row and a column more than there are tags: the last row
/// scores a text's first tag, and the last column its last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CrfConfig {
    /// The factor by which training multiplied the learning rate of the transition scores.
    pub rate_factor: f64,
}

/// A head that gives each token a logit for each word: the dense layer `transform`, the norm `norm`,
/// and then the encoder's word table with the bias `decoder.bias`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaskedLmConfig {
    /// The activation after `transform`.
    pub activation: Activation,
    /// The epsilon of the layer norm `norm`.
    pub norm_epsilon: f32,
    /// The share of tokens that the head was trained to predict, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_ratio: Option<f64>,
    /// The sequence length that the head was trained at, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_seq_length: Option<usize>,
    /// How its training files were read.
    #[serde(default, skip_serializing_if = "TrainingData::is_empty")]
    pub data: TrainingData,
}
