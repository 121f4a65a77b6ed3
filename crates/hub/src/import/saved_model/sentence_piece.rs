//! The preprocessor that Model Garden builds around a SentencePiece model.

use base64::prelude::{BASE64_STANDARD, Engine};
use diptych_artifact::preprocessor::{
    Dialect, PairLayout, PreprocessorConfig, PreprocessorFiles, SentencePieceRules, SpecialIds,
    Truncator,
};
use diptych_formats::sentencepiece::{Algorithm, Model, PieceKind};
use serde_json::json;

/// What TF Text does to a text before SentencePiece gets it.
#[derive(Clone, Copy)]
pub(super) struct Preparation {
    pub strip_accents: bool,
    pub lower_case: bool,
}

/// A preprocessor with the exporter's usual packing, or the setting of `model` that Diptych cannot follow.
pub(super) fn files(model: &Model, preparation: Preparation) -> Result<PreprocessorFiles, String> {
    if let Some(what) = unsupported(model) {
        return Err(format!("its SentencePiece model has {what}"));
    }
    let id_of = |name| model.pieces.iter().position(|piece| piece.text == name).map(|id| id as i32);
    let ids_of = |kinds: &[PieceKind]| {
        let pieces = (0..).zip(&model.pieces).filter(|(_, piece)| kinds.contains(&piece.kind()));
        pieces.map(|(id, _)| id).collect()
    };
    let rules = SentencePieceRules {
        strip_accents: preparation.strip_accents,
        add_dummy_prefix: model.normalizer.add_dummy_prefix(),
        remove_extra_whitespaces: model.normalizer.remove_extra_whitespaces(),
        byte_fallback: model.trainer.byte_fallback(),
        user_defined: ids_of(&[PieceKind::UserDefined]),
        unmatched: ids_of(&[PieceKind::Control, PieceKind::Unused]),
    };

    let map = Some(model.normalizer.character_map()).filter(|map| !map.is_empty());
    let vocabulary = model.pieces.iter().map(|piece| (&piece.text, f64::from(piece.score)));
    let spans_words = model.pieces.iter().any(|piece| piece.text.chars().skip(1).any(|c| c == '▁'));
    let tokenizer = json!({
        "version": "1.0",
        "truncation": null,
        "padding": null,
        "added_tokens": [],
        "normalizer": map.map(|map| {
            json!({"type": "Precompiled", "precompiled_charsmap": BASE64_STANDARD.encode(map)})
        }),
        "pre_tokenizer": {
            "type": "Metaspace",
            "replacement": "▁",
            "prepend_scheme": if rules.add_dummy_prefix { "always" } else { "never" },
            "split": !spans_words,
        },
        "post_processor": null,
        "decoder": null,
        "model": {
            "type": "Unigram",
            "unk_id": model.unknown_id(),
            "vocab": Vec::from_iter(vocabulary),
            "byte_fallback": rules.byte_fallback,
        },
    });
    let config = PreprocessorConfig {
        dialect: Dialect::SentencePiece,
        lower_case: preparation.lower_case,
        vocab_size: model.pieces.len(),
        special_ids: SpecialIds {
            start_of_sequence: id_of("[CLS]"),
            end_of_segment: id_of("[SEP]"),
            padding: id_of("<pad>"),
            mask: id_of("[MASK]"),
            unknown: model.unknown_id().map(|id| id as i32),
        },
        pair_layout: PairLayout::BERT,
        truncator: Truncator::RoundRobin,
        truncates_left: false,
        split_special_tokens: false,
        default_seq_length: 128,
        max_seq_length: 512,
        sentence_piece: Some(rules),
    };
    Ok(PreprocessorFiles { config, tokenizer_json: tokenizer.to_string() })
}

fn unsupported(model: &Model) -> Option<&'static str> {
    let bytes = model.pieces.iter().filter(|piece| piece.kind() == PieceKind::Byte).count();
    Some(match model.trainer.algorithm() {
        Algorithm::Bpe => "the algorithm BPE, not Unigram",
        Algorithm::Word | Algorithm::Char => "an algorithm other than Unigram",
        _ if model.trainer.treat_whitespace_as_suffix() => "treat_whitespace_as_suffix = true",
        _ if !model.normalizer.escape_whitespaces() => "escape_whitespaces = false",
        _ if bytes != if model.trainer.byte_fallback() { 256 } else { 0 } => {
            "pieces for bytes that do not agree with its byte_fallback"
        }
        _ => return None,
    })
}
