//! Cuts text into tokens, with the `tokenizers` crate and faster paths for the usual pipelines, or by Google's rules.

mod ascii;
mod chunks;
mod decoding;
mod general;
mod google;
mod offsets;
mod overlaps;
mod parsing;
mod pieces;
mod pipeline;
pub(crate) mod sentence_piece;
mod special;
mod speller;
#[cfg(test)]
mod tests;
pub(crate) mod unicode;
mod wordpiece;

use diptych_artifact::preprocessor::{Dialect, PreprocessorFiles};
use tokenizers::Result;

use crate::TokenizedText;
use google::{GoogleTokenizer, Rules};
use offsets::TokenSink;
use pipeline::FastPipeline;
use sentence_piece::SentencePieceTokenizer;
use special::SpecialTokens;
use wordpiece::FastWordPiece;

pub(crate) struct Tokenizer {
    general: tokenizers::Tokenizer,
    special: SpecialTokens,
    word_piece: Option<FastWordPiece>,
    pipeline: Option<FastPipeline>,
    /// If there is one, `general` serves only as the vocabulary.
    google: Option<GoogleDialect>,
    /// Long texts are cut into chunks of about this size.
    chunk_bytes: usize,
}

/// A dialect that `tokenizers` cannot run.
enum GoogleDialect {
    WordPiece(GoogleTokenizer),
    SentencePiece(SentencePieceTokenizer),
}

impl Tokenizer {
    pub fn new(files: &PreprocessorFiles) -> Result<Self> {
        let config = &files.config;
        if config.dialect == Dialect::HuggingFace {
            return Self::from_json(&files.tokenizer_json);
        }
        let general = parsing::parse(&files.tokenizer_json)?;
        let google = match Rules::of(config.dialect, config.lower_case) {
            Some(rules) => GoogleDialect::WordPiece(
                GoogleTokenizer::new(&general, rules)
                    .ok_or("its dialect needs a WordPiece vocabulary with an unknown token")?,
            ),
            None => GoogleDialect::SentencePiece(SentencePieceTokenizer::new(&general, config)?),
        };
        let special = SpecialTokens::of(&general);
        Ok(Self {
            general,
            special,
            word_piece: None,
            pipeline: None,
            google: Some(google),
            chunk_bytes: usize::MAX,
        })
    }

    fn from_json(json: &str) -> Result<Self> {
        let general = parsing::parse(json)?;
        Ok(Self {
            word_piece: FastWordPiece::new(&general),
            pipeline: FastPipeline::new(&general, json),
            special: SpecialTokens::of(&general),
            google: None,
            chunk_bytes: chunks::size_for(&general),
            general,
        })
    }

    pub fn tokenize(&self, text: &str, split_special_tokens: bool) -> Result<TokenizedText> {
        let as_text = split_special_tokens.then_some(&self.special);
        let mut sink = TokenSink::new(text);
        if let Some(google) = &self.google {
            match google {
                GoogleDialect::WordPiece(tokenizer) => tokenizer.tokenize(text, &mut sink),
                GoogleDialect::SentencePiece(tokenizer) => tokenizer.tokenize(text, &mut sink),
            }
            return Ok(sink.finish());
        }
        let tokens_of = |text: &str| {
            let fast = self.pipeline.as_ref().and_then(|fast| fast.tokens(text, as_text));
            fast.map_or_else(|| general::tokens(&self.general, text, as_text), Ok)
        };
        let skipped = general::deleted_start(&self.general, text);
        for (start, chunk) in chunks::split(&text[skipped..], self.chunk_bytes) {
            let start = skipped + start;
            let before = sink.len();
            let word_piece = self.word_piece.as_ref();
            if word_piece.and_then(|fast| fast.tokenize(chunk, start, &mut sink)).is_none() {
                sink.truncate(before);
                overlaps::tokenize((start, chunk), overlaps::PART_BYTES, tokens_of, &mut sink)?;
            }
        }
        Ok(sink.finish())
    }

    /// The text that these entries of the vocabulary spell.
    pub fn join(&self, tokens: Vec<String>) -> Result<String> {
        decoding::join(&self.general, tokens)
    }

    /// The text of the token `id`, if it is a special one that a text can spell out.
    pub fn special_token(&self, id: i32) -> Option<&str> {
        self.special.name(id)
    }

    pub fn id_to_token(&self, id: i32) -> Option<String> {
        self.general.id_to_token(id.try_into().ok()?)
    }

    pub fn token_to_id(&self, token: &str) -> Option<i32> {
        self.general.token_to_id(token)?.try_into().ok()
    }
}
