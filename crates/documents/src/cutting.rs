//! Chooses where passages start and end: at headings, then between blocks, sentences, words and characters.

use std::ops::Range;
use std::sync::Arc;

use diptych_segmentation::sentences;

use crate::document::{Block, Kind};
use crate::plain::Plain;
use crate::size::{Size, is_wide_punctuation};

/// A longer heading is shortened, since each passage under it repeats it.
pub const MAX_HEADING_BYTES: usize = 512;
/// A block of fewer words says too little alone, and joins its neighbours.
const SHORT_WORDS: usize = 20;
/// How far beyond a passage's last possible end the rules for sentences may look.
const LOOKAHEAD_WORDS: usize = 8;
/// No sentence is sought beyond a longer run of marks. A ruled line is shorter.
const MAX_PUNCTUATION_RUN: usize = 160;

/// The part of a document's text that makes one passage.
pub(crate) struct Cut {
    pub(crate) range: Range<usize>,
    pub(crate) headings: Vec<Arc<str>>,
}

/// Cuts the `blocks` of `text` into passages of at most `words`.
pub(crate) fn cut(text: &str, blocks: &[Block], words: usize) -> Vec<Cut> {
    let limit = Size::limit(words);
    let mut cutter = Cutter { text, limit, outline: Vec::new(), open: None, cuts: Vec::new() };
    for (index, block) in blocks.iter().enumerate() {
        let next = blocks.get(index + 1).map(|next| next.kind);
        let Kind::Heading(level) = block.kind else {
            let has_sequel = matches!(next, Some(Kind::Prose | Kind::Code));
            cutter.add(block, has_sequel && text[block.range.clone()].ends_with([':', '：']));
            continue;
        };
        cutter.open = None;
        cutter.outline.retain(|(above, _)| *above < level);
        let whole = Plain::new(&text[block.range.clone()]);
        let is_childless = next.is_none_or(|next| matches!(next, Kind::Heading(it) if it <= level));
        // What no later passage will carry must be a passage itself, or no search would find it.
        if is_childless || whole.text().len() > MAX_HEADING_BYTES {
            cutter.add(block, false);
            cutter.open = None;
        }
        cutter.outline.push((level, shorten(whole.text()).0.into()));
    }
    cutter.cuts
}

/// A plain `heading` in at most [`MAX_HEADING_BYTES`], and what was cut off.
pub(crate) fn shorten(heading: &str) -> (String, &str) {
    if heading.len() <= MAX_HEADING_BYTES {
        return (heading.to_owned(), "");
    }
    let most = heading.floor_char_boundary(MAX_HEADING_BYTES - '…'.len_utf8());
    let end = heading[..most].rfind(' ').filter(|&space| space > most / 2).unwrap_or(most);
    (format!("{}…", &heading[..end]), heading[end..].trim_start())
}

struct Cutter<'a> {
    text: &'a str,
    limit: Size,
    /// The headings above the next block, with their levels.
    outline: Vec<(u8, Arc<str>)>,
    /// The size of the last cut, while it may grow.
    open: Option<Size>,
    cuts: Vec<Cut>,
}

impl Cutter<'_> {
    /// Adds a block in the fewest parts of about equal size. One that `introduces` the next stays with that.
    fn add(&mut self, block: &Block, mut introduces: bool) {
        let (mut start, end) = (block.range.start, block.range.end);
        let mut size = Size::of(&self.text[start..end]);
        while !size.fits(self.limit) {
            let rest = &self.text[start..end];
            let part = rest[..first_part(rest, size, self.limit, block.kind)].trim_end();
            let after = rest[part.len()..].trim_start();
            self.add_part(start..start + part.len(), Size::of(part), false);
            size = size.saturating_sub(Size::of(&rest[..rest.len() - after.len()]));
            // Both halves of a word that was cut count as words, so the last part is measured again.
            if size.fits(self.limit) {
                size = Size::of(after);
            }
            (start, introduces) = (end - after.len(), false);
        }
        if start < end {
            self.add_part(start..end, size, introduces);
        }
    }

    fn add_part(&mut self, range: Range<usize>, size: Size, introduces: bool) {
        let is_short = |size: Size| size.words() < SHORT_WORDS;
        if let (Some(open), Some(last)) = (self.open, self.cuts.last_mut())
            && (is_short(open) || is_short(size) && !introduces)
        {
            let joined = open + Size::of(&self.text[last.range.end..range.start]) + size;
            if joined.fits(self.limit) {
                (last.range.end, self.open) = (range.end, Some(joined));
                return;
            }
        }
        let mut headings = Vec::from_iter(self.outline.iter().map(|(_, heading)| heading.clone()));
        // A page's title is often its first heading too.
        headings.dedup();
        self.cuts.push(Cut { range, headings });
        self.open = Some(size);
    }
}

/// Where the first part of `text` ends, given that the whole has this `size`, which is beyond the `limit`.
/// Only about one passage is looked at, so cutting a block takes linear time.
fn first_part(text: &str, size: Size, limit: Size, kind: Kind) -> usize {
    let (most, _) = Size::prefix(text, limit);
    let (ideal, _) = Size::prefix(text, size.share(limit));
    let window = &text[..Size::prefix(text, limit + Size::limit(LOOKAHEAD_WORDS)).0];
    let plain = Plain::new(window);
    let in_text = |at: usize| plain.to_text(at..at).start;
    // Distances are in words, so that the choice does not depend on how the text is wrapped.
    let nearest = |ends: &mut dyn Iterator<Item = usize>| {
        let ends = Vec::from_iter(ends.filter(|&end| end > 0 && end <= most));
        let (before, after) = ends.split_at(ends.partition_point(|&end| end <= ideal));
        let distance = |end: usize| Size::of(&text[end.min(ideal)..end.max(ideal)]).words();
        before.last().into_iter().chain(after.first()).copied().min_by_key(|&end| distance(end))
    };
    let best = match kind {
        Kind::Code => nearest(&mut window.match_indices(['\n', '\r']).map(|(at, _)| at)),
        _ => {
            let sentences = sentences(before_long_punctuation(plain.text()));
            nearest(&mut sentences.iter().skip(1).map(|next| in_text(next.start)))
        }
    };
    let between_words = || {
        let breaks = plain.text().match_indices(|it| it == ' ' || is_wide_punctuation(it));
        let ends = breaks.map(|(at, mark)| in_text(at + mark.len()));
        let (least, _) = Size::prefix(text, size.share(limit).halved());
        nearest(&mut ends.filter(|&end| end >= least))
    };
    best.or_else(between_words).unwrap_or(ideal).max(text.ceil_char_boundary(1))
}

/// Unicode's rules for sentences look ahead from each bracket after a full stop, which takes quadratic time.
fn before_long_punctuation(text: &str) -> &str {
    let mut run = 0;
    let end = text.find(|character: char| {
        run = if character == ' ' || character.is_alphanumeric() { 0 } else { run + 1 };
        run > MAX_PUNCTUATION_RUN
    });
    &text[..end.unwrap_or(text.len())]
}
