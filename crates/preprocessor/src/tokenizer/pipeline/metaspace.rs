//! SentencePiece's pre-tokenizer, which splits a text into the words that Unigram cuts, and marks their starts.

use std::ops::Range;

use tokenizers::models::unigram::Unigram as UnigramModel;
use tokenizers::pre_tokenizers::metaspace::PrependScheme;
use tokenizers::{PreTokenizerWrapper, SplitDelimiterBehavior};
use unicode_categories::UnicodeCategories;

use super::super::overlaps::Token;
use super::super::special::SpecialTokens;
use super::Piece;
use super::aligned::Aligned;
use super::classes::Classes;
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
        let (prepend_scheme, model) = (options.prepend_scheme, Unigram::new(model)?);
        Some(Self { first_split, prepend_scheme, classes: Classes::new(), model })
    }

    /// Adds the tokens of these `bytes` of `stretch`. Gives `None` if a word spells out a special token that is to be
    /// kept `as_text`.
    pub fn tokenize(
        &self,
        stretch: &Aligned,
        bytes: Range<usize>,
        as_text: Option<&SpecialTokens>,
        tokens: &mut Vec<Token>,
    ) -> Option<()> {
        let classify = |character| self.first_split.classify(character);
        let (text, mut next) = (&stretch.text()[..bytes.end], bytes.start);
        let (mut word, mut lattice, mut pieces) =
            (String::with_capacity(32), Vec::new(), Vec::new());
        while let Some(first) = text[next..].chars().next() {
            let (at, second) = (next, next + first.len_utf8());
            let class = self.classes.get(first, classify);
            next = match class {
                SEPARATES | STANDS_ALONE => second,
                _ => self.classes.end_of_run(text, second, IN_WORD, classify),
            };
            if class == SEPARATES {
                continue;
            }

            word.clear();
            if class == MARKS || self.prepends(stretch, at) {
                word.push(MARKER);
            }
            let (marker_bytes, body) = (word.len(), if class == MARKS { second } else { at });
            word.push_str(&text[body..next]);
            // A marker that was added counts as part of the first character.
            let in_stretch =
                |byte: usize| byte.checked_sub(marker_bytes).map_or(at, |byte| body + byte);

            self.model.cut(&word, &mut lattice, &mut pieces)?;
            let mut start = 0;
            for &Piece { id, end } in &pieces {
                if as_text.is_some_and(|special| special.name(id) == Some(&word[start..end])) {
                    return None;
                }
                let bytes = stretch.source(in_stretch(start), in_stretch(end - 1));
                tokens.push(Token { id, bytes, starts_word: start == 0 });
                start = end;
            }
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
