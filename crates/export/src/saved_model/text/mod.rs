//! From strings to an encoder's inputs, on TF Text's operations.

mod pack;
mod preprocessor;
mod rules;
mod tokenize;

use diptych_artifact::preprocessor::PreprocessorConfig;

use super::graph::{Builder, Resource};
use crate::error::Result;
use crate::model::Model;
use pack::Packer;
pub(super) use rules::Rules;

/// A preprocessor whose vocabulary is in a SavedModel.
pub(super) struct Text {
    config: PreprocessorConfig,
    rules: Rules,
    vocabulary: Resource,
    packer: Packer,
}

impl Text {
    pub fn new(builder: &mut Builder, model: &Model, rules: Rules) -> Result<Self> {
        for difference in &rules.differences {
            log::warn!("the exported preprocessor differs from Diptych's: {difference}");
        }
        let packer = Packer::new(model)?;
        let (tokens, ids): (Vec<_>, Vec<_>) =
            rules.vocabulary.iter().map(|(token, &id)| (token.clone(), id as i32)).unzip();
        let vocabulary = builder.table("vocabulary", &tokens, &ids);
        let mut config = model.files.config.clone();
        config.default_seq_length = model.cut_length().unwrap_or(config.default_seq_length);
        Ok(Self { config, rules, vocabulary, packer })
    }
}
