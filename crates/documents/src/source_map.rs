//! Where each part of a passage's text is in its source.

use std::ops::{Add, Range, Sub};

use serde::{Deserialize, Serialize};

/// A range of a file's decoded text, or of a record's text field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The line of the file that the range starts on, counted from 1, or the line that its record starts on.
    pub line: usize,
    /// The range in bytes of UTF-8.
    pub bytes: Range<usize>,
    /// The range in code points.
    pub chars: Range<usize>,
}

/// A length of source, or a position as the length before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) bytes: usize,
    pub(crate) chars: usize,
    pub(crate) line_ends: usize,
}

impl Extent {
    /// The extent of `text[range]`.
    pub(crate) fn of(text: &str, range: Range<usize>) -> Self {
        let (part, next) = (&text[range.clone()], text.as_bytes().get(range.end).copied());
        Self {
            bytes: part.len(),
            chars: part.chars().count(),
            line_ends: count_line_ends(part, next),
        }
    }
}

impl Add for Extent {
    type Output = Self;

    /// It saturates, since a map may come from a damaged file.
    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            chars: self.chars.saturating_add(other.chars),
            line_ends: self.line_ends.saturating_add(other.line_ends),
        }
    }
}

impl Sub for Extent {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            bytes: self.bytes - other.bytes,
            chars: self.chars - other.chars,
            line_ends: self.line_ends - other.line_ends,
        }
    }
}

/// How many of LF, CRLF and lone CR end within `text`, which the byte `next` follows.
pub(crate) fn count_line_ends(text: &str, next: Option<u8>) -> usize {
    let bytes = text.as_bytes();
    let is_lone = |&(at, _): &(usize, &str)| bytes.get(at + 1).copied().or(next) != Some(b'\n');
    bytes.iter().filter(|&&byte| byte == b'\n').count()
        + text.match_indices('\r').filter(is_lone).count()
}

/// The start of a piece of text that has one place in the source. It lasts until the next step or the text's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "SavedStep", into = "SavedStep")]
pub(crate) struct Step {
    /// The bytes of text since the start of the piece before, or 0 for the first piece.
    pub(crate) text_bytes: usize,
    /// The source since the start of the piece before, or since its own start for the first piece.
    pub(crate) source: Extent,
    /// The bytes and code points of source that the piece stands for, unless it is a copy of the source.
    pub(crate) replaced: Option<(usize, usize)>,
}

/// A step as indexes hold it: `[text bytes, bytes, code points, line ends]`, and then any `[bytes, code points]`.
#[derive(Serialize, Deserialize)]
struct SavedStep(
    usize,
    usize,
    usize,
    usize,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<(usize, usize)>,
);

impl From<Step> for SavedStep {
    fn from(Step { text_bytes, source, replaced }: Step) -> Self {
        Self(text_bytes, source.bytes, source.chars, source.line_ends, replaced)
    }
}

impl From<SavedStep> for Step {
    fn from(SavedStep(text_bytes, bytes, chars, line_ends, replaced): SavedStep) -> Self {
        Self { text_bytes, source: Extent { bytes, chars, line_ends }, replaced }
    }
}

/// The source of `text[range]`, with the range widened to whole characters and cut to the text's end.
pub(crate) fn locate(steps: &[Step], text: &str, range: Range<usize>) -> Location {
    let first = text.floor_char_boundary(range.start);
    let last = text.ceil_char_boundary(range.end);
    // Markup at either edge of the range stays outside it.
    let (at, piece, replaced) = last_piece(steps, text, |at| at <= first);
    let start = match replaced {
        Some(_) if first < text.len() => piece,
        Some((bytes, chars)) => piece + Extent { bytes, chars, line_ends: 0 },
        None => piece + Extent::of(text, at..first),
    };
    let end = match last_piece(steps, text, |at| at < last) {
        _ if range.is_empty() || last <= first => start,
        (_, piece, Some((bytes, chars))) => piece + Extent { bytes, chars, line_ends: 0 },
        (at, piece, None) => piece + Extent::of(text, at..last),
    };
    let line = start.line_ends.saturating_add(1);
    Location { line, bytes: start.bytes..end.bytes, chars: start.chars..end.chars }
}

/// The last piece whose start `is_reached`: that start in the text and in the source, and what it replaces.
fn last_piece(
    steps: &[Step],
    text: &str,
    is_reached: impl Fn(usize) -> bool,
) -> (usize, Extent, Option<(usize, usize)>) {
    let mut piece = (0_usize, Extent::default(), None);
    for step in steps {
        let at = piece.0.saturating_add(step.text_bytes);
        if !is_reached(at) || !text.is_char_boundary(at) {
            break;
        }
        piece = (at, piece.1 + step.source, step.replaced);
    }
    piece
}
