//! The settings of a LoRA adapter (Hu et al. 2021), which a model keeps only so that it can be exported.

use serde::{Deserialize, Serialize};

/// An adapter that has been merged into the encoder beside it.
///
/// Each of the encoder's dense layers is one or more equal *shares* of rows, which are layers of their own in
/// transformers: `qkv` is the query, the key and the value. An adapted share has the two weights of [`Self::stems`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdapterConfig {
    /// The handle of the model that training started from.
    pub base: String,
    /// The [digest](Self::digest_of) of the base's first adapted share, which tells that model from others of its shape.
    pub base_digest: String,
    /// The rank, r.
    pub rank: usize,
    /// The update B·A was multiplied by `alpha` / r.
    pub alpha: f64,
    /// The dropout rate on the input of A, in training.
    pub dropout: f64,
}

impl AdapterConfig {
    /// What PEFT puts before the name of each tensor.
    pub const PEFT_PREFIX: &str = "base_model.model.";
    /// The file beside an exported adapter that holds what PEFT's own files have no place for: the `base_digest`, and
    /// under `head` the keys of `config.json` that describe the head. It is not called `config.json`, since
    /// transformers would then take the folder for a whole model.
    pub const NOTES: &str = "diptych_adapter.json";

    /// The names, without `.weight`, of A `[r, inputs]` and B `[outputs, r]` for this `share` of `layer`.
    pub fn stems(layer: &str, share: usize) -> [String; 2] {
        ["a", "b"].map(|factor| format!("{layer}.lora_{factor}.{share}"))
    }

    /// A digest of a matrix's values.
    pub fn digest_of(values: &[f32]) -> String {
        let bytes = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
        blake3::hash(&bytes).to_string()
    }

    /// Adds `scale`·B·A to the row-major `kernel`, where the matrices `a` and `b` have this `rank`.
    pub fn merge(kernel: &mut [f32], [a, b]: [&[f32]; 2], rank: usize, scale: f64) {
        let inputs = a.len() / rank;
        let mut update = vec![0.0; inputs];
        for (row, factors) in kernel.chunks_mut(inputs).zip(b.chunks(rank)) {
            update.fill(0.0);
            for (&factor, a_row) in factors.iter().zip(a.chunks(inputs)) {
                update.iter_mut().zip(a_row).for_each(|(sum, value)| *sum += factor * value);
            }
            row.iter_mut().zip(&update).for_each(|(weight, sum)| *weight += scale as f32 * sum);
        }
    }
}
