//! A source's text without its markup, in blocks, and how the readers of markup build it.

use std::ops::Range;

use crate::plain::is_unspaced_wrap;
use crate::source_map::{Extent, Step};

/// What a block is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A paragraph, a list item or a table's row.
    #[default]
    Prose,
    /// Text whose lines matter more than its sentences.
    Code,
    /// A heading of a level from 1 to 6, or the document's title, which is level 0.
    Heading(u8),
}

/// A range of a document's text that is not empty, and has no white space at either end.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) range: Range<usize>,
    pub(crate) kind: Kind,
}

/// A piece of the text that has one place in the source. It lasts until the next piece starts.
struct Piece {
    start: usize,
    source: Range<usize>,
    is_copy: bool,
}

/// The text of a source, with the way back to it.
pub(crate) struct Document {
    source: String,
    /// The text, unless that is the source itself.
    text: Option<String>,
    pieces: Vec<Piece>,
    /// The position in the source that was last asked for, so that all of the passages cost one pass.
    cursor: Extent,
}

impl Document {
    /// A source that has no markup.
    pub(crate) fn verbatim(source: String) -> Self {
        let pieces = vec![Piece { start: 0, source: 0..source.len(), is_copy: true }];
        Self { source, text: None, pieces, cursor: Extent::default() }
    }

    /// What `read` finds in a source that has markup.
    pub(crate) fn extract(source: String, read: fn(&mut Builder<'_>)) -> (Self, Vec<Block>) {
        let mut builder = Builder { source: &source, ..Builder::default() };
        read(&mut builder);
        builder.end_block();
        let Builder { text, pieces, blocks, .. } = builder;
        (Self { source, text: Some(text), pieces, cursor: Extent::default() }, blocks)
    }

    pub(crate) fn text(&self) -> &str {
        self.text.as_deref().unwrap_or(&self.source)
    }

    /// The map of a passage that has this `range` of the text.
    pub(crate) fn map(&mut self, range: Range<usize>) -> Vec<Step> {
        let first =
            self.pieces.partition_point(|piece| piece.start <= range.start).saturating_sub(1);
        let (mut steps, mut previous) = (Vec::new(), (range.start, Extent::default()));
        for piece in self.pieces[first..].iter().take_while(|piece| piece.start < range.end) {
            let at = piece.start.max(range.start);
            let start = piece.source.start + if piece.is_copy { at - piece.start } else { 0 };
            if start < self.cursor.bytes {
                self.cursor = self.cursor - Extent::of(&self.source, start..self.cursor.bytes);
            }
            self.cursor = self.cursor + Extent::of(&self.source, self.cursor.bytes..start);
            let replaced = (!piece.is_copy).then(|| &self.source[piece.source.clone()]);
            steps.push(Step {
                text_bytes: at - previous.0,
                source: self.cursor - previous.1,
                replaced: replaced.map(|source| (source.len(), source.chars().count())),
            });
            previous = (at, self.cursor);
        }
        steps
    }
}

/// What parts the next text from the last. The widest that is asked for wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    #[default]
    None,
    /// A mark that comes only between two numbers, so that 10<sup>6</sup> is not read as 106.
    Script(&'static str),
    Cell,
    Line,
    Block,
}

/// Collects a source's text from start to end.
#[derive(Default)]
pub(crate) struct Builder<'a> {
    source: &'a str,
    text: String,
    pieces: Vec<Piece>,
    blocks: Vec<Block>,
    /// Where the open block starts, once it has text.
    block_start: Option<usize>,
    kind: Kind,
    gap: Gap,
}

impl<'a> Builder<'a> {
    pub(crate) fn source(&self) -> &'a str {
        self.source
    }

    /// The kind of the block that the next text goes into.
    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn gap(&self) -> Gap {
        self.gap
    }

    /// Whether the open block has text.
    pub(crate) fn has_text(&self) -> bool {
        self.block_start.is_some()
    }

    /// Adds a range of the source as it is.
    pub(crate) fn copy(&mut self, range: Range<usize>) {
        let range = range.start.max(self.source_end())..range.end;
        let Some(mut text) = self.source.get(range.clone()) else { return };
        if self.is_between_texts() {
            text = text.trim_start();
        }
        self.add(text, range.end - text.len()..range.end, true);
    }

    /// Adds `text`, which a range of the source stands for, as an entity does.
    pub(crate) fn replace(&mut self, range: Range<usize>, text: &str) {
        let start = range.start.max(self.source_end());
        let range = start..range.end.max(start);
        match self.source.get(range.clone()) {
            Some(source) if source == text => self.copy(range),
            Some(_) if self.is_between_texts() => self.add(text.trim_start(), range, false),
            Some(_) => self.add(text, range, false),
            None => {}
        }
    }

    /// Keeps the next text from running into the last.
    pub(crate) fn separate(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    /// Ends the open block. The next text starts one of this `kind`.
    pub(crate) fn start_block(&mut self, kind: Kind) {
        if let Some(start) = self.block_start.take() {
            self.trim_end();
            self.blocks.push(Block { range: start..self.text.len(), kind: self.kind });
        }
        (self.kind, self.gap) = (kind, Gap::Block);
    }

    pub(crate) fn end_block(&mut self) {
        self.start_block(Kind::Prose);
    }

    fn is_between_texts(&self) -> bool {
        self.gap >= Gap::Cell || !self.has_text()
    }

    fn source_end(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.source.end)
    }

    fn add(&mut self, text: &str, source: Range<usize>, is_copy: bool) {
        if text.is_empty() {
            return;
        }
        let is_numeric = |it: char| it.is_ascii_digit();
        let are_numbers = || {
            self.text.ends_with(is_numeric)
                && text.starts_with(|it| is_numeric(it) || matches!(it, '-' | '−'))
        };
        // One line end between Chinese characters would count as a wrap.
        let would_wrap = || {
            let ends = self.text.trim_end().chars().next_back().zip(text.chars().next());
            ends.is_some_and(|(last, next)| is_unspaced_wrap(last, "\n", next))
        };
        let separator = match std::mem::take(&mut self.gap) {
            _ if self.text.is_empty() => "",
            Gap::Script(mark) if are_numbers() => mark,
            Gap::None | Gap::Script(_) => "",
            Gap::Cell => "\t",
            Gap::Line if self.kind == Kind::Code || !would_wrap() => "\n",
            Gap::Line | Gap::Block => "\n\n",
        };
        if !separator.is_empty() {
            self.trim_end();
            let markup = self.source_end()..source.start;
            let is_copy = self.source[markup.clone()] == *separator;
            self.push(separator, markup, is_copy);
        }
        self.block_start.get_or_insert(self.text.len());
        self.push(text, source, is_copy);
    }

    fn push(&mut self, text: &str, source: Range<usize>, is_copy: bool) {
        match self.pieces.last_mut() {
            Some(last) if is_copy && last.is_copy && last.source.end == source.start => {
                last.source.end = source.end;
            }
            _ => self.pieces.push(Piece { start: self.text.len(), source, is_copy }),
        }
        self.text.push_str(text);
    }

    fn trim_end(&mut self) {
        let end = self.text.trim_end().len();
        self.text.truncate(end);
        while self.pieces.pop_if(|piece| piece.start >= end).is_some() {}
        if let Some(last) = self.pieces.last_mut().filter(|piece| piece.is_copy) {
            last.source.end = last.source.start + (end - last.start);
        }
    }
}
