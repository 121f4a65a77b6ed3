//! HTML's tags and the source between them, from html5gum's tokenizer.

use std::ops::Range;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Emitter, ForwardingEmitter, Span, State, Tokenizer};

/// The ARIA roles of the parts that a site repeats on each page to lead to the others.
const NAVIGATION_ROLES: [&[u8]; 5] = [b"navigation", b"search", b"menu", b"menubar", b"toolbar"];

pub(super) enum Token {
    Start {
        name: String,
        is_self_closing: bool,
        /// Whether an attribute hides the element, or marks it as navigation.
        is_hidden: bool,
    },
    End {
        name: String,
    },
    /// Source between tags, with its entities as they are written.
    Text(Range<usize>),
}

/// The tags and texts of `html`, without its comments and declarations.
pub(super) fn tokens(html: &str) -> impl Iterator<Item = Token> {
    let (mut name, mut attribute, mut is_hidden) = (String::new(), Vec::new(), false);
    // Each markup comes with its span. The tokenizer's own texts are decoded whole, which would lose their offsets.
    let mut emitter = CallbackEmitter::new(move |event: CallbackEvent<'_>, span: Span<usize>| {
        let token = match event {
            CallbackEvent::OpenStartTag { name: opened } => {
                (name, is_hidden) = (String::from_utf8_lossy(opened).into(), false);
                // A tag that is never closed takes the rest of the source.
                return Some((span.start..html.len(), None));
            }
            CallbackEvent::AttributeName { name } => {
                is_hidden |= name == b"hidden";
                name.clone_into(&mut attribute);
                return None;
            }
            CallbackEvent::AttributeValue { value } => {
                is_hidden &= !(attribute == b"hidden" && value == b"until-found");
                is_hidden |= attribute == b"role" && NAVIGATION_ROLES.contains(&value);
                return None;
            }
            CallbackEvent::CloseStartTag { self_closing: is_self_closing } => {
                Some(Token::Start { name: std::mem::take(&mut name), is_self_closing, is_hidden })
            }
            CallbackEvent::EndTag { name } => {
                Some(Token::End { name: String::from_utf8_lossy(name).into() })
            }
            CallbackEvent::String { .. } | CallbackEvent::Error(_) => return None,
            _ => None,
        };
        Some((span.start..span.end, token))
    });
    emitter.naively_switch_states(true);
    let emitter = SelfClosing { emitter, is_set: false };
    let markups = Tokenizer::new_with_emitter(html, emitter).flatten();
    let mut text_start = 0;
    markups.chain([(html.len()..html.len(), None)]).flat_map(move |(span, token)| {
        let text = text_start..html.floor_char_boundary(span.start);
        text_start = html.floor_char_boundary(span.end);
        (!text.is_empty()).then_some(Token::Text(text)).into_iter().chain(token)
    })
}

/// Lets a tag such as `<script/>` close itself, as in XHTML. In HTML the rest of the page would be its content.
struct SelfClosing<E> {
    emitter: E,
    is_set: bool,
}

impl<E: Emitter> ForwardingEmitter for SelfClosing<E> {
    type Token = E::Token;

    fn inner(&mut self) -> &mut impl Emitter<Token = Self::Token> {
        &mut self.emitter
    }

    fn set_self_closing(&mut self) {
        self.is_set = true;
        self.emitter.set_self_closing();
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        let is_closed = std::mem::take(&mut self.is_set);
        self.emitter.emit_current_tag().filter(|_| !is_closed)
    }

    /// Looking for syntax errors takes time, and none is reported.
    fn should_emit_errors(&mut self) -> bool {
        false
    }
}

/// The length of the entity that `text` starts with, and what it stands for.
pub(super) fn entity(text: &str) -> Option<(usize, String)> {
    let name = text.strip_prefix('&')?;
    let rest = name.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '#');
    let written = &text[..text.len() - rest.strip_prefix(';').unwrap_or(rest).len()];
    let emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| match event {
        CallbackEvent::String { value } => Some(String::from_utf8_lossy(value).into_owned()),
        _ => None,
    });
    let mut decoded =
        Tokenizer::new_with_emitter(written, emitter).flatten().find(|it| it != written)?;
    // Some entities need no semicolon, so letters may follow the one character that such an entity gives.
    let rest = &decoded[decoded.ceil_char_boundary(1)..];
    let letters = if written.ends_with(rest) { rest.len() } else { 0 };
    decoded.truncate(decoded.len() - letters);
    Some((written.len() - letters, decoded))
}
