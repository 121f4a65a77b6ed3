//! Model Garden's variables, under transformers' names.
//!
//! They are found by their own names, because a checkpoint's keys follow a layout of Python objects that differs from
//! one release to the next.

use diptych_formats::ElementType;
use diptych_formats::checkpoint::{Checkpoint as Bundle, TrackableObjectGraph};

use crate::import::checkpoint::Stored;

/// How the names of the embedding tables end, in any release.
const TABLES: [(&str, &str); 5] = [
    ("word_embeddings/embeddings", "embeddings.word_embeddings.weight"),
    ("position_embedding/embeddings", "embeddings.position_embeddings.weight"),
    ("embedding_postprocessor/position_embeddings", "embeddings.position_embeddings.weight"),
    ("type_embeddings/embeddings", "embeddings.token_type_embeddings.weight"),
    ("embedding_postprocessor/type_embeddings", "embeddings.token_type_embeddings.weight"),
];

/// How the names of the layers outside the transformer's end.
const OUTER_LAYERS: [(&str, &str); 7] = [
    ("embeddings/layer_norm", "embeddings.LayerNorm"),
    ("embedding_postprocessor/layer_norm", "embeddings.LayerNorm"),
    ("embedding_projection", "embeddings_project"),
    ("pooler_transform", "pooler.dense"),
    ("cls/predictions/transform/dense", "cls.predictions.transform.dense"),
    ("cls/predictions/transform/LayerNorm", "cls.predictions.transform.LayerNorm"),
    ("cls/predictions/output_bias", "cls.predictions"),
];

/// What follows `layer_N/`.
const INNER_LAYERS: [(&str, &str); 9] = [
    ("self_attention/query", "attention.self.query"),
    ("self_attention/key", "attention.self.key"),
    ("self_attention/value", "attention.self.value"),
    ("self_attention/attention_output", ATTENTION_OUTPUT),
    ("self_attention_output", ATTENTION_OUTPUT),
    ("self_attention_layer_norm", "attention.output.LayerNorm"),
    ("intermediate", "intermediate.dense"),
    ("output", "output.dense"),
    ("output_layer_norm", "output.LayerNorm"),
];
const ATTENTION_OUTPUT: &str = "attention.output.dense";

/// A variable that can be a weight.
pub(super) struct Variable<'a> {
    pub name: &'a str,
    pub key: &'a str,
    pub shape: &'a [usize],
}

/// Every variable but counters, flags and an optimizer's state.
pub(super) fn weights<'a>(
    bundle: &'a Bundle,
    objects: &'a TrackableObjectGraph,
) -> impl Iterator<Item = Variable<'a>> {
    objects.nodes.iter().filter_map(|object| {
        let variable = object.variable()?;
        let (name, key) = (variable.full_name.as_str(), variable.checkpoint_key.as_str());
        let entry = bundle.entry(key).ok()?;
        let is_state = key.contains(".OPTIMIZER_SLOT") || key.starts_with("optimizer/");
        let is_weight =
            !is_state && !entry.shape().is_empty() && entry.element_type() != ElementType::Other;
        is_weight.then_some(Variable { name, key, shape: entry.shape() })
    })
}

impl Variable<'_> {
    /// Its name and its shape in transformers, if BERT has such a variable.
    pub fn translate(&self) -> Option<(String, Stored)> {
        let stored = |shape, transposed| Stored { key: self.key.to_owned(), shape, transposed };
        if let Some(table) = by_ending(&TABLES, self.name) {
            return Some((table.to_owned(), stored(self.shape.to_vec(), false)));
        }
        let (layer, role) = self.name.rsplit_once('/')?;
        let layer =
            by_ending(&OUTER_LAYERS, layer).map(str::to_owned).or_else(|| inner_layer(layer))?;
        // Attention keeps its heads on an axis of their own, on one side of a kernel or the other.
        let (role, stored) = match (role, self.shape) {
            ("kernel", &[inputs, outputs]) => ("weight", stored(vec![outputs, inputs], true)),
            ("kernel", &[heads, width, outputs]) if layer.ends_with(ATTENTION_OUTPUT) => {
                ("weight", stored(vec![outputs, heads.checked_mul(width)?], true))
            }
            ("kernel", &[inputs, heads, width]) => {
                ("weight", stored(vec![heads.checked_mul(width)?, inputs], true))
            }
            ("bias" | "gamma" | "beta", shape) => {
                (role, stored(vec![shape.iter().product()], false))
            }
            _ => return None,
        };
        Some((format!("{layer}.{role}"), stored))
    }
}

fn by_ending(names: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    let is_scope = |scope: &str| scope.is_empty() || scope.ends_with('/');
    names
        .iter()
        .find(|(ending, _)| name.strip_suffix(ending).is_some_and(is_scope))
        .map(|(_, ours)| *ours)
}

fn inner_layer(layer: &str) -> Option<String> {
    let (index, member) = layer.split_once("/layer_")?.1.split_once('/')?;
    let (_, ours) = INNER_LAYERS.iter().find(|(theirs, _)| *theirs == member)?;
    Some(format!("encoder.layer.{}.{ours}", index.parse::<u16>().ok()?))
}
