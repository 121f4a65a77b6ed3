//! The Unicode properties and mappings of Google's tokenizers.
//!
//! They are held to one version of Unicode, so that newer tables in a dependency do not give a new character other ids.

use std::sync::LazyLock;

use caseless::Caseless;
use regex_syntax::hir::{Class, HirKind};
use unicode_normalization::UnicodeNormalization;

/// The Unicode version of TF Text's regular expressions.
const CATEGORY_VERSION: &str = "15.1";
/// The Unicode version of TF Text's normalizer.
const MAPPING_VERSION: &str = "16.0";

static CONTROLS: LazyLock<CharacterSet> = LazyLock::new(|| category(r"\p{Cc}\p{Cf}"));
static PUNCTUATION: LazyLock<CharacterSet> = LazyLock::new(|| category(r"\p{P}"));
/// Unicode 16 moved U+1171E out of the category.
static ACCENTS: LazyLock<CharacterSet> = LazyLock::new(|| category(r"\p{Mn}\x{1171E}"));
static IGNORABLE: LazyLock<CharacterSet> =
    LazyLock::new(|| CharacterSet::new(r"\p{Default_Ignorable_Code_Point}"));
static MAPPED: LazyLock<CharacterSet> =
    LazyLock::new(|| CharacterSet::new(&format!(r"\p{{Age={MAPPING_VERSION}}}")));

/// Sorted ranges, with both ends included.
pub(super) struct CharacterSet(Vec<(char, char)>);

impl CharacterSet {
    pub fn new(pattern: &str) -> Self {
        let parsed = regex_syntax::parse(pattern).expect("the patterns are valid");
        let HirKind::Class(Class::Unicode(class)) = parsed.kind() else {
            unreachable!("each pattern is one class")
        };
        Self(class.iter().map(|range| (range.start(), range.end())).collect())
    }

    pub fn contains(&self, character: char) -> bool {
        let index = self.0.partition_point(|&(_, end)| end < character);
        self.0.get(index).is_some_and(|&(start, _)| start <= character)
    }
}

fn category(members: &str) -> CharacterSet {
    CharacterSet::new(&format!(r"[[{members}]&&\p{{Age={CATEGORY_VERSION}}}]"))
}

/// The categories Cc and Cf.
pub(super) fn is_control(character: char) -> bool {
    if character.is_ascii() { character.is_ascii_control() } else { CONTROLS.contains(character) }
}

/// The categories P*, and ASCII's symbols.
pub fn is_punctuation(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_punctuation();
    }
    PUNCTUATION.contains(character)
}

/// The category Mn.
pub(super) fn is_accent(character: char) -> bool {
    !character.is_ascii() && ACCENTS.contains(character)
}

/// The ranges that BERT calls Chinese characters.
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

/// Whether the character is old enough to have a case or a decomposition.
pub(super) fn is_mapped(character: char) -> bool {
    character.is_ascii() || MAPPED.contains(character)
}

/// The character's NFKC_Casefold, decomposed.
pub(super) fn fold(character: char, mut emit: impl FnMut(char)) {
    if character.is_ascii() {
        emit(character.to_ascii_lowercase());
    } else if ('\u{4e00}'..='\u{9fff}').contains(&character) {
        emit(character);
    } else if is_mapped(character) {
        // Unicode's compatibility caseless match (D146): folding can undo a normal form, and the reverse.
        let folded = character.nfd().default_case_fold().nfkd().default_case_fold().nfkd();
        folded.filter(|&part| !IGNORABLE.contains(part)).for_each(emit);
    } else if !IGNORABLE.contains(character) {
        emit(character);
    }
}
