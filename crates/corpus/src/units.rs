//! The units in which texts are compared: words, and single characters where words have no spaces.
//!
//! Comparing English by its letters would not do, since any two long texts share most of theirs.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use diptych_qa::metrics::is_ideograph;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    /// A character of a script that has no spaces.
    Unspaced,
    Punctuation,
}

#[derive(Clone, Debug)]
pub(crate) struct Unit {
    pub bytes: Range<usize>,
    pub kind: Kind,
    /// A 64-bit hash that ignores case and the width of Latin letters and digits.
    pub key: u64,
}

pub(crate) fn units(text: &str) -> impl Iterator<Item = Unit> {
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = characters.find(|(_, character)| !character.is_whitespace())?;
        let (kind, mut end) = (kind_of(first), start + first.len_utf8());
        if kind != Kind::Word {
            return Some(Unit { bytes: start..end, kind, key: narrow(first).into() });
        }
        let mut hasher = DefaultHasher::new();
        let mut add = |letter: char| {
            narrow(letter).to_lowercase().for_each(|lower| hasher.write_u32(lower.into()))
        };
        add(first);
        while let Some((at, letter)) = characters.next_if(|&(_, next)| kind_of(next) == Kind::Word)
        {
            add(letter);
            end = at + letter.len_utf8();
        }
        Some(Unit { bytes: start..end, kind, key: hasher.finish() })
    })
}

/// The keys of a text's words and characters, without its punctuation.
pub(crate) fn content_keys(text: &str) -> impl Iterator<Item = u64> {
    units(text).filter(|unit| unit.kind != Kind::Punctuation).map(|unit| unit.key)
}

/// A text's letters and digits alone, in lower case and in their narrow forms.
pub(crate) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii() {
            folded
                .extend(character.is_ascii_alphanumeric().then(|| character.to_ascii_lowercase()));
        } else if is_ideograph(character) {
            folded.push(character);
        } else if character.is_alphanumeric() {
            folded.extend(narrow(character).to_lowercase());
        }
    }
    folded
}

fn kind_of(character: char) -> Kind {
    // Thai and Lao, then Japanese kana.
    let is_unspaced = is_ideograph(character)
        || matches!(character, '\u{E00}'..='\u{EFF}' | '\u{3041}'..='\u{30FA}');
    match character {
        _ if is_unspaced => Kind::Unspaced,
        '\u{300}'..='\u{36F}' => Kind::Word, // Combining accents.
        _ if character.is_alphanumeric() => Kind::Word,
        _ => Kind::Punctuation,
    }
}

/// The ASCII character of which this is the full-width form, or else itself.
fn narrow(character: char) -> char {
    match character {
        '！'..='～' => char::from_u32(u32::from(character) - 0xFEE0).unwrap_or(character),
        _ => character,
    }
}
