//! Joins tokens into text. A saved tokenizer has no decoder, so the one that undoes its stages is chosen here.

use tokenizers::decoders::bpe::BPEDecoder;
use tokenizers::decoders::byte_fallback::ByteFallback;
use tokenizers::decoders::wordpiece::WordPiece;
use tokenizers::pre_tokenizers::metaspace::Metaspace;
use tokenizers::{Decoder, DecoderWrapper, ModelWrapper, PreTokenizerWrapper, Result, Tokenizer};

/// The text that `tokens` spell.
pub(super) fn join(tokenizer: &Tokenizer, mut tokens: Vec<String>) -> Result<String> {
    let (prefix, suffix, has_bytes) = match tokenizer.get_model() {
        ModelWrapper::WordPiece(model) => (Some(&model.continuing_subword_prefix), None, false),
        ModelWrapper::BPE(model) => (
            model.continuing_subword_prefix.as_ref(),
            model.end_of_word_suffix.as_ref(),
            model.byte_fallback,
        ),
        ModelWrapper::Unigram(model) => (None, None, model.byte_fallback()),
        ModelWrapper::WordLevel(_) => (None, None, false),
    };
    if has_bytes {
        tokens = ByteFallback::new().decode_chain(tokens)?;
    }
    let [prefix, suffix] = [prefix, suffix].map(|mark| mark.filter(|m| !m.is_empty()).cloned());
    let decoder = (prefix.map(|prefix| WordPiece::new(prefix, true).into()))
        .or_else(|| tokenizer.get_pre_tokenizer().and_then(inverse))
        .or_else(|| suffix.map(|suffix| BPEDecoder::new(suffix).into()))
        // Some tokenizers mark spaces in their normalizer.
        .or_else(|| tokenizer.token_to_id("▁").map(|_| Metaspace::default().into()));
    match decoder {
        Some(decoder) => decoder.decode(tokens),
        None => Ok(tokens.join(" ")),
    }
}

/// The decoder for the stage that respells spaces or bytes, if there is one.
fn inverse(pre_tokenizer: &PreTokenizerWrapper) -> Option<DecoderWrapper> {
    match pre_tokenizer {
        PreTokenizerWrapper::Sequence(stages) => stages.as_ref().iter().find_map(inverse),
        PreTokenizerWrapper::ByteLevel(stage) => Some((*stage).into()),
        PreTokenizerWrapper::Metaspace(stage) => Some(stage.clone().into()),
        _ => None,
    }
}
