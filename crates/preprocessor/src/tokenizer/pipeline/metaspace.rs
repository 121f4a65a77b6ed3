//! SentencePiece's pre-tokenizer, which splits a text into the words that Unigram cuts, and marks their starts.

use std::ops::Range;

use tokenizers::models::unigram::Unigram as UnigramModel;
use tokenizers::pre_tokenizers::metaspace::PrependScheme;
use tokenizers::{Model, PreTokenizerWrapper, SplitDelimiterBehavior};
use unicode_categories::UnicodeCategories;

use super::super::ascii::leading_letters;
use super::super::pieces::first_bytes;
use super::aligned::Aligned;
use super::cache::{Key, WordCache};
use super::classes::Classes;
use super::output::Output;
use super::unigram::Unigram;

const MARKER: char = '▁';

// What a character does.
const IN_WORD: u8 = 0;
/// It becomes the marker, and starts a word.
const MARKS: u8 = 1;
/// It ends a word, and is dropped.
const SEPARATES: u8 = 2;
const STANDS_ALONE: u8 = 3;

/// The stage before Metaspace.
#[derive(Clone, Copy)]
enum FirstSplit {
    None,
    Whitespace,
    Punctuation,
}

pub(super) struct Metaspace {
    first_split: FirstSplit,
    prepend_scheme: PrependScheme,
    classes: Classes,
    model: Unigram,
    cache: WordCache,
}

impl Metaspace {
    /// `None` unless `pre_tokenizer` is Metaspace, perhaps after a split at white space or punctuation, and the
    /// `model` is a plain one.
    pub fn new(pre_tokenizer: &PreTokenizerWrapper, model: &UnigramModel) -> Option<Self> {
        let stages = match pre_tokenizer {
            PreTokenizerWrapper::Sequence(stages) => stages.as_ref(),
            stage => std::slice::from_ref(stage),
        };
        let (PreTokenizerWrapper::Metaspace(options), earlier) = stages.split_last()? else {
            return None;
        };
        let first_split = match earlier {
            [] => FirstSplit::None,
            [PreTokenizerWrapper::WhitespaceSplit(_)] => FirstSplit::Whitespace,
            [PreTokenizerWrapper::Punctuation(split)]
                if split.behavior == SplitDelimiterBehavior::Isolated =>
            {
                FirstSplit::Punctuation
            }
            _ => return None,
        };
        if !options.split || options.get_replacement() != MARKER {
            return None;
        }
        Some(Self {
            first_split,
            prepend_scheme: options.prepend_scheme,
            classes: Classes::new(),
            model: Unigram::new(model)?,
            cache: WordCache::new(model.get_vocab_size()),
        })
    }

    /// Adds the tokens of these `bytes` of the output's stretch. Gives `None` if the output does.
    pub fn tokenize(&self, bytes: Range<usize>, output: &mut Output) -> Option<()> {
        let classify = |character| self.first_split.classify(character);
        let (text, mut end) = (&output.stretch.text()[..bytes.end], bytes.start);
        let (mut word, mut lattice, mut pieces) = (String::new(), Vec::new(), Vec::new());
        while let Some(first) = text[end..].chars().next() {
            let (start, class) = (end, self.classes.get(first, classify));
            end += first.len_utf8();
            if class == SEPARATES {
                continue;
            }
            let body = if class == MARKS { end } else { start };
            if class != STANDS_ALONE {
                end += leading_letters(first_bytes(&text.as_bytes()[end..]));
                end = self.classes.end_of_run(text, end, IN_WORD, classify);
            }

            let is_marked = class == MARKS || self.prepends(output.stretch, start);
            let key = Key::new(&text.as_bytes()[body..], end - body, is_marked);
            self.cache.cut(key, &mut pieces, |pieces| {
                word.clear();
                word.extend(is_marked.then_some(MARKER));
                word.push_str(&text[body..end]);
                self.model.cut(&word, &mut lattice, pieces);
                Some(())
            })?;
            // A marker that was added counts as part of the first character.
            let marker_bytes = if is_marked { MARKER.len_utf8() } else { 0 };
            output.push_word(&pieces, |byte| {
                byte.checked_sub(marker_bytes).map_or(start, |byte| body + byte)
            })?;
        }
        Some(())
    }

    /// Whether the word at byte `at`, which has no marker of its own, is given one.
    #[inline]
    fn prepends(&self, stretch: &Aligned, at: usize) -> bool {
        match self.prepend_scheme {
            PrependScheme::Always => true,
            PrependScheme::First => stretch.source(at, at).start == 0,
            PrependScheme::Never => false,
        }
    }
}

impl FirstSplit {
    fn classify(self, character: char) -> u8 {
        match self {
            Self::Whitespace if character.is_whitespace() => SEPARATES,
            Self::Punctuation if character.is_ascii_punctuation() || character.is_punctuation() => {
                STANDS_ALONE
            }
            _ if character == ' ' || character == MARKER => MARKS,
            _ => IN_WORD,
        }
    }
}
