//! Warnings on texts that a model does not read as they were meant. Each is given once, at its first case.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use diptych_artifact::preprocessor::PreprocessorConfig;

use crate::TokenizedText;
use crate::tokenizer::Tokenizer;

/// The characters on each side of a token that a warning quotes.
const EXCERPT_CHARS: usize = 20;

/// The warnings that a preprocessor and its clones have still to give.
pub(crate) struct Notices {
    special_tokens: AtomicBool,
    casing: AtomicBool,
    quotes_texts: bool,
}

impl Notices {
    pub fn new(tokenizer: &Tokenizer, config: &PreprocessorConfig) -> Self {
        // Some uncased vocabularies, such as that of bert-base-chinese, come with settings that keep case.
        let lacks_capitals = ('A'..='Z').all(|c| tokenizer.token_to_id(&c.to_string()).is_none());
        let casing = (lacks_capitals && !config.lower_case).into();
        Self { special_tokens: true.into(), casing, quotes_texts: true }
    }

    /// The same warnings, for texts that must stay out of the log.
    pub fn without_quoting(self) -> Self {
        Self { quotes_texts: false, ..self }
    }

    /// `text` in quotes, or else `description`.
    fn quote(&self, text: &str, description: &str) -> String {
        if self.quotes_texts { format!("{text:?}") } else { description.to_owned() }
    }

    /// Warns if `text` spells out a special token, other than the one that is `expected`.
    pub fn check_special_tokens(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        tokens: &TokenizedText,
        expected: Option<i32>,
    ) {
        if !self.special_tokens.load(Relaxed) {
            return;
        }
        // The unknown token is special too, but it mostly stands for other text.
        let spelled = tokens.ids().iter().zip(tokens.offsets()).find(|&(&id, bytes)| {
            Some(id) != expected
                && tokenizer
                    .special_token(id)
                    .is_some_and(|name| text[bytes.clone()].trim() == name)
        });
        if let Some((_, bytes)) = spelled
            && self.special_tokens.swap(false, Relaxed)
        {
            log::warn!(
                "the model reads {} in {} as a special token and not as text, as transformers does; \
                 --split-special-tokens (`split_special_tokens` in Rust) keeps such tokens as text",
                text[bytes.clone()].trim(),
                self.quote(excerpt(text, bytes), "a text"),
            );
        }
    }

    /// Warns if a word of `text` is unknown only because of its capitals.
    pub fn check_casing(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        tokens: &TokenizedText,
        unknown: Option<i32>,
    ) {
        let Some(unknown) = unknown.filter(|_| self.casing.load(Relaxed)) else { return };
        let is_known_in_lower_case = |word: &&str| {
            word.contains(|c: char| c.is_ascii_uppercase())
                && tokenizer
                    .tokenize(&word.to_lowercase(), true)
                    .is_ok_and(|lowered| !lowered.ids().contains(&unknown))
        };
        let unknowns = tokens.ids().iter().zip(tokens.offsets()).filter(|&(&id, _)| id == unknown);
        if let Some(word) =
            unknowns.map(|(_, bytes)| &text[bytes.clone()]).find(is_known_in_lower_case)
            && self.casing.swap(false, Relaxed)
        {
            log::warn!(
                "{} is an unknown token, since the vocabulary has no capitals and the model does not \
                 lower-case; for a model that does, import its original checkpoint with --casing uncased \
                 (`ImportOptions::lower_case` in Rust)",
                self.quote(word, "a word with a capital letter"),
            );
        }
    }
}

fn excerpt<'t>(text: &'t str, bytes: &Range<usize>) -> &'t str {
    let before = text[..bytes.start].char_indices().nth_back(EXCERPT_CHARS - 1);
    let after = text[bytes.end..].char_indices().nth(EXCERPT_CHARS);
    &text[before.map_or(0, |(at, _)| at)..after.map_or(text.len(), |(at, _)| bytes.end + at)]
}
