//! The text of Markdown.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::elements::Role;
use super::front_matter::front_matter;
use super::html;
use super::tags::{Token, tokens};
use crate::document::{Builder, Gap, Kind};

const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_FOOTNOTES)
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_GFM);

pub(crate) fn read(builder: &mut Builder<'_>) {
    let front_matter = front_matter(builder.source());
    let start = front_matter.as_ref().map_or(0, |front_matter| front_matter.end);
    if let Some((range, title)) = front_matter.and_then(|front_matter| front_matter.title) {
        builder.start_block(Kind::Heading(0));
        builder.replace(range, &title);
        builder.end_block();
    }
    // The parser's text differs with the kind of line end, so it is given LF alone.
    let body = &builder.source()[start..];
    let shortened = body.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier);
    let shortened = Vec::from_iter(shortened);
    let in_source = |at: usize| start + at + shortened.partition_point(|&line_end| line_end < at);
    let mut reader = Reader { builder, images: 0, is_in_script: false, html: None };
    for (event, range) in Parser::new_ext(&with_line_feeds(body), OPTIONS).into_offset_iter() {
        reader.take(event, in_source(range.start)..in_source(range.end));
    }
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

struct Reader<'b, 'a> {
    builder: &'b mut Builder<'a>,
    /// How many images the next text lies within. Their descriptions are left out, as in HTML.
    images: usize,
    /// Whether inline HTML has opened a script or a style, which lasts to the end of the block at most.
    is_in_script: bool,
    /// The start of the open block of HTML, and its source so far with [`html::MASK`] over the marks of the
    /// quotes and lists around it.
    html: Option<(usize, String)>,
}

impl Reader<'_, '_> {
    fn take(&mut self, event: Event<'_>, range: Range<usize>) {
        match event {
            Event::Start(Tag::Image { .. }) => self.images += 1,
            Event::End(TagEnd::Image) => self.images -= 1,
            _ if self.images > 0 => {}
            Event::Start(Tag::Heading { level, .. }) => {
                self.start_block(Kind::Heading(level as u8))
            }
            Event::Start(Tag::CodeBlock(_)) => self.start_block(Kind::Code),
            Event::Start(Tag::TableCell) => self.builder.separate(Gap::Cell),
            Event::End(TagEnd::HtmlBlock) => {
                if let Some((start, masked)) = self.html.take() {
                    html::read_fragment(self.builder, &masked, start);
                }
                self.start_block(Kind::Prose);
            }
            Event::Start(tag) if is_inline(tag.to_end()) => {}
            Event::End(tag) if is_inline(tag) => {}
            Event::Start(_) | Event::End(_) | Event::Rule => self.start_block(Kind::Prose),
            Event::Html(_) => self.html_line(range),
            Event::InlineHtml(tag) => self.inline_html(&tag),
            _ if self.is_in_script => {}
            Event::Text(text) => self.text(&text, range),
            Event::Code(code) => self.code(&code, range),
            Event::SoftBreak => self.line_end(range),
            Event::HardBreak => self.builder.separate(Gap::Line),
            _ => {}
        }
    }

    fn start_block(&mut self, kind: Kind) {
        self.is_in_script = false;
        self.builder.start_block(kind);
    }

    fn text(&mut self, text: &str, mut range: Range<usize>) {
        let written = self.builder.source().get(range.clone()).unwrap_or_default();
        let is_heading = matches!(self.builder.kind(), Kind::Heading(_));
        if written != text && with_line_feeds(written) != text {
            return self.builder.replace(range, text);
        } else if let Some((title, id)) = written.rsplit_once(" {#").filter(|_| is_heading)
            && id.ends_with('}')
        {
            // The parser's own option for `{#id}` would take any braces at a heading's end.
            range.end = range.start + title.len();
        }
        self.builder.copy(range);
    }

    /// Copies the characters of `code` from its span. The parser has dropped the backticks, padding and the
    /// marks of quotes, and has made each line end a space.
    fn code(&mut self, code: &str, range: Range<usize>) {
        let span = self.builder.source().get(range.clone()).unwrap_or_default();
        let inner = span.trim_start_matches('`');
        let start = range.end - inner.len();
        let mut wanted = code.chars().peekable();
        for (at, written) in inner.char_indices() {
            let is_line_end = matches!(written, '\n' | '\r');
            let is_before_feed = inner[at..].starts_with("\r\n");
            if is_before_feed && wanted.peek() == Some(&' ')
                || wanted.next_if_eq(&if is_line_end { ' ' } else { written }).is_some()
            {
                self.builder.copy(start + at..start + at + written.len_utf8());
            }
        }
    }

    fn line_end(&mut self, range: Range<usize>) {
        let written = self.builder.source().get(range.clone()).unwrap_or_default();
        match written.find(['\n', '\r']) {
            Some(at) => self.builder.copy(range.start + at..range.end),
            None => self.builder.separate(Gap::Line),
        }
    }

    fn html_line(&mut self, range: Range<usize>) {
        let source = self.builder.source();
        let (start, masked) = self.html.get_or_insert((range.start, String::new()));
        let end = *start + masked.len();
        if let (Some(between), Some(line)) = (source.get(end..range.start), source.get(range)) {
            masked.extend(between.bytes().map(|_| html::MASK));
            masked.push_str(line);
        }
    }

    /// Prose often names an element, such as `<nav>`, without meaning one, so only scripts and styles hide text.
    fn inline_html(&mut self, tag: &str) {
        for token in tokens(tag) {
            let (Token::Start { name, .. } | Token::End { name }) = &token else { continue };
            match Role::of(name) {
                _ if matches!(name.as_str(), "script" | "style") => {
                    self.is_in_script = matches!(token, Token::Start { .. });
                }
                Role::Script(mark) if matches!(token, Token::Start { .. }) => {
                    self.builder.separate(Gap::Script(mark));
                }
                Role::Inline | Role::Script(_) => {}
                _ => self.builder.separate(Gap::Cell),
            }
        }
    }
}

/// Whether a tag lies within a block. A table's cells do, since each row is one block.
fn is_inline(tag: TagEnd) -> bool {
    matches!(
        tag,
        TagEnd::Emphasis
            | TagEnd::Strong
            | TagEnd::Strikethrough
            | TagEnd::Link
            | TagEnd::TableCell
    )
}
