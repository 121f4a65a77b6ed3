//! The networks that no family describes, which are refused by name from `config.json` alone.

use serde_json::Value;

use crate::config_keys::{self, ConfigError, ConfigKeys, Result};

const DECODER: &str = "a decoder";
const EXPERTS: &str = "a mixture of experts";

/// Refuses the keys that change the computation in any family, mostly without changing any shape.
pub(crate) fn check(json: &Value) -> Result {
    let keys = ConfigKeys::Read(json);
    for key in ["is_decoder", "is_causal", "add_cross_attention", "is_encoder_decoder"] {
        keys.lacks(DECODER, key, false)?;
    }
    if let Some(key) = experts_key(json) {
        return Err(keys.refusal(EXPERTS, key));
    }
    let objects = ["pruned_heads", "quantization_config", "per_layer_config"];
    objects
        .into_iter()
        .find(|key| keys.has(key))
        .map_or(Ok(()), |key| Err(config_keys::unsupported(json, key)))
}

/// The error for a `model_type` that is no family's. It says what kind of network that is, if the file shows it.
pub(crate) fn other_type(json: &Value, model_type: &str) -> ConfigError {
    let class = json["architectures"][0].as_str().unwrap_or_default();
    let generates = ["ForCausalLM", "LMHeadModel", "ForConditionalGeneration"];
    let what = if model_type == "deberta" {
        "DeBERTa v1"
    } else if experts_key(json).is_some() {
        EXPERTS
    } else if generates.iter().any(|ending| class.ends_with(ending))
        || model_type.ends_with("decoder")
        || json["is_decoder"] == true
        || json["is_encoder_decoder"] == true
    {
        DECODER
    } else {
        return config_keys::unsupported(json, "model_type");
    };
    ConfigKeys::Read(json).refusal(what, "model_type")
}

/// The key by which the file asks for a mixture of experts, if it does.
fn experts_key(json: &Value) -> Option<&'static str> {
    let least = [
        ("moe_every_n_layers", 1),
        ("num_experts", 2),
        ("num_local_experts", 2),
        ("n_routed_experts", 2),
    ];
    let asks = |&(key, least): &(&str, u64)| json[key].as_u64().is_some_and(|count| count >= least);
    least.into_iter().find(asks).map(|(key, _)| key)
}
