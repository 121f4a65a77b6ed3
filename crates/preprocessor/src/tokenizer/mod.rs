//! Cuts text into tokens, with the `tokenizers` crate and a faster path for BERT.

mod chunks;
mod general;
mod offsets;
mod pieces;
#[cfg(test)]
mod tests;
mod wordpiece;

use tokenizers::Result;

use crate::TokenizedText;
use offsets::TokenSink;
use wordpiece::FastWordPiece;

pub(crate) struct Tokenizer {
    general: tokenizers::Tokenizer,
    fast: Option<FastWordPiece>,
    /// Long texts are cut into chunks of about this size.
    chunk_bytes: usize,
}

impl Tokenizer {
    pub fn from_json(json: &str) -> Result<Self> {
        let general = tokenizers::Tokenizer::from_bytes(json)?;
        Ok(Self {
            fast: FastWordPiece::new(&general),
            chunk_bytes: chunks::size_for(&general),
            general,
        })
    }

    pub fn tokenize(&self, text: &str) -> Result<TokenizedText> {
        let mut sink = TokenSink::new(text);
        for (start, chunk) in chunks::split(text, self.chunk_bytes) {
            let before = sink.len();
            if self.fast.as_ref().and_then(|fast| fast.tokenize(chunk, start, &mut sink)).is_none()
            {
                sink.truncate(before);
                general::tokenize(&self.general, chunk, start, &mut sink)?;
            }
        }
        Ok(sink.finish())
    }

    pub fn id_to_token(&self, id: i32) -> Option<String> {
        self.general.id_to_token(id.try_into().ok()?)
    }

    pub fn token_to_id(&self, token: &str) -> Option<i32> {
        self.general.token_to_id(token)?.try_into().ok()
    }
}
