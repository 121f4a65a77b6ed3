//! Cuts text into tokens, with the `tokenizers` crate and a faster path for BERT, or by Google's rules.

mod chunks;
mod general;
mod google;
mod offsets;
mod overlaps;
mod pieces;
mod special;
mod speller;
#[cfg(test)]
mod tests;
pub(crate) mod unicode;
mod wordpiece;

use diptych_artifact::preprocessor::PreprocessorFiles;
use tokenizers::Result;

use crate::TokenizedText;
use google::{GoogleTokenizer, Rules};
use offsets::TokenSink;
use special::SpecialTokens;
use wordpiece::FastWordPiece;

pub(crate) struct Tokenizer {
    general: tokenizers::Tokenizer,
    special: SpecialTokens,
    fast: Option<FastWordPiece>,
    /// If there is one, `general` serves only as the vocabulary.
    google: Option<GoogleTokenizer>,
    /// Long texts are cut into chunks of about this size.
    chunk_bytes: usize,
}

impl Tokenizer {
    pub fn new(files: &PreprocessorFiles) -> Result<Self> {
        let Some(rules) = Rules::of(files.config.dialect, files.config.lower_case) else {
            return Self::from_json(&files.tokenizer_json);
        };
        let general = tokenizers::Tokenizer::from_bytes(&files.tokenizer_json)?;
        let google = GoogleTokenizer::new(&general, rules)
            .ok_or("its dialect needs a WordPiece vocabulary with an unknown token")?;
        let special = SpecialTokens::of(&general);
        Ok(Self { general, special, fast: None, google: Some(google), chunk_bytes: usize::MAX })
    }

    fn from_json(json: &str) -> Result<Self> {
        let general = tokenizers::Tokenizer::from_bytes(json)?;
        Ok(Self {
            fast: FastWordPiece::new(&general),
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
            google.tokenize(text, &mut sink);
            return Ok(sink.finish());
        }
        let skipped = general::deleted_start(&self.general, text);
        for (start, chunk) in chunks::split(&text[skipped..], self.chunk_bytes) {
            let start = skipped + start;
            let before = sink.len();
            if self.fast.as_ref().and_then(|fast| fast.tokenize(chunk, start, &mut sink)).is_none()
            {
                sink.truncate(before);
                general::tokenize(
                    &self.general,
                    as_text,
                    (start, chunk),
                    overlaps::PART_BYTES,
                    &mut sink,
                )?;
            }
        }
        Ok(sink.finish())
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
