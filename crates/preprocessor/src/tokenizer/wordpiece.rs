//! BERT's tokenizer in one pass over the text, with the same results as the `tokenizers` crate's stages.
//! It takes its Unicode tables from the same crates as they do.

use std::ops::Range;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use aho_corasick::AhoCorasick;
use tokenizers::{ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};
use unicode_categories::UnicodeCategories;
use unicode_normalization_alignments::char::{canonical_combining_class, decompose_canonical};

use super::ascii;
use super::offsets::TokenSink;
use super::pieces::{SHORT, first_bytes};
use super::speller::{Speller, Word};

// What a character does. One that is a word and a token by itself has that token's id instead.
const UNSEEN: i32 = -1;
const SPACE: i32 = -2;
/// It may be part of a longer word, or needs more than a look-up.
const OTHER: i32 = -3;

pub(super) struct FastWordPiece {
    lower_case: bool,
    strip_accents: bool,
    split_ideographs: bool,
    max_word_chars: usize,
    speller: Speller,
    added_tokens: AhoCorasick,
    /// What each character of the Basic Multilingual Plane does, noted when it is first met.
    roles: Box<[AtomicI32]>,
}

impl FastWordPiece {
    /// `None` unless `tokenizer` is a plain BERT one.
    pub fn new(tokenizer: &Tokenizer) -> Option<Self> {
        let (
            Some(NormalizerWrapper::BertNormalizer(normalizer)),
            Some(PreTokenizerWrapper::BertPreTokenizer(_)),
            ModelWrapper::WordPiece(model),
        ) = (tokenizer.get_normalizer(), tokenizer.get_pre_tokenizer(), tokenizer.get_model())
        else {
            return None;
        };
        let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
        if !normalizer.clean_text || added.values().any(|token| token.normalized) {
            return None;
        }
        Some(Self {
            lower_case: normalizer.lowercase,
            strip_accents: normalizer.strip_accents.unwrap_or(normalizer.lowercase),
            split_ideographs: normalizer.handle_chinese_chars,
            max_word_chars: model.max_input_chars_per_word,
            speller: Speller::new(model)?,
            added_tokens: AhoCorasick::new(added.values().map(|token| &token.content)).ok()?,
            roles: std::iter::repeat_with(|| AtomicI32::new(UNSEEN)).take(1 << 16).collect(),
        })
    }

    /// Tokenizes `chunk`, which starts at byte `start` of the sink's text. Gives `None`, perhaps after some tokens, for
    /// the rare chunk that needs more than one pass: one with an added token, or with marks that NFD would reorder.
    pub fn tokenize(&self, chunk: &str, start: usize, sink: &mut TokenSink) -> Option<()> {
        if self.added_tokens.is_match(chunk) {
            return None;
        }
        let mut word = Word::default();
        let mut at = 0;
        while let Some(character) = chunk[at..].chars().next() {
            if word.text.is_empty()
                && character.is_ascii_alphanumeric()
                && let Some(length) = self.push_ascii_word(&chunk[at..], start + at, sink)
            {
                at += length;
                continue;
            }
            let source = start + at..start + at + character.len_utf8();
            at += character.len_utf8();
            match self.role(character) {
                OTHER => self.add(character, &source, &mut word, sink)?,
                SPACE => self.end_word(&mut word, sink),
                id => {
                    self.end_word(&mut word, sink);
                    sink.push_exact(id, source, true);
                }
            }
        }
        self.end_word(&mut word, sink);
        Some(())
    }

    /// If `text` starts with a short word of ASCII letters and digits, pushes it and gives its length.
    #[inline]
    fn push_ascii_word(&self, text: &str, start: usize, sink: &mut TokenSink) -> Option<usize> {
        let mut bytes = first_bytes(text.as_bytes());
        let length = ascii::leading_alphanumerics(bytes);
        let goes_on = text[length..].chars().next().is_some_and(|next| self.role(next) == OTHER);
        if goes_on || length > self.max_word_chars.min(SHORT) {
            return None;
        }
        if self.lower_case {
            bytes |= ascii::LOWER_CASE;
        }
        let (before, mut done) = (sink.len(), 0);
        while done < length {
            let pieces =
                if done == 0 { &self.speller.first_pieces } else { &self.speller.later_pieces };
            let Some((id, size)) = pieces.longest_short_prefix(bytes >> (8 * done), length - done)
            else {
                sink.truncate(before);
                sink.push_exact(self.speller.unknown_id, start..start + length, true);
                break;
            };
            sink.push_exact(id, start + done..start + done + size, done == 0);
            done += size;
        }
        Some(length)
    }

