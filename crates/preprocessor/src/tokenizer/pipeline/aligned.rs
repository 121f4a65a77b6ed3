//! A text that normalizers rewrite, and that still knows where each of its characters came from.

use std::borrow::Cow;
use std::ops::Range;

/// A character of a normalizer's output, with what it stands for, in the terms of `tokenizers`: 1 if it is inserted, 0 if
/// it replaces one character of the input, and −n if n more are removed after that one.
pub(super) type Change = (char, isize);

pub(super) struct Aligned<'a> {
    original: &'a str,
    text: Cow<'a, str>,
    /// For each byte of `text`, a byte of its source in `original`. It is empty while no byte has moved.
    origins: Vec<usize>,
    /// Where `text` lies in `original` while no byte has moved.
    start: usize,
}

impl<'a> Aligned<'a> {
    pub fn new(original: &'a str, bytes: Range<usize>) -> Self {
        Self { original, start: bytes.start, text: original[bytes].into(), origins: Vec::new() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The whole characters of the original from which the bytes `first` to `last` came.
    #[inline]
    pub fn source(&self, first: usize, last: usize) -> Range<usize> {
        self.original.floor_char_boundary(self.origin(first))
            ..self.original.ceil_char_boundary(self.origin(last) + 1)
    }

    #[inline]
    fn origin(&self, at: usize) -> usize {
        self.origins.get(at).copied().unwrap_or(self.start + at)
    }

    pub fn lower_ascii(&mut self) {
        self.text.to_mut().make_ascii_lowercase();
    }

    /// Drops all but these `bytes`.
    pub fn keep(&mut self, bytes: Range<usize>) {
        if bytes.len() < self.text.len() {
            let mut rewriter = Rewriter::new(self);
            rewriter.done = bytes.start;
            *self = rewriter.finish(bytes.end);
        }
    }

    /// Puts `content` in the place of each range that `find` gives, as coming from that range's last character.
    /// `find` is given the text and the end of its last range.
    pub fn replace(&mut self, find: impl Fn(&str, usize) -> Option<Range<usize>>, content: &str) {
        let mut rewriter = Rewriter::new(self);
        while let Some(found) = find(&self.text, rewriter.done) {
            rewriter.copy_up_to(found.start);
            content.chars().for_each(|character| rewriter.push(character, found.end - 1));
            rewriter.done = found.end;
        }
        if rewriter.done > 0 {
            *self = rewriter.finish(self.text.len());
        }
    }

    /// Applies to each range that `find` gives the changes that `rewrite` lists for its text.
    ///
    /// Gives `None` if `rewrite` does, or if a character is inserted before the first, where it has no source.
    pub fn transform(
        &mut self,
        find: impl Fn(&str, usize) -> Option<Range<usize>>,
        rewrite: impl Fn(&str, &mut Vec<Change>) -> Option<()>,
    ) -> Option<()> {
        let (mut rewriter, mut changes) = (Rewriter::new(self), Vec::new());
        while let Some(found) = find(&self.text, rewriter.done) {
            rewriter.copy_up_to(found.start);
            rewrite(&self.text[found.clone()], &mut changes)?;
            let mut rest = self.text[found.clone()].chars();
            for (character, change) in changes.drain(..) {
                let at = found.end - rest.as_str().len();
                if change > 0 {
                    rewriter.push(character, at.checked_sub(1)?);
                } else {
                    rewriter.push(character, at);
                    (change..=0).try_for_each(|_| rest.next().map(drop))?;
                }
            }
            rewriter.done = found.end;
        }
        if rewriter.done > 0 {
            *self = rewriter.finish(self.text.len());
        }
        Some(())
    }
}

/// The next version of a text, written from left to right. It allocates nothing until it is written to.
struct Rewriter<'a, 'old> {
    old: &'old Aligned<'a>,
    /// How many bytes of the old text have been copied, replaced or dropped.
    done: usize,
    text: String,
    origins: Vec<usize>,
}

impl<'a, 'old> Rewriter<'a, 'old> {
    fn new(old: &'old Aligned<'a>) -> Self {
        Self { old, done: 0, text: String::new(), origins: Vec::new() }
    }

    fn copy_up_to(&mut self, end: usize) {
        let Aligned { text, origins, start, .. } = self.old;
        self.text.reserve(text.len() - self.done);
        self.origins.reserve(text.len() - self.done);
        self.text.push_str(&text[self.done..end]);
        match origins.is_empty() {
            true => self.origins.extend(start + self.done..start + end),
            false => self.origins.extend_from_slice(&origins[self.done..end]),
        }
        self.done = end;
    }

    /// Adds a character that came from the one at byte `at` of the old text.
    #[inline]
    fn push(&mut self, character: char, at: usize) {
        self.text.push(character);
        self.origins.resize(self.text.len(), self.old.origin(at));
    }

    /// Copies what is left of the old text before `end`.
    fn finish(mut self, end: usize) -> Aligned<'a> {
        self.copy_up_to(end);
        Aligned { text: self.text.into(), origins: self.origins, ..*self.old }
    }
}
