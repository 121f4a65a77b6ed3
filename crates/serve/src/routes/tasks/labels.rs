//! The request and the reply that text classification and zero-shot classification share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::routes::one_or_many::OneOrMany;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or an object with `text` and `text_pair`")]
pub(super) enum TextInput {
    Text(String),
    Object { text: String, text_pair: Option<String> },
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub(super) struct ClassifyParameters {
    /// The most labels for each input: all.
    #[schemars(range(min = 1))]
    pub top_k: Option<usize>,
    /// What turns logits into scores, in place of the model's own rule.
    pub function_to_apply: Option<FunctionToApply>,
    /// The labels for zero-shot classification: a list, or a string with commas between them.
    pub candidate_labels: Option<OneOrMany<String>>,
    /// Whether each candidate label is scored by itself: false.
    pub multi_label: Option<bool>,
    /// A sentence with `{}` in the place of a candidate label: "This example is {}."
    pub hypothesis_template: Option<String>,
    /// Whether an input that is too long is cut, and not refused.
    #[serde(alias = "truncation")]
    pub truncate: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum FunctionToApply {
    Sigmoid,
    Softmax,
    None,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct LabelScore {
    label: String,
    score: f32,
}

/// Each input's labels. They are nested even for one input, except in zero-shot classification.
pub(super) type Reply = OneOrMany<Vec<LabelScore>>;

/// The `top_k` labels with the highest scores, or all. The first of equals comes first.
pub(super) fn best_first(mut scores: Vec<(&str, f32)>, top_k: Option<usize>) -> Vec<LabelScore> {
    scores.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let best = scores.into_iter().take(top_k.unwrap_or(usize::MAX));
    best.map(|(label, score)| LabelScore { label: label.to_owned(), score }).collect()
}
