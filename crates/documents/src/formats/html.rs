//! The text of a web page. No tree is built, so time is linear and nesting may have any depth.

use std::ops::Range;

use super::elements::{OpenElements, Role};
use super::tags::{Token, entity, tokens};
use crate::document::{Builder, Gap, Kind};

/// Stands for a byte of the source that is no part of the HTML. A file that has this character is refused.
pub(super) const MASK: char = '\0';

pub(crate) fn read(builder: &mut Builder<'_>) {
    read_fragment(builder, builder.source(), 0);
}

/// Reads `html`, which is the source from `start` on, but for any [`MASK`].
pub(super) fn read_fragment(builder: &mut Builder<'_>, html: &str, start: usize) {
    let mut page = Page { builder, open: OpenElements::default(), has_title: false };
    for token in tokens(html) {
        match token {
            Token::Start { name, is_self_closing, is_hidden } => {
                page.open.make_way_for(&name);
                let is_hidden = match name.as_str() {
                    "title" => page.has_title,
                    // A page that is hidden whole waits for a script to show it.
                    "html" | "body" => false,
                    _ => is_hidden,
                };
                if !is_hidden && !page.open.are_hiding() {
                    page.has_title |= name == "title";
                    page.start(&name);
                    // XHTML's empty title must not take the text that follows it.
                    if is_self_closing && name == "title" {
                        page.end(&name);
                    }
                }
                if !is_self_closing {
                    page.open.open(name, is_hidden);
                }
            }
            Token::End { name } => {
                let was_hiding = page.open.are_hiding();
                page.open.close(&name);
                if !(was_hiding && page.open.are_hiding()) {
                    page.end(&name);
                }
            }
            Token::Text(_) if page.open.are_hiding() => {}
            Token::Text(range) => page.text(&html[range.clone()], start + range.start),
        }
    }
}

struct Page<'b, 'a> {
    builder: &'b mut Builder<'a>,
    open: OpenElements,
    has_title: bool,
}

impl Page<'_, '_> {
    fn is_in_heading(&self) -> bool {
        matches!(self.builder.kind(), Kind::Heading(_))
    }

    fn is_heading_element_open(&self) -> bool {
        matches!(self.builder.kind(), Kind::Heading(level) if self.open.has(&format!("h{level}")))
    }

    fn start(&mut self, name: &str) {
        match Role::of(name) {
            Role::Inline => {}
            Role::Script(mark) => self.builder.separate(Gap::Script(mark)),
            Role::Cell => self.builder.separate(Gap::Cell),
            // Pages without paragraphs part them with two line breaks.
            Role::LineBreak if self.builder.gap() == Gap::Line && !self.is_in_heading() => {
                self.break_block();
            }
            Role::LineBreak => self.builder.separate(Gap::Line),
            // Themes put the parts of a heading in `div`s.
            Role::Block if name == "div" && self.is_heading_element_open() => {
                self.builder.separate(Gap::Cell)
            }
            Role::Block => self.break_block(),
            Role::Preformatted => self.builder.start_block(Kind::Code),
            Role::Heading(level) => self.builder.start_block(Kind::Heading(level)),
        }
    }

    fn end(&mut self, name: &str) {
        match Role::of(name) {
            Role::Preformatted | Role::Heading(_) => self.builder.end_block(),
            Role::Script(_) => {}
            _ => self.start(name),
        }
    }

    /// A heading may wrap its text in a block. Once it has text, the next block ends it, even if no end tag does.
    fn break_block(&mut self) {
        if self.open.has("pre") {
            self.builder.separate(Gap::Line);
        } else if self.builder.has_text() || !self.is_in_heading() {
            self.builder.end_block();
        }
    }

    /// Adds `text`, which is at `start` in the source.
    fn text(&mut self, text: &str, start: usize) {
        if self.is_in_heading() && self.open.has("a") && is_permalink_mark(text) {
            return;
        }
        let in_source = |range: Range<usize>| start + range.start..start + range.end;
        let mut copied = 0;
        for (at, mark) in text.match_indices(['&', MASK]) {
            let found = if mark == "&" { entity(&text[at..]) } else { Some((1, String::new())) };
            if let Some((length, decoded)) = found {
                self.builder.copy(in_source(copied..at));
                self.builder.replace(in_source(at..at + length), &decoded);
                copied = at + length;
            }
        }
        self.builder.copy(in_source(copied..text.len()));
    }
}

/// Whether this is what site generators put beside a heading, as a link to it.
fn is_permalink_mark(text: &str) -> bool {
    matches!(text.trim(), "¶" | "§" | "#" | "🔗" | "&para;" | "&sect;" | "\u{200B}" | "\u{F0C1}")
}
