//! From strings to an encoder's inputs, on TF Text's operations.

mod pack;
mod preprocessor;
mod rules;
mod tokenize;

use diptych_artifact::preprocessor::PreprocessorConfig;
use diptych_preprocessor::{RowLayout, row_layout};

use super::graph::{Builder, Resource};
use crate::error::Result;
use crate::model::Model;
pub(super) use rules::Rules;

/// A preprocessor whose vocabulary is in a SavedModel.
pub(super) struct Text {
    config: PreprocessorConfig,
    rules: Rules,
    vocabulary: Resource,
    layout: RowLayout,
    start: i32,
    separator: i32,
    padding: i32,
}

impl Text {
    pub fn new(builder: &mut Builder, model: &Model, rules: Rules) -> Result<Self> {
        for difference in &rules.differences {
            log::warn!("the exported preprocessor differs from Diptych's: {difference}");
        }
        // An empty text's row is the start, the separator and then padding. Packing it names any of those that is missing.
        let preprocessor = &model.preprocessor;
        let row = preprocessor.bert_pack_inputs(&[preprocessor.tokenize(&[""])?], 3)?;
        let [start, separator, padding] = [0, 1, 2].map(|place| row.input_word_ids()[[0, place]]);
        let layout = row_layout(preprocessor)?;

        let (tokens, ids): (Vec<_>, Vec<_>) =
            rules.vocabulary.iter().map(|(token, &id)| (token.clone(), id as i32)).unzip();
        let vocabulary = builder.table("vocabulary", &tokens, &ids);
        let mut config = model.files.config.clone();
        config.default_seq_length = model.cut_length().unwrap_or(config.default_seq_length);
        Ok(Self { config, rules, vocabulary, layout, start, separator, padding })
    }
}
