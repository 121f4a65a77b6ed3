//! From strings to an encoder's inputs, on TF Text's operations.

mod pack;
mod preprocessor;
mod rules;
mod tokenize;

use diptych_artifact::preprocessor::PreprocessorConfig;
use diptych_formats::saved_model::DataType;

use super::graph::{Builder, FREE, Nodes, Resource, Tensors, Value};
use super::network::Rows;
use crate::error::Result;
use crate::model::Model;
use pack::Packer;
pub(super) use rules::Rules;

/// The names of the inputs that hold a text, or the two texts of a pair.
const SENTENCES: [&str; 2] = ["sentences", "sentences_b"];

/// A preprocessor whose vocabulary is in a SavedModel.
pub(super) struct Text {
    config: PreprocessorConfig,
    rules: Rules,
    vocabulary: Resource,
    packer: Packer,
}

/// The ids of a batch of texts.
struct Ragged<'n> {
    ids: Value<'n>,
    /// Where each text starts among its words, and each word among the ids; or only each text among the ids.
    splits: Vec<Value<'n>>,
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

    /// The arguments that hold a batch of texts or of pairs, and the rows that they give.
    pub fn preprocess<'n>(
        &self,
        nodes: &'n Nodes,
        pairs: bool,
        length: usize,
    ) -> (Tensors<'n>, Rows<'n>) {
        let names = &SENTENCES[..1 + usize::from(pairs)];
        let texts = Vec::from_iter(names.iter().map(|name| nodes.argument(name, DataType::String)));
        let segments = Vec::from_iter(texts.iter().map(|&texts| self.tokenize(texts)));
        let inputs =
            names.iter().zip(texts).map(|(&name, texts)| (name, (texts, vec![FREE]))).collect();
        (inputs, self.packer.pack(&segments, nodes.int(length as i32)))
    }
}
