//! GPT-2's pre-tokenizer, which splits a text into the words that byte-level BPE cuts.

use std::ops::Range;
use std::sync::LazyLock;

use tokenizers::models::bpe::BPE;
use tokenizers::{Model, PreTokenizerWrapper};

use super::super::ascii::leading_letters;
use super::super::pieces::first_bytes;
use super::super::unicode::CharacterSet;
use super::bpe::{Bpe, Symbols};
use super::cache::{Key, WordCache};
use super::classes::Classes;
use super::output::Output;

const CONTRACTIONS: [&str; 7] = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"];

const LETTER: u8 = 0;
const NUMBER: u8 = 1;
const SPACE: u8 = 2;
const OTHER: u8 = 3;

pub(super) struct ByteLevel {
    add_prefix_space: bool,
    classes: Classes,
    model: Bpe,
    cache: WordCache,
}

impl ByteLevel {
    /// `None` unless `pre_tokenizer` is GPT-2's and the `model`, which was read from `json`, is a plain one.
    pub fn new(pre_tokenizer: &PreTokenizerWrapper, model: &BPE, json: &str) -> Option<Self> {
        match pre_tokenizer {
            PreTokenizerWrapper::ByteLevel(options) if options.use_regex => Some(Self {
                add_prefix_space: options.add_prefix_space,
                classes: Classes::new(),
                model: Bpe::new(model, json)?,
                cache: WordCache::new(model.get_vocab_size()),
            }),
            _ => None,
        }
    }

    /// Adds the tokens of these `bytes` of the output's stretch. Gives `None` if the model or the output does.
    pub fn tokenize(&self, bytes: Range<usize>, output: &mut Output) -> Option<()> {
        let mut text = &output.stretch.text()[bytes.clone()];
        let prefixed =
            (self.add_prefix_space && !text.starts_with(' ')).then(|| format!(" {text}"));
        text = prefixed.as_deref().unwrap_or(text);
        // The added space counts as part of the first character.
        let in_stretch = |at: usize| bytes.start + at.saturating_sub(prefixed.is_some().into());

        let (mut symbols, mut pieces) = (Symbols::default(), Vec::new());
        let mut word = 0;
        while let Some(length) = self.word_length(&text[word..]) {
            let rest = &text.as_bytes()[word..];
            self.cache.cut(Key::new(rest, length, false), &mut pieces, |pieces| {
                self.model.cut(&rest[..length], &mut symbols, pieces)
            })?;
            output.push_word(&pieces, |byte| in_stretch(word + byte))?;
            word += length;
        }
        Some(())
    }

    /// The length of the first word of `text`: a contraction, a run of one class with the space before it, or a run of
    /// white space.
    #[inline]
    fn word_length(&self, text: &str) -> Option<usize> {
        if text.starts_with('\'')
            && let Some(contraction) = CONTRACTIONS.iter().find(|&each| text.starts_with(each))
        {
            return Some(contraction.len());
        }
        let start = usize::from(text.len() > 1 && text.starts_with(' '));
        let class = self.classes.get(text[start..].chars().next()?, classify);
        let known = start + leading_letters(first_bytes(&text.as_bytes()[start..]));
        let end = self.classes.end_of_run(text, known, class, classify);
        if class != SPACE || end == text.len() {
            return Some(end);
        }
        // White space leaves its last character to the next word, unless it has no other.
        Some(Some(text.floor_char_boundary(end - 1)).filter(|&last| last > 0).unwrap_or(end))
    }
}

/// These sets are those of the regular expression in `tokenizers`, which takes them from the same crate.
fn classify(character: char) -> u8 {
    static LETTERS: LazyLock<CharacterSet> = LazyLock::new(|| CharacterSet::new(r"\p{L}"));
    static NUMBERS: LazyLock<CharacterSet> = LazyLock::new(|| CharacterSet::new(r"\p{N}"));
    match character {
        _ if character.is_whitespace() => SPACE,
        _ if LETTERS.contains(character) => LETTER,
        _ if NUMBERS.contains(character) => NUMBER,
        _ => OTHER,
    }
}
