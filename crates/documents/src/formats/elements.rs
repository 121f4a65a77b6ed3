//! What each element of HTML means for the text in it, and which elements are open.

use std::collections::HashMap;

/// What an element does to the flow of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Inline,
    /// A superscript or a subscript, with the mark that plain text has for it.
    Script(&'static str),
    /// It stays in its block, but does not run into its neighbours.
    Cell,
    LineBreak,
    Block,
    Preformatted,
    Heading(u8),
}

impl Role {
    pub(super) fn of(name: &str) -> Self {
        match name {
            "td" | "th" | "button" | "input" | "select" | "img" => Self::Cell,
            "sup" => Self::Script("^"),
            "sub" => Self::Script("_"),
            "br" => Self::LineBreak,
            "pre" | "listing" | "xmp" | "plaintext" => Self::Preformatted,
            "title" => Self::Heading(0),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => Self::Heading(name.as_bytes()[1] - b'0'),
            "address" | "article" | "aside" | "blockquote" | "body" | "caption" | "center"
            | "dd" | "details" | "dialog" | "div" | "dl" | "dt" | "fieldset" | "figcaption"
            | "figure" | "footer" | "form" | "header" | "hgroup" | "hr" | "legend" | "li"
            | "main" | "menu" | "nav" | "ol" | "p" | "section" | "summary" | "table" | "tbody"
            | "tfoot" | "thead" | "tr" | "ul" => Self::Block,
            _ => Self::Inline,
        }
    }
}

/// Whether the element holds code, navigation, controls or a stand-in for media, and not the page's own text.
fn hides_text(name: &str) -> bool {
    matches!(name, "script" | "style" | "template" | "noscript" | "nav" | "search")
        || matches!(name, "select" | "datalist" | "textarea" | "rp" | "rt" | "annotation")
        || matches!(name, "svg" | "canvas" | "audio" | "video" | "iframe" | "noembed" | "noframes")
}

/// Whether the element never has content or an end tag.
fn is_void(name: &str) -> bool {
    matches!(name, "area" | "base" | "br" | "col" | "embed" | "hr" | "img" | "input" | "link")
        || matches!(name, "meta" | "param" | "source" | "track" | "wbr")
}

/// Whether the start of `next` ends the element `open`, whose end tag may be left out.
fn is_ended_by(open: &str, next: &str) -> bool {
    match open {
        "p" => matches!(Role::of(next), Role::Block | Role::Preformatted | Role::Heading(_)),
        "li" => next == "li",
        "dt" | "dd" => matches!(next, "dt" | "dd"),
        "rp" | "rt" => matches!(next, "rp" | "rt"),
        "td" | "th" => matches!(next, "td" | "th" | "tr"),
        "tr" => next == "tr",
        _ => false,
    }
}

/// The stack of open elements. Each operation takes constant time on average, however deep it is.
#[derive(Default)]
pub(super) struct OpenElements {
    names: Vec<String>,
    counts: HashMap<String, usize>,
    /// The depth of the outermost element that hides its text.
    hidden_from: Option<usize>,
}

impl OpenElements {
    pub(super) fn has(&self, name: &str) -> bool {
        self.counts.get(name).is_some_and(|&count| count > 0)
    }

    pub(super) fn are_hiding(&self) -> bool {
        self.hidden_from.is_some()
    }

    /// Ends the elements that the start of `name` ends.
    pub(super) fn make_way_for(&mut self, name: &str) {
        while self.names.last().is_some_and(|open| is_ended_by(open, name)) {
            self.pop();
        }
        // A page's main part is never navigation, whatever was left open before it.
        if name == "main" {
            self.close("nav");
        }
    }

    pub(super) fn open(&mut self, name: String, is_hidden: bool) {
        if is_void(&name) {
            return;
        } else if is_hidden || hides_text(&name) {
            self.hidden_from.get_or_insert(self.names.len());
        }
        *self.counts.entry(name.clone()).or_default() += 1;
        self.names.push(name);
    }

    /// Ends the innermost element of this `name`, if there is one, and all that were left open within it.
    pub(super) fn close(&mut self, name: &str) {
        if self.has(name) {
            while self.pop().is_some_and(|closed| closed != name) {}
        }
    }

    fn pop(&mut self) -> Option<String> {
        let name = self.names.pop()?;
        *self.counts.get_mut(&name)? -= 1;
        self.hidden_from.take_if(|depth| *depth == self.names.len());
        Some(name)
    }
}
