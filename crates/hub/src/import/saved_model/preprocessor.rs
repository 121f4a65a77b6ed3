//! A preprocessor of TF Hub: its vocabulary is an asset, its rules are in its graph, and its packing in Keras' settings.

use diptych_artifact::preprocessor::{Dialect, PreprocessorFiles, WordPiece};
use diptych_formats::saved_model::{Attr, NodeDef};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::model::{SavedModel, WORD_PIECE};
use crate::Error;

const PACKER: &str = "BertPackInputs";
const CLASSES: [&str; 5] = ["BertTokenizer", PACKER, "Functional", "Model", "InputLayer"];

pub(super) fn import(model: &SavedModel) -> Result<PreprocessorFiles, Error> {
    if let Some(other) = model.keras_classes().find(|class| !CLASSES.contains(class)) {
        return Err(model.not_bert(format!("it has a layer of the class {other:?}")));
    }
    let (Some(node), Some(packer)) =
        (model.outline.node(WORD_PIECE), model.keras_configs(&[PACKER]).next())
    else {
        return Err(model.not_bert("it is not a BertTokenizer followed by BertPackInputs"));
    };
    let lower_case = model.outline.has("CaseFoldUTF8");
    if !lower_case && model.outline.has("NormalizeUTF8") {
        return Err(model.not_bert("it normalizes text that it does not lower-case"));
    }

    let mut word_piece = WordPiece::new(Dialect::TfText, lower_case, model.vocabulary()?);
    follow_node(&node, &mut word_piece)
        .ok_or_else(|| model.not_bert("its WordPiece operation has unusual settings"))?;
    follow_packer(packer, &mut word_piece)
        .ok_or_else(|| model.not_bert("its BertPackInputs has unusual settings"))?;
    word_piece.files().map_err(|cause| Error::invalid_checkpoint(&model.dir, cause))
}

fn follow_node(node: &NodeDef, word_piece: &mut WordPiece) -> Option<()> {
    let text = |name| match node.attribute(name)? {
        Attr::S(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    };
    let &Attr::I(max_bytes) = node.attribute("max_bytes_per_word")? else { return None };
    let unknown = text("unknown_token")?;
    word_piece.max_word_length = max_bytes.try_into().ok()?;
    word_piece.suffix_indicator = text("suffix_indicator")?.to_owned();
    word_piece.special_ids.unknown = word_piece
        .tokens
        .iter()
        .position(|token| token == unknown)
        .and_then(|id| id.try_into().ok());

    // An attribute that has its default value may have been left out.
    let usual = [
        ("use_unknown_token", Attr::B(true)),
        ("max_chars_per_token", Attr::I(0)),
        ("split_unknown_characters", Attr::B(false)),
    ];
    usual
        .iter()
        .all(|(name, usual)| node.attribute(name).is_none_or(|found| found == usual))
        .then_some(())
}

fn follow_packer(config: &Value, word_piece: &mut WordPiece) -> Option<()> {
    fn setting<T: DeserializeOwned>(config: &Value, key: &str) -> Option<T> {
        T::deserialize(&config[key]).ok()
    }
    let ids = &mut word_piece.special_ids;
    ids.start_of_sequence = Some(setting(config, "start_of_sequence_id")?);
    ids.end_of_segment = Some(setting(config, "end_of_segment_id")?);
    ids.padding = Some(setting(config, "padding_id")?);
    word_piece.truncator = setting::<Option<_>>(config, "truncator")?.unwrap_or_default();
    word_piece.default_seq_length =
        setting::<u32>(config, "seq_length").filter(|&length| length >= 2)? as usize;
    word_piece.max_seq_length = word_piece.max_seq_length.max(word_piece.default_seq_length);
    Some(())
}
