//! A preprocessor of TF Hub: its vocabulary is an asset or in its graph, its rules are in its graph, and its packing is
//! in Keras' settings.

use diptych_artifact::preprocessor::{Dialect, PreprocessorConfig, PreprocessorFiles, WordPiece};
use diptych_formats::saved_model::{Attr, GRAPH_FILE, NodeDef, SENTENCE_PIECE_OP};
use diptych_formats::sentencepiece::Model;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::model::{SavedModel, WORD_PIECE};
use super::sentence_piece::{self, Preparation};
use crate::Error;

const PACKER: &str = "BertPackInputs";
const CLASSES: [&str; 6] =
    ["BertTokenizer", "SentencepieceTokenizer", PACKER, "Functional", "Model", "InputLayer"];

// TF Text's operations for case folding and for Unicode's normal forms.
const FOLD: &str = "CaseFoldUTF8";
const NORMALIZE: &str = "NormalizeUTF8";

pub(super) fn import(model: &SavedModel) -> Result<PreprocessorFiles, Error> {
    if let Some(other) = model.keras_classes().find(|class| !CLASSES.contains(class)) {
        return Err(model.not_bert(format!("it has a layer of the class {other:?}")));
    }
    let nodes = [WORD_PIECE, SENTENCE_PIECE_OP].map(|op| model.outline.node(op));
    let (mut files, packer) = match (nodes, model.keras_configs(&[PACKER]).next()) {
        ([Some(node), None], Some(packer)) => (with_word_pieces(model, &node)?, packer),
        ([None, Some(node)], Some(packer)) => (with_sentence_pieces(model, &node)?, packer),
        _ => {
            return Err(model.not_bert(
                "it is not a BertTokenizer or a SentencepieceTokenizer followed by BertPackInputs",
            ));
        }
    };
    follow_packer(packer, &mut files.config)
        .ok_or_else(|| model.not_bert("its BertPackInputs has unusual settings"))?;
    Ok(files)
}

fn with_word_pieces(model: &SavedModel, node: &NodeDef) -> Result<PreprocessorFiles, Error> {
    let lower_case = model.outline.has(FOLD);
    if !lower_case && model.outline.has(NORMALIZE) {
        return Err(model.not_bert("it normalizes text that it does not lower-case"));
    }
    let mut word_piece = WordPiece::new(Dialect::TfText, lower_case, model.vocabulary()?);
    follow_node(node, &mut word_piece)
        .ok_or_else(|| model.not_bert("its WordPiece operation has unusual settings"))?;
    word_piece.files().map_err(|cause| Error::invalid_checkpoint(&model.dir, cause))
}

fn with_sentence_pieces(model: &SavedModel, node: &NodeDef) -> Result<PreprocessorFiles, Error> {
    let Some(Attr::S(bytes)) = node.attribute("model") else {
        return Err(model.not_bert("its SentencePiece operation holds no model"));
    };
    let pieces = Model::from_bytes(bytes, &model.dir.join(GRAPH_FILE))?;

    let setting =
        |op, name| model.outline.node(op).map(|node| text(&node, name).map(str::to_owned));
    let form = setting(NORMALIZE, "normalization_form");
    let pattern = setting("StaticRegexReplace", "pattern");
    let strip_accents = match (&form, &pattern) {
        (None, None) => false,
        (Some(Some(form)), Some(Some(pattern))) if form == "NFD" && pattern == r"\p{Mn}" => true,
        _ => return Err(model.not_bert("it does more to a text than strip accents and fold case")),
    };
    let preparation = Preparation { strip_accents, lower_case: model.outline.has(FOLD) };
    sentence_piece::files(&pieces, preparation).map_err(|problem| model.not_bert(problem))
}

fn text<'a>(node: &'a NodeDef, attribute: &str) -> Option<&'a str> {
    match node.attribute(attribute)? {
        Attr::S(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    }
}

fn follow_node(node: &NodeDef, word_piece: &mut WordPiece) -> Option<()> {
    let &Attr::I(max_bytes) = node.attribute("max_bytes_per_word")? else { return None };
    let unknown = text(node, "unknown_token")?;
    word_piece.max_word_length = max_bytes.try_into().ok()?;
    word_piece.suffix_indicator = text(node, "suffix_indicator")?.to_owned();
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

fn follow_packer(packer: &Value, config: &mut PreprocessorConfig) -> Option<()> {
    fn setting<T: DeserializeOwned>(packer: &Value, key: &str) -> Option<T> {
        T::deserialize(&packer[key]).ok()
    }
    let id = |key| setting(packer, key).filter(|id| (0..config.vocab_size as i32).contains(id));
    let ids = &mut config.special_ids;
    ids.start_of_sequence = Some(id("start_of_sequence_id")?);
    ids.end_of_segment = Some(id("end_of_segment_id")?);
    ids.padding = Some(id("padding_id")?);
    config.truncator = setting::<Option<_>>(packer, "truncator")?.unwrap_or_default();
    config.default_seq_length =
        setting::<u32>(packer, "seq_length").filter(|&length| length >= 2)? as usize;
    config.max_seq_length = config.max_seq_length.max(config.default_seq_length);
    Some(())
}
