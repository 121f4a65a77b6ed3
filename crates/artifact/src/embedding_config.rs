//! How a sentence-transformers model makes its embeddings, beyond pooling.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Activation, Pooling};

/// What an encoder keeps of a sentence-transformers model's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EmbeddingConfig {
    /// The texts that may go before each input, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub prompts: BTreeMap<String, String>,
    /// The prompt to use when the caller chooses none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_prompt_name: Option<String>,
    /// Whether pooling skips the prompt's tokens, and the special token before them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub excludes_prompt: bool,
    /// The poolings whose vectors follow that of `default_output`'s own pooling, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub more_poolings: Vec<Pooling>,
    /// The dense layers between pooling and normalization, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dense_layers: Vec<DenseConfig>,
    /// How many of an embedding's first numbers to keep when the caller does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncate_dim: Option<usize>,
    /// How the model's embeddings are meant to be compared, unless it is by their cosine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity_fn_name: Option<String>,
}

impl EmbeddingConfig {
    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The width of the poolings together, over tokens of this `width`.
    pub fn pooled_width(&self, width: usize) -> usize {
        width.saturating_mul(1 + self.more_poolings.len())
    }

    /// The width of an embedding before any truncation, over tokens of this `width`.
    pub fn width(&self, width: usize) -> usize {
        self.dense_layers.last().map_or(self.pooled_width(width), |layer| layer.width)
    }

    /// The prompt called `name`. As in sentence-transformers, `query` and `document` are empty unless they are set.
    pub fn prompt(&self, name: &str) -> Option<&str> {
        let implied = ["query", "document"].contains(&name).then_some("");
        self.prompts.get(name).map(String::as_str).or(implied)
    }

    /// The prompt that is saved for a query, unless that is empty.
    pub fn query_prompt(&self) -> Option<&str> {
        self.prompt("query").filter(|prompt| !prompt.is_empty())
    }

    /// The first prompt that is saved under one of sentence-transformers' names for a document, and is not empty.
    pub fn document_prompt(&self) -> Option<&str> {
        let mut saved =
            ["document", "passage", "corpus"].into_iter().filter_map(|name| self.prompt(name));
        saved.find(|prompt| !prompt.is_empty())
    }

    /// The prompt to use when the caller chooses none. It may be empty.
    pub fn default_prompt(&self) -> &str {
        self.default_prompt_name.as_ref().and_then(|name| self.prompt(name)).unwrap_or_default()
    }
}

/// A dense layer on a pooled vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DenseConfig {
    /// The width of its output.
    pub width: usize,
    /// Whether it adds a bias.
    pub bias: bool,
    /// What follows it.
    pub activation: Activation,
    /// Whether its input is then added, through a second layer without a bias if the widths differ.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub residual: bool,
}
