//! BERT's tokenizer in one pass over the text, with the same results as the `tokenizers` crate's stages.
//! It takes its Unicode tables from the same crates as they do.

use std::ops::Range;

use ahash::AHashMap;
use aho_corasick::AhoCorasick;
use tokenizers::{ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};
use unicode_categories::UnicodeCategories;
use unicode_normalization_alignments::char::{canonical_combining_class, decompose_canonical};

use super::offsets::TokenSink;

pub(super) struct FastWordPiece {
    lower_case: bool,
    strip_accents: bool,
    split_ideographs: bool,
    max_word_chars: usize,
    unknown_id: i32,
    first_pieces: Pieces,
    /// Keyed without the `##`.
    later_pieces: Pieces,
    added_tokens: AhoCorasick,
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
        let (mut first_pieces, mut later_pieces) = (Pieces::default(), Pieces::default());
        for (piece, id) in tokenizer.get_vocab(false) {
            let id = id.try_into().ok()?;
            if let Some(rest) = piece.strip_prefix(&model.continuing_subword_prefix) {
                later_pieces.insert(rest.into(), id);
            }
            first_pieces.insert(piece.into(), id);
        }
        Some(Self {
            lower_case: normalizer.lowercase,
            strip_accents: normalizer.strip_accents.unwrap_or(normalizer.lowercase),
            split_ideographs: normalizer.handle_chinese_chars,
            max_word_chars: model.max_input_chars_per_word,
            unknown_id: *first_pieces.ids.get(model.unk_token.as_str())?,
            first_pieces,
            later_pieces,
            added_tokens: AhoCorasick::new(added.values().map(|token| &token.content)).ok()?,
        })
    }

    /// Tokenizes `chunk`, which starts at byte `start` of the sink's text. Gives `None`, perhaps after some tokens, for
    /// the rare chunk that needs more than one pass: one with an added token, or with marks that NFD would reorder.
    pub fn tokenize(&self, chunk: &str, start: usize, sink: &mut TokenSink) -> Option<()> {
        if self.added_tokens.is_match(chunk) {
            return None;
        }
        let mut word = Word::default();
        let mut decomposed = Vec::new();
        for (at, character) in chunk.char_indices() {
            let source = start + at..start + at + character.len_utf8();
            if character.is_ascii_alphanumeric() {
                word.push(
                    if self.lower_case { character.to_ascii_lowercase() } else { character },
                    source,
                );
                continue;
            }
            if is_deleted(character) {
                continue;
            }
            let stands_alone = self.split_ideographs && is_ideograph(character);
            if stands_alone {
                self.end_word(&mut word, sink);
            }
            if self.strip_accents && !character.is_ascii() {
                decompose_canonical(character, |part| decomposed.push(part));
                for part in
                    decomposed.drain(..).filter(|part| stands_alone || !part.is_mark_nonspacing())
                {
                    if canonical_combining_class(part) != 0 {
                        return None;
                    }
                    self.add_cased(part, &source, &mut word, sink);
                }
            } else {
                self.add_cased(character, &source, &mut word, sink);
            }
            if stands_alone {
                self.end_word(&mut word, sink);
            }
        }
        self.end_word(&mut word, sink);
        Some(())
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

    fn end_word(&self, word: &mut Word, sink: &mut TokenSink) {
        if word.text.is_empty() {
            return;
        }
        let before = sink.len();
        if word.chars > self.max_word_chars || self.push_pieces(word, sink).is_none() {
            sink.truncate(before);
            sink.push(self.unknown_id, word.source(0..word.text.len()), true);
        }
        word.clear();
    }

    /// Takes the longest piece from the left, again and again. Gives `None` if some part of the word has no piece.
    fn push_pieces(&self, word: &Word, sink: &mut TokenSink) -> Option<()> {
        let mut start = 0;
        while start < word.text.len() {
            let pieces = if start == 0 { &self.first_pieces } else { &self.later_pieces };
            let (id, length) = pieces.longest_prefix(&word.text[start..])?;
            sink.push(id, word.source(start..start + length), start == 0);
            start += length;
        }
        Some(())
    }
}

#[derive(Default)]
struct Pieces {
    ids: AHashMap<Box<str>, i32>,
    longest: usize,
}

impl Pieces {
    fn insert(&mut self, piece: Box<str>, id: i32) {
        self.longest = self.longest.max(piece.len());
        self.ids.insert(piece, id);
    }

    fn longest_prefix(&self, text: &str) -> Option<(i32, usize)> {
        (1..=text.len().min(self.longest))
            .rev()
            .find_map(|length| Some((*self.ids.get(text.get(..length)?)?, length)))
    }
}

/// A normalized word, and where each of its bytes came from.
#[derive(Default)]
struct Word {
    text: String,
    sources: Vec<Range<usize>>,
    chars: usize,
}

impl Word {
    fn push(&mut self, character: char, source: Range<usize>) {
        self.text.push(character);
        self.sources.resize(self.text.len(), source);
        self.chars += 1;
    }

    fn source(&self, bytes: Range<usize>) -> Range<usize> {
        self.sources[bytes.start].start..self.sources[bytes.end - 1].end
    }

    fn clear(&mut self) {
        self.text.clear();
        self.sources.clear();
        self.chars = 0;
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
    matches!(
        u32::from(character),
        0x4E00..=0x9FFF
            | 0x3400..=0x4DBF
            | 0x20000..=0x2A6DF
            | 0x2A700..=0x2B73F
            | 0x2B740..=0x2B81F
            | 0x2B920..=0x2CEAF
            | 0xF900..=0xFAFF
            | 0x2F800..=0x2FA1F
    )
}
