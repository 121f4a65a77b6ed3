//! Classes of characters, as patterns for RE2 and for `tokenizers`.
//!
//! `tokenizers` has older Unicode tables than RE2, so its classes are spelled out from those tables.

use std::fmt::Write;

use unicode_categories::UnicodeCategories;

/// What is a word by itself in Google's dialects. All of ASCII's symbols count as punctuation.
pub fn google_lone() -> String {
    r"[!-/:-@\[-`{-~\p{P}]|".to_owned() + &ideographs(0x2B820)
}

pub fn hugging_face_ideographs() -> String {
    ideographs(0x2B920)
}

/// The CJK ideographs, with the start of the sixth range, on which the dialects differ.
fn ideographs(sixth_start: u32) -> String {
    let before = r"\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B73F}\x{2B740}-\x{2B81F}";
    format!(
        r"[{before}\x{{{sixth_start:X}}}-\x{{2CEAF}}\x{{F900}}-\x{{FAFF}}\x{{2F800}}-\x{{2FA1F}}]"
    )
}

pub fn whitespace() -> String {
    class(char::is_whitespace)
}

pub fn hugging_face_deleted() -> String {
    let is_deleted = |c: char| c == '\u{fffd}' || c.is_other() && !matches!(c, '\t' | '\n' | '\r');
    class(is_deleted) + r"|\p{Co}"
}

pub fn hugging_face_accents() -> String {
    class(char::is_mark_nonspacing)
}

pub fn hugging_face_punctuation() -> String {
    class(|c| c.is_ascii_punctuation() || c.is_punctuation())
}

/// A pattern that matches only `text`.
pub fn literal(text: &str) -> String {
    text.chars().map(|c| format!(r"\x{{{:X}}}", u32::from(c))).collect()
}

/// The planes that are skipped hold only ideographs and private use.
fn class(holds: impl Fn(char) -> bool) -> String {
    let mut members = ('\0'..'\u{20000}')
        .chain('\u{e0000}'..'\u{e1000}')
        .filter(|&c| holds(c))
        .map(u32::from)
        .peekable();
    let mut ranges = String::new();
    while let Some(first) = members.next() {
        let mut last = first;
        while let Some(next) = members.next_if_eq(&(last + 1)) {
            last = next;
        }
        write!(ranges, r"\x{{{first:X}}}-\x{{{last:X}}}").expect("a string takes any text");
    }
    format!("[{ranges}]")
}
