//! The units in which texts are compared: words, and single characters where words have no spaces.
//!
//! Comparing English by its letters would not do, since any two long texts share most of theirs.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

/// What a [`Unit`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A run of letters and digits.
    Word,
    /// A character of a script that has no spaces.
    Unspaced,
    /// Any other character that is not a space.
    Punctuation,
}

/// A word or a single character.
#[derive(Clone, Debug)]
pub struct Unit {
    /// Where it is in the text.
    pub bytes: Range<usize>,
    /// What it is.
    pub kind: Kind,
    /// A 64-bit hash that ignores case and the width of Latin letters and digits. It may differ between builds, so never save it.
    pub key: u64,
}

/// The units of `text`, in order.
pub fn units(text: &str) -> impl Iterator<Item = Unit> {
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

/// The terms that BM25 counts among a text's `units`, each as one unit or two: words, and pairs of neighbouring
/// characters of an unspaced script. A character with no such neighbour is a term by itself.
pub fn terms(units: &[Unit]) -> impl Iterator<Item = &[Unit]> {
    units
        .chunk_by(|a, b| a.kind == Kind::Unspaced && b.kind == Kind::Unspaced)
        .filter(|run| run[0].kind != Kind::Punctuation)
        .flat_map(|run| run.windows(run.len().min(2)))
}

/// The keys of a text's words and characters, without its punctuation.
pub fn content_keys(text: &str) -> impl Iterator<Item = u64> {
    units(text).filter(|unit| unit.kind != Kind::Punctuation).map(|unit| unit.key)
}

/// A text's letters and digits alone, in lower case and in their narrow forms.
pub fn fold(text: &str) -> String {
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

/// Whether this is a Chinese character. The ranges are those of DuReader's scoring script, which a score must follow.
pub fn is_ideograph(character: char) -> bool {
    matches!(
        u32::from(character),
        0x4E00..=0x9FFF
            | 0x3400..=0x4DBF
            | 0x20000..=0x2A6DF
            | 0x2A700..=0x2CEAF
            | 0xF900..=0xFAFF
            | 0x2F800..=0x2FA1F
    )
}

/// Whether this is a character of a script that has no spaces between its words.
pub fn is_unspaced(character: char) -> bool {
    // Thai and Lao, then Japanese kana.
    is_ideograph(character) || matches!(character, '\u{E00}'..='\u{EFF}' | '\u{3041}'..='\u{30FA}')
}

fn kind_of(character: char) -> Kind {
    match character {
        _ if is_unspaced(character) => Kind::Unspaced,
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
