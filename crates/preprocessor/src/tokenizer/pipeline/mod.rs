//! Byte-level BPE and Unigram, with the same results as the `tokenizers` crate's stages.
//!
//! That crate copies every word, with its alignments, at every stage. Here a text is copied only where a normalizer
//! changes it, and a word is a range of that text.

mod added;
mod aligned;
mod bpe;
mod byte_level;
mod cache;
mod classes;
mod metaspace;
mod normalizer;
mod output;
mod saved_bpe;
#[cfg(test)]
mod tests;
pub(super) mod trie;
mod unigram;

use tokenizers::{ModelWrapper, Tokenizer};

use super::overlaps::Token;
use super::special::SpecialTokens;
use added::AddedTokens;
use aligned::Aligned;
use byte_level::ByteLevel;
use metaspace::Metaspace;
use normalizer::Normalizer;
use output::Output;

pub(super) struct FastPipeline {
    /// The added tokens that are matched before normalizing.
    raw_tokens: AddedTokens,
    normalizer: Normalizer,
    /// The added tokens that are matched after normalizing.
    normalized_tokens: AddedTokens,
    words: Words,
}

/// A pre-tokenizer, with the model that cuts its words.
enum Words {
    ByteLevel(ByteLevel),
    Metaspace(Metaspace),
}

impl FastPipeline {
    /// `None` if `tokenizer`, which was read from `json`, has a stage or an option that is not covered here.
    pub fn new(tokenizer: &Tokenizer, json: &str) -> Option<Self> {
        let normalizer = Normalizer::new(tokenizer.get_normalizer())?;
        let added = tokenizer.get_added_vocabulary();
        let raw_tokens = AddedTokens::new(added, false)?;
        let normalized_tokens = AddedTokens::new(added, true)?;
        let pre_tokenizer = tokenizer.get_pre_tokenizer()?;
        let words = match tokenizer.get_model() {
            ModelWrapper::BPE(model) => {
                Words::ByteLevel(ByteLevel::new(pre_tokenizer, model, json)?)
            }
            ModelWrapper::Unigram(model) => Words::Metaspace(Metaspace::new(pre_tokenizer, model)?),
            _ => return None,
        };
        Some(Self { raw_tokens, normalizer, normalized_tokens, words })
    }

    /// The tokens of `text`. Any special tokens that are given `as_text` are not matched.
    ///
    /// Gives `None` for the rare text that is left to `tokenizers`. Each stage says which texts those are.
    pub fn tokens(&self, text: &str, as_text: Option<&SpecialTokens>) -> Option<Vec<Token>> {
        let mut tokens = Vec::with_capacity(text.len() / 3 + 8);
        self.raw_tokens.split(text, as_text.is_some(), |bytes, id| match id {
            Some(id) => {
                tokens.push(Token { id, bytes, starts_word: true });
                Some(())
            }
            None => self.add_stretch(Aligned::new(text, bytes), as_text, &mut tokens),
        })?;
        Some(tokens)
    }

    /// Adds the tokens of a `stretch` between two added tokens that are matched before normalizing.
    fn add_stretch(
        &self,
        mut stretch: Aligned,
        as_text: Option<&SpecialTokens>,
        tokens: &mut Vec<Token>,
    ) -> Option<()> {
        self.normalizer.normalize(&mut stretch)?;
        let mut output = Output { stretch: &stretch, as_text, tokens };
        self.normalized_tokens.split(stretch.text(), as_text.is_some(), |bytes, id| {
            match (id, &self.words) {
                (Some(id), _) => {
                    let bytes = stretch.source(bytes.start, bytes.end - 1);
                    output.tokens.push(Token { id, bytes, starts_word: true });
                    Some(())
                }
                (None, Words::ByteLevel(words)) => words.tokenize(bytes, &mut output),
                (None, Words::Metaspace(words)) => words.tokenize(bytes, &mut output),
            }
        })
    }
}
