//! Model Garden's variables, under transformers' names.
//!
//! They are found by their own names, because a checkpoint's keys follow a layout of Python objects that differs from
//! one release to the next.

use diptych_families::Family;
use diptych_families::model_garden::{self, ATTENTION_OUTPUT};
use diptych_formats::ElementType;
use diptych_formats::checkpoint::{Checkpoint as Bundle, TrackableObjectGraph};

use crate::import::weight_files::Stored;

/// Parts of names in Model Garden's early releases, and what later releases have in their place.
const RENAMED: [(&str, &str); 4] = [
    ("embedding_postprocessor/position_embeddings", "position_embedding/embeddings"),
    ("embedding_postprocessor/type_embeddings", "type_embeddings/embeddings"),
    ("embedding_postprocessor/layer_norm", "embeddings/layer_norm"),
    ("self_attention_output", ATTENTION_OUTPUT),
];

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
    /// Its name and its shape in transformers, if `family` has such a variable.
    pub fn translate(&self, family: &Family, shares_block: bool) -> Option<(String, Stored)> {
        let Self { key, shape, .. } = *self;
        let name =
            RENAMED.iter().fold(self.name.to_owned(), |name, (old, new)| name.replace(old, new));
        let (own_layer, role) = name.rsplit_once('/')?;
        let layer = model_garden::transformers_name(family, shares_block, own_layer)?;
        let (role, stored) = match (role, shape) {
            // Only a table has a variable of this name, and it has no other.
            _ if (role == "embeddings") != layer.ends_with("_embeddings") => return None,
            ("embeddings", _) => ("weight", Stored::as_is(key, shape)),
            ("kernel", &[inputs, outputs]) => ("weight", Stored::kernel(key, inputs, outputs)),
            // Attention keeps its heads on an axis of their own, on one side of a kernel or the other.
            ("kernel", &[heads, width, outputs]) if own_layer.ends_with(ATTENTION_OUTPUT) => {
                ("weight", Stored::kernel(key, heads.checked_mul(width)?, outputs))
            }
            ("kernel", &[inputs, heads, width]) => {
                ("weight", Stored::kernel(key, inputs, heads.checked_mul(width)?))
            }
            ("bias" | "gamma" | "beta", _) => (role, Stored::as_is(key, &[shape.iter().product()])),
            _ => return None,
        };
        Some((format!("{layer}.{role}"), stored))
    }
}
