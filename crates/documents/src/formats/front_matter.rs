//! The YAML or TOML that a site generator puts at the top of a Markdown file.

use std::ops::Range;

use super::text::{lines, trim};

pub(super) struct FrontMatter {
    /// The value of `title`, without its quotes, if that is on one line.
    pub(super) title: Option<Range<usize>>,
    /// Where the Markdown starts.
    pub(super) end: usize,
}

/// The parser's own option for this would also hide any text between two rules further down.
pub(super) fn front_matter(source: &str) -> Option<FrontMatter> {
    let mut lines = lines(source, 0..source.len());
    let (fences, sign): (&[&str], _) = match source[lines.next()?].trim_end() {
        "---" => (&["---", "..."], ':'),
        "+++" => (&["+++"], '='),
        _ => return None,
    };
    let (mut title, mut has_key) = (None, false);
    for line in lines {
        let text = source[line.clone()].trim_end();
        if fences.contains(&text) {
            return Some(FrontMatter { title, end: line.end }).filter(|_| has_key);
        }
        let key =
            text.split_once(sign).map(|(key, _)| key).filter(|key| !key.trim_end().contains(' '));
        match key {
            Some(key) if key.trim_end().eq_ignore_ascii_case("title") => {
                title = scalar(source, trim(source, line.start + key.len() + 1..line.end));
            }
            // What opens with prose is a rule and a paragraph.
            None if !has_key && !text.is_empty() && !text.starts_with(['#', '[']) => return None,
            _ => {}
        }
        has_key |= key.is_some();
    }
    None
}

fn scalar(source: &str, value: Range<usize>) -> Option<Range<usize>> {
    match source.as_bytes()[value.clone()] {
        [b'"', .., b'"'] | [b'\'', .., b'\''] => Some(value.start + 1..value.end - 1),
        [] | [b'>' | b'|', ..] => None,
        _ => Some(value),
    }
}