    #[inline]
    fn role(&self, character: char) -> i32 {
        let Some(noted) = self.roles.get(character as usize) else { return OTHER };
        if noted.load(Relaxed) == UNSEEN {
            noted.store(self.find_role(character), Relaxed);
        }
        noted.load(Relaxed)
    }

    /// Sees what the character does between two letters.
    #[cold]
    fn find_role(&self, character: char) -> i32 {
        let text = format!("a{character}a");
        let (mut word, mut sink) = (Word::default(), TokenSink::new(&text));
        for (at, character) in text.char_indices() {
            if self.add(character, &(at..at + character.len_utf8()), &mut word, &mut sink).is_none()
            {
                return OTHER;
            }
        }
        self.end_word(&mut word, &mut sink);
        let tokens = sink.finish();
        let own = 1..text.len() - 1;
        match (tokens.ids(), tokens.word_ids()) {
            ([_, _], [0, 1]) if character.is_whitespace() => SPACE,
            (&[_, id, _], [0, 1, 2]) if tokens.offsets()[1] == own && !character.is_mark() => id,
            _ => OTHER,
        }
    }

    /// Normalizes any character, and adds it to the word or ends the word with it.
    fn add(
        &self,
        character: char,
        source: &Range<usize>,
        word: &mut Word,
        sink: &mut TokenSink,
    ) -> Option<()> {
        if is_deleted(character) {
            return Some(());
        }
        let stands_alone = self.split_ideographs && is_ideograph(character);
        if stands_alone {
            self.end_word(word, sink);
        }
        let mut would_reorder = false;
        if self.strip_accents && !character.is_ascii() {
            decompose_canonical(character, |part| {
                if stands_alone || !part.is_mark_nonspacing() {
                    would_reorder |= canonical_combining_class(part) != 0;
                    self.add_cased(part, source, word, sink);
                }
            });
        } else {
            self.add_cased(character, source, word, sink);
        }
        if stands_alone {
            self.end_word(word, sink);
        }
        (!would_reorder).then_some(())
    }

    fn add_cased(
        &self,
        character: char,
        source: &Range<usize>,
        word: &mut Word,
        sink: &mut TokenSink,
    ) {
        if self.lower_case {
            character
                .to_lowercase()
                .for_each(|lower| self.add_normalized(lower, source, word, sink));
        } else {
            self.add_normalized(character, source, word, sink);
        }
    }

    fn add_normalized(
        &self,
        character: char,
        source: &Range<usize>,
        word: &mut Word,
        sink: &mut TokenSink,
    ) {
        if character.is_whitespace() {
            self.end_word(word, sink);
        } else if is_punctuation(character) {
            self.end_word(word, sink);
            word.push(character, source.clone());
            self.end_word(word, sink);
        } else {
            word.push(character, source.clone());
        }
    }

    #[inline]
    fn end_word(&self, word: &mut Word, sink: &mut TokenSink) {
        if !word.text.is_empty() {
            self.push_word(word, sink);
        }
    }

    fn push_word(&self, word: &mut Word, sink: &mut TokenSink) {
        self.speller.spell(word, word.chars > self.max_word_chars, sink, TokenSink::push);
        word.clear();
    }
}

// The category tables are searched, not indexed, so the commonest characters are settled first.

fn is_deleted(character: char) -> bool {
    match character {
        '\t' | '\n' | '\r' | ' '..='~' => false,
        '\u{fffd}' => true,
        _ => !is_ideograph(character) && character.is_other(),
    }
}

fn is_punctuation(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_punctuation();
    }
    !is_ideograph(character) && character.is_punctuation()
}

/// Hugging Face's ranges, of which the sixth starts later than the original BERT's.
fn is_ideograph(character: char) -> bool {
    super::unicode::is_ideograph(character) && !('\u{2b820}'..'\u{2b920}').contains(&character)
}
