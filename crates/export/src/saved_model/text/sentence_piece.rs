//! A Unigram vocabulary as a SentencePiece file, which TF Text loads.

use std::collections::BTreeMap;

use diptych_formats::sentencepiece::{Model as File, Piece, PieceKind};
use diptych_preprocessor::character_map_of;
use tokenizers::models::unigram::Unigram;
use tokenizers::{Model as _, ModelWrapper};

use crate::model::Model;

/// SentencePiece adds scores in f32, and `tokenizers` in f64. Sums of multiples of this are exact in f32 down to −1024,
/// so cuts that have the same pieces in another order tie in both, and both then choose the same one.
const SCORE_STEP: f64 = 1.0 / (1 << 14) as f64;

/// What TF Text's SentencePiece operation runs.
pub(super) struct Processor {
    pub file: Vec<u8>,
    /// The id that the file gives to unknown text, and the id that the tokenizer does, if they differ.
    pub unknown_alias: Option<(u32, u32)>,
}

impl Processor {
    /// One that cuts words as `tokenizers` does, and leaves normalizing to earlier steps.
    pub fn for_words(model: &Model, unigram: &Unigram) -> Result<Self, String> {
        if unigram.byte_fallback() {
            // SentencePiece never finds `<0x41>` in a text, and `tokenizers` does.
            return Err("its Unigram tokenizer has byte_fallback = true".into());
        } else if model.files.config.split_special_tokens {
            return Err("its Unigram tokenizer has split_special_tokens = true".into());
        }
        let unknown = unknown_id(model).ok_or("its tokenizer has no unknown token")?;
        let mut file = pieces(unigram, |_| PieceKind::Normal);
        for piece in &mut file.pieces {
            piece.score = ((f64::from(piece.score) / SCORE_STEP).round() * SCORE_STEP) as f32;
        }
        // `tokenizers` finds the unknown token in a word like any other piece, and SentencePiece never does.
        let alias = file.pieces.len() as u32;
        file.pieces.push(Piece::new(placeholder(alias), 0.0, PieceKind::Unknown));
        let normalizer = &mut file.normalizer;
        normalizer.add_dummy_prefix = Some(false);
        normalizer.remove_extra_whitespaces = Some(false);
        normalizer.escape_whitespaces = Some(false);
        Ok(Self { file: file.to_bytes(), unknown_alias: Some((alias, unknown)) })
    }
}

/// A file for SentencePiece itself that cuts texts as the imported one does, if the tokenizer is in that dialect.
pub fn model_file(model: &Model) -> Option<Vec<u8>> {
    let config = &model.files.config;
    let ModelWrapper::Unigram(unigram) = model.tokenizer.get_model() else { return None };
    let rules = config.sentence_piece.as_ref()?;
    let bytes = (0..=u8::MAX).filter(|_| rules.byte_fallback);
    let bytes = bytes.filter_map(|byte| unigram.token_to_id(&format!("<0x{byte:02X}>")));
    let kinds: BTreeMap<_, _> = (rules.user_defined.iter().map(|&id| (id, PieceKind::UserDefined)))
        .chain(rules.unmatched.iter().map(|&id| (id, PieceKind::Control)))
        .chain(bytes.map(|id| (id, PieceKind::Byte)))
        .chain([(config.special_ids.unknown? as u32, PieceKind::Unknown)])
        .collect();
    let mut file = pieces(unigram, |id| kinds.get(&id).copied().unwrap_or(PieceKind::Normal));
    file.trainer.byte_fallback = Some(rules.byte_fallback);
    let normalizer = &mut file.normalizer;
    normalizer.character_map = model.tokenizer.get_normalizer().and_then(character_map_of);
    normalizer.add_dummy_prefix = Some(rules.add_dummy_prefix);
    normalizer.remove_extra_whitespaces = Some(rules.remove_extra_whitespaces);
    Some(file.to_bytes())
}

/// A file with each piece at its id, and of the kind that `kind_of` that id gives.
fn pieces(unigram: &Unigram, kind_of: impl Fn(u32) -> PieceKind) -> File {
    let piece = |(id, (text, score)): (u32, &(String, f64))| {
        // SentencePiece refuses these, and a piece that is listed again, which has its later id in `tokenizers`.
        if text.is_empty() || text.contains('\0') || unigram.token_to_id(text) != Some(id) {
            return Piece::new(placeholder(id), 0.0, PieceKind::Control);
        }
        Piece::new(text, *score as f32, kind_of(id))
    };
    File { pieces: (0..).zip(unigram.iter()).map(piece).collect(), ..File::default() }
}

fn placeholder(id: u32) -> String {
    format!("<no piece {id}>")
}

/// The id that the Unigram model gives to unknown text, which `tokenizers` has no method for.
fn unknown_id(model: &Model) -> Option<u32> {
    let json: serde_json::Value = serde_json::from_str(&model.files.tokenizer_json).ok()?;
    json["model"]["unk_id"].as_u64()?.try_into().ok()
}
