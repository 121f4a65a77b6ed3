//! The paragraphs and underlined headings of plain text.

use std::ops::Range;

use diptych_segmentation::is_unspaced;

use crate::document::{Block, Kind};
use crate::size::{Size, is_wide_punctuation};

/// Text is not wrapped at more columns than this, so a longer line is a paragraph of its own.
const WRAP_COLUMNS: usize = 160;

/// The blocks of a text file.
pub(crate) fn blocks(text: &str) -> Vec<Block> {
    let (mut blocks, mut styles) = (Vec::new(), Vec::new());
    for mut range in paragraphs(text) {
        if let Some((title, style, end)) = underlined_title(text, range.clone()) {
            // As in reStructuredText, levels go by the order in which styles first appear.
            let level = styles.iter().position(|&known| known == style).unwrap_or(styles.len());
            styles.extend((level == styles.len()).then_some(style));
            blocks.push(Block { range: title, kind: Kind::Heading(level.min(5) as u8 + 1) });
            range = trim(text, end..range.end);
        }
        blocks.extend(prose(range));
    }
    blocks
}

/// The blocks of AsciiDoc. Its headings start with `=`, and what looks like an underline opens a block.
pub(crate) fn asciidoc_blocks(text: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    for mut range in paragraphs(text) {
        let first = lines(text, range.clone()).next().unwrap_or(range.clone());
        if let Some((marks, _)) = text[first.clone()].trim_end().split_once(' ')
            && "======".starts_with(marks)
        {
            let title = trim(text, first.start + marks.len()..first.end);
            blocks.push(Block { range: title, kind: Kind::Heading(marks.len() as u8) });
            range = trim(text, first.end..range.end);
        }
        blocks.extend(prose(range));
    }
    blocks
}

/// The blocks of a record's text, which stays whole if it fits in a passage of `words`.
pub(crate) fn record_blocks(text: &str, words: usize) -> Vec<Block> {
    let whole = trim(text, 0..text.len());
    let is_one =
        !text.contains(['\n', '\r']) || Size::of(&text[whole.clone()]).fits(Size::limit(words));
    match is_one {
        true => Vec::from_iter(prose(whole)),
        false => Vec::from_iter(paragraphs(text).filter_map(prose)),
    }
}

/// The lines of `text[range]`, without their ends, which are LF, CRLF or CR.
pub(super) fn lines(text: &str, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let rest = text.as_bytes().get(start..range.end).filter(|rest| !rest.is_empty())?;
        let length =
            rest.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(rest.len());
        let line = start..start + length;
        start = line.end + if rest[length..].starts_with(b"\r\n") { 2 } else { 1 };
        Some(line)
    })
}

/// A `range` of `text` without the white space at its ends.
pub(super) fn trim(text: &str, range: Range<usize>) -> Range<usize> {
    let rest = text[range.clone()].trim_start();
    let start = range.end - rest.len();
    start..start + rest.trim_end().len()
}

fn prose(range: Range<usize>) -> Option<Block> {
    (!range.is_empty()).then_some(Block { range, kind: Kind::Prose })
}

fn paragraphs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut lines = lines(text, 0..text.len()).map(|line| trim(text, line)).peekable();
    std::iter::from_fn(move || {
        let mut last = lines.find(|line| !line.is_empty())?;
        let start = last.start;
        while let Some(next) =
            lines.next_if(|next| goes_on(&text[last.clone()], &text[next.clone()]))
        {
            last = next;
        }
        Some(start..last.end)
    })
}

/// Whether the paragraph that holds `line` goes on in the `next` line.
fn goes_on(line: &str, next: &str) -> bool {
    let is_wide = |character| is_unspaced(character) || is_wide_punctuation(character);
    let is_long = |line: &str| {
        line.chars().map(|character| 1 + usize::from(is_wide(character))).sum::<usize>()
            > WRAP_COLUMNS
    };
    let bare = line.trim_end_matches(['"', '\'', ')', ']', '”', '’', '）', '」', '』']);
    let ends_sentence = bare.ends_with(['.', '!', '?', '…', '。', '！', '？'])
        || next.starts_with(char::is_uppercase);
    !next.is_empty() && !(ends_sentence && (is_long(line) || is_long(next)))
}

/// The title that a `paragraph` starts with, its style, and the end of its underline. A style is the mark that
/// the underline repeats, and whether there is a line of it above too.
fn underlined_title(
    text: &str,
    paragraph: Range<usize>,
) -> Option<(Range<usize>, (u8, bool), usize)> {
    let mark_of = |line: &Range<usize>| {
        let line = &text.as_bytes()[line.clone()];
        let mark = *line.first().filter(|mark| b"=-~^*#+".contains(mark))?;
        (line.len() >= 3 && line.iter().all(|&byte| byte == mark)).then_some(mark)
    };
    let mut lines = lines(text, paragraph).map(|line| trim(text, line)).peekable();
    let has_overline = lines.next_if(|line| mark_of(line).is_some()).is_some();
    let (title, underline) = (lines.next()?, lines.next()?);
    let mark = mark_of(&underline).filter(|_| mark_of(&title).is_none())?;
    // A short rule under a long line parts two paragraphs.
    let is_long_enough = 2 * underline.len() >= text[title.clone()].chars().count();
    is_long_enough.then_some((title, (mark, has_overline), underline.end))
}
