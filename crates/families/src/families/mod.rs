//! The list of families. Each is described in a file of its own.

mod albert;
mod bert;
mod camembert;
mod deberta_v2;
mod distilbert;
mod electra;
mod ernie;
mod gte;
mod modernbert;
mod mpnet;
mod nomic_bert;
mod roberta;
mod xlm_roberta;

use diptych_artifact::EncoderConfig;
use serde_json::Value;

use crate::config_keys::{self, ConfigError};
use crate::family::Family;
use crate::left_out;
pub use albert::ALBERT;
pub use bert::BERT;
pub use roberta::ROBERTA;

/// Every family that Diptych imports and exports.
pub const FAMILIES: &[Family] = &[
    bert::BERT,
    distilbert::DISTILBERT,
    roberta::ROBERTA,
    xlm_roberta::XLM_ROBERTA,
    electra::ELECTRA,
    ernie::ERNIE,
    camembert::CAMEMBERT,
    albert::ALBERT,
    mpnet::MPNET,
    deberta_v2::DEBERTA_V2,
    modernbert::MODERNBERT,
    nomic_bert::NOMIC_BERT,
    gte::GTE,
];

/// The family with this `model_type`.
pub fn find(model_type: &str) -> Option<&'static Family> {
    FAMILIES
        .iter()
        .find(|family| family.model_type == model_type || family.older_types.contains(&model_type))
}

/// The family whose layers a new head over `encoder` takes. A manifest may name any family: an unknown one gets BERT's.
pub fn of(encoder: &EncoderConfig) -> &'static Family {
    find(&encoder.family).unwrap_or(&BERT)
}

/// The family that transformers' `config.json` names.
pub fn of_config_json(json: &Value) -> Result<&'static Family, ConfigError> {
    if let Some(model_type) = config_keys::read::<String>(json, "model_type")? {
        return find(&model_type).ok_or_else(|| left_out::other_type(json, &model_type));
    }
    // Early checkpoints name only their class.
    let class = json["architectures"][0].as_str().unwrap_or_default();
    let stem = class.split("For").next().unwrap_or(class).trim_end_matches("Model");
    FAMILIES.iter().find(|family| family.class == stem).ok_or_else(|| {
        let problem = r#"it has no "model_type", such as "bert", to say what the model is"#;
        ConfigError::Invalid(problem.to_owned())
    })
}
