//! From strings to an encoder's inputs, on TF Text's operations.

mod character_map;
mod hugging_face;
mod pack;
mod parts;
mod preprocessor;
mod rules;
mod sentence_piece;
mod tokenize;

use std::collections::BTreeMap;

use diptych_artifact::preprocessor::{Dialect, PreprocessorConfig};
use diptych_preprocessor::{RowLayout, row_layout};

use super::graph::{Builder, Resource};
use crate::error::Result;
use crate::model::Model;
use rules::{Pieces, Rules, Step};
pub(super) use sentence_piece::model_file;

// The resources of a preprocessor, each of which it has only if its rules need it.
const VOCABULARY: &str = "vocabulary";
const CHARACTER_MAP: &str = "character_map";
const SENTENCE_PIECE: &str = "sentencepiece";

/// A preprocessor whose vocabulary is in a SavedModel.
pub(super) struct Text {
    config: PreprocessorConfig,
    rules: Rules,
    resources: BTreeMap<String, Resource>,
    layout: RowLayout,
    start: i32,
    separator: i32,
    padding: i32,
}

/// The rules of the model's tokenizer, or why TF Text cannot follow them.
pub(super) fn rules_of(model: &Model) -> std::result::Result<Rules, String> {
    let (mut rules, config) = (Rules::of_dialect(model)?, &model.files.config);
    if config.dialect == Dialect::HuggingFace {
        hugging_face::follow(&mut rules, &model.tokenizer, config.split_special_tokens)?;
    }
    Ok(rules)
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

        let resources = add_resources(builder, &rules);
        let resources = resources.into_iter().map(|found| (found.name.clone(), found)).collect();
        let mut config = model.files.config.clone();
        config.default_seq_length = model.cut_length().unwrap_or(config.default_seq_length);
        Ok(Self { config, rules, resources, layout, start, separator, padding })
    }
}

fn add_resources(builder: &mut Builder, rules: &Rules) -> Vec<Resource> {
    let mut resources = Vec::new();
    if !rules.vocabulary.is_empty() {
        let (tokens, ids): (Vec<_>, Vec<_>) =
            rules.vocabulary.iter().map(|(token, &id)| (token.clone(), id as i32)).unzip();
        resources.push(builder.table(VOCABULARY, &tokens, &ids));
    }
    for step in &rules.steps {
        if let Step::MapCharacters(map) = step {
            let indices = Vec::from_iter(0..map.keys.len() as i32);
            resources.push(builder.table(CHARACTER_MAP, &map.keys, &indices));
        }
    }
    if let Pieces::SentencePiece(processor) = &rules.pieces {
        resources.push(builder.sentence_piece(SENTENCE_PIECE, &processor.file));
    }
    resources
}
