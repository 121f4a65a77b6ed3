//! Classes of characters, as patterns for RE2 and for `tokenizers`.
//!
//! `tokenizers` has older Unicode tables than RE2, so its classes are spelled out from those tables.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition};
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

/// What `StripAccents` removes, which is every kind of mark.
pub fn hugging_face_marks() -> String {
    class(unicode_normalization_alignments::char::is_combining_mark)
}

pub fn hugging_face_punctuation() -> String {
    class(|c| c.is_ascii_punctuation() || c.is_punctuation())
}

/// A pattern that matches only `text`.
pub fn literal(text: &str) -> String {
    text.chars().map(|c| format!(r"\x{{{:X}}}", u32::from(c))).collect()
}

/// The same pattern in RE2's syntax, with its classes spelled out, since RE2's `\s` and `\w` hold only ASCII.
///
/// It is `None` if the pattern looks around, has `^` or `$`, or can match an empty string, at which libraries differ.
pub fn for_re2(pattern: &str) -> Option<String> {
    let parsed = ParserBuilder::new().multi_line(true).build().parse(pattern).ok()?;
    parsed.properties().minimum_len().filter(|&length| length > 0).and(spelled(&parsed))
}

fn spelled(pattern: &Hir) -> Option<String> {
    /// RE2's limit on a counted repetition.
    const MAX_COUNT: u32 = 1000;
    let all = |parts: &[Hir]| parts.iter().map(spelled).collect::<Option<Vec<_>>>();
    Some(match pattern.kind() {
        HirKind::Empty => String::new(),
        HirKind::Literal(bytes) => literal(str::from_utf8(&bytes.0).ok()?),
        HirKind::Class(Class::Unicode(members)) => spelled_class(members),
        HirKind::Look(Look::Start) => r"\A".into(),
        HirKind::Look(Look::End) => r"\z".into(),
        HirKind::Repetition(Repetition { min, max, greedy, sub })
            if max.unwrap_or(*min) <= MAX_COUNT =>
        {
            let max = max.map(|max| max.to_string()).unwrap_or_default();
            format!("(?:{}){{{min},{max}}}{}", spelled(sub)?, if *greedy { "" } else { "?" })
        }
        HirKind::Capture(group) => spelled(&group.sub)?,
        HirKind::Concat(parts) => all(parts)?.concat(),
        HirKind::Alternation(parts) => format!("(?:{})", all(parts)?.join("|")),
        _ => return None,
    })
}

/// A pattern that matches any one of `members`, of which there must be some.
pub fn any_of(members: impl IntoIterator<Item = char>) -> String {
    spelled_class(&ClassUnicode::new(members.into_iter().map(|c| ClassUnicodeRange::new(c, c))))
}

fn spelled_class(members: &ClassUnicode) -> String {
    let range = |range: &ClassUnicodeRange| {
        format!(r"\x{{{:X}}}-\x{{{:X}}}", u32::from(range.start()), u32::from(range.end()))
    };
    format!("[{}]", String::from_iter(members.iter().map(range)))
}

/// The planes that are skipped hold only ideographs and private use.
fn class(holds: impl Fn(char) -> bool) -> String {
    any_of(('\0'..'\u{20000}').chain('\u{e0000}'..'\u{e1000}').filter(|&c| holds(c)))
}

#[cfg(test)]
mod tests {
    use super::for_re2;

    #[test]
    fn a_pattern_is_spelled_out_for_re2_or_declined() {
        let found = for_re2(r" {2,}|[a-c]\z").unwrap();
        assert_eq!(found, r"(?:(?:\x{20}){2,}|[\x{61}-\x{63}]\z)");
        assert!(for_re2(r"\s").unwrap().contains(r"\x{3000}"));
        for pattern in [r"a(?=b)", r"\ba", "a$", r" *", r"a{1001}"] {
            assert_eq!(for_re2(pattern), None, "{pattern}");
        }
    }
}
