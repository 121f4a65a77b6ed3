//! Finds added tokens, such as `[MASK]` and ModernBERT's runs of spaces, in a text.

use std::ops::Range;

use ahash::AHashSet;
use aho_corasick::{AhoCorasick, MatchKind};
use regex_syntax::is_word_character;
use tokenizers::{AddedToken, AddedVocabulary};

pub(super) struct AddedTokens {
    matcher: AhoCorasick,
    /// The id and the settings of each of the matcher's patterns.
    tokens: Vec<(i32, AddedToken)>,
}

impl AddedTokens {
    /// The tokens of `added` that are `normalized`, or those that are not. `None` if normalizing leaves one empty, or
    /// two the same.
    pub fn new(added: &AddedVocabulary, normalized: bool) -> Option<Self> {
        let (mut patterns, mut tokens) = (Vec::new(), Vec::new());
        for (&id, token) in added.get_added_tokens_decoder() {
            if token.normalized == normalized {
                let content = token.content.clone();
                let special = added.is_special_token(&content);
                patterns.push(if normalized { added.simple_id_to_token(id)? } else { content });
                tokens.push((id.try_into().ok()?, token.clone().special(special)));
            }
        }
        let distinct: AHashSet<_> = patterns.iter().filter(|pattern| !pattern.is_empty()).collect();
        if distinct.len() < patterns.len() {
            return None;
        }
        let matcher =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns);
        Some(Self { matcher: matcher.ok()?, tokens })
    }

    /// Hands `emit` each added token in `text` with its id, and each stretch around them with none.
    ///
    /// Gives `None` if `emit` does, or if a token starts in the spaces that the one before it took.
    pub fn split(
        &self,
        text: &str,
        skips_special: bool,
        mut emit: impl FnMut(Range<usize>, Option<i32>) -> Option<()>,
    ) -> Option<()> {
        let mut done = 0;
        let searched = if self.tokens.is_empty() { "" } else { text };
        for found in self.matcher.find_iter(searched) {
            let (id, token) = &self.tokens[found.pattern()];
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            let is_in_word =
                || before.ends_with(is_word_character) || after.starts_with(is_word_character);
            if (skips_special && token.special) || (token.single_word && is_in_word()) {
                continue;
            }
            let before = before.get(done..)?;
            let start = done + if token.lstrip { before.trim_end() } else { before }.len();
            if done < start {
                emit(done..start, None)?;
            }
            done = text.len() - if token.rstrip { after.trim_start() } else { after }.len();
            emit(start..done, Some(*id))?;
        }
        if done < text.len() {
            emit(done..text.len(), None)?;
        }
        Some(())
    }
}
