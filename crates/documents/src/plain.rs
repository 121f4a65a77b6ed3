//! A text without its layout.

use std::ops::Range;

use diptych_segmentation::is_unspaced;

use crate::size::is_wide_punctuation;
use crate::source_map::count_line_ends;

/// A text as models and search terms see it. Each run of white space is one space, a line wrap between Chinese
/// characters is nothing, and so is white space at either end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plain {
    text: String,
    /// The runs of white space that have another length here than in the original.
    gaps: Vec<Gap>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Gap {
    plain: Range<usize>,
    original: Range<usize>,
}

impl Plain {
    /// Takes the layout out of `original`.
    pub fn new(original: &str) -> Self {
        let (mut text, mut gaps) = (String::with_capacity(original.len()), Vec::new());
        let (mut copied, mut at) = (0, 0);
        while let Some(start) = next_layout(original, at) {
            let (before, after) = (&original[..start], original[start..].trim_start());
            at = original.len() - after.len();
            let run = &original[start..at];
            let kept = match (before.chars().next_back(), after.chars().next()) {
                (Some(last), Some(next)) if !is_unspaced_wrap(last, run, next) => " ",
                _ => "",
            };
            text.extend([&original[copied..start], kept]);
            copied = at;
            if kept.len() != run.len() {
                gaps.push(Gap { plain: text.len() - kept.len()..text.len(), original: start..at });
            }
        }
        text.push_str(&original[copied..]);
        Self { text, gaps }
    }

    /// The plain text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The plain text, owned.
    pub fn into_string(self) -> String {
        self.text
    }

    /// The bytes of the original that these bytes of the plain text stand for. A range is cut to the text's end.
    pub fn to_text(&self, bytes: Range<usize>) -> Range<usize> {
        let after = |gaps: usize, at: usize| {
            self.gaps[..gaps].last().map_or(at, |gap| gap.original.end + (at - gap.plain.end))
        };
        let (start, end) = (bytes.start.min(self.text.len()), bytes.end.min(self.text.len()));
        // What was taken out at either edge of the range stays outside it.
        let start = after(self.gaps.partition_point(|gap| gap.plain.end <= start), start);
        let end = after(self.gaps.partition_point(|gap| gap.plain.start < end), end);
        start..end.max(start)
    }
}

/// Where the first run of white space at or after `from` starts, unless it is one space within the text.
fn next_layout(text: &str, from: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    // The first bytes of every white space character but the space itself.
    let may_be_layout = |byte: u8| (byte < b' ') | (byte == 0xC2) | (0xE1..=0xE3).contains(&byte);
    let is_space_at = |at: usize| text[at..].starts_with(char::is_whitespace);
    (from..bytes.len()).find(|&at| {
        let next = bytes.get(at + 1).copied().unwrap_or(b' ');
        let is_suspect = (bytes[at] == b' ') & ((at == 0) | (next == b' ') | may_be_layout(next));
        is_suspect && (at == 0 || at + 1 == bytes.len() || is_space_at(at + 1))
            || may_be_layout(bytes[at]) && is_space_at(at)
    })
}

/// Whether `run` only wraps a line at a place where the script has no space.
pub(crate) fn is_unspaced_wrap(last: char, run: &str, next: char) -> bool {
    // Chinese shares these marks with scripts that have spaces.
    let is_shared = |character| matches!(character, '“' | '”' | '‘' | '’' | '…' | '—' | '·' | 'ー');
    let is_joined = [(last, next), (next, last)].into_iter().any(|(one, other)| {
        is_wide_punctuation(one) || is_unspaced(one) && (is_unspaced(other) || is_shared(other))
    });
    is_joined && count_line_ends(run, None) == 1
}
