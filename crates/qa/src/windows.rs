//! Passages and their windows, for a program that gets its logits elsewhere.
//!
//! `diptych_rows` does the work. These types are the stable part of its interface, and fail with this crate's error.

use std::ops::Range;

use diptych_rows::questions::{self, Stride, Window};

use crate::error::Result;

/// A context and its tokens, which all of its questions share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passage<'t>(pub(crate) questions::Passage<'t>);

impl<'t> Passage<'t> {
    /// Takes each token's id and its bytes in `text`, in the order of the text.
    pub fn new(
        text: &'t str,
        tokens: impl IntoIterator<Item = (i32, Range<usize>)>,
    ) -> Result<Self> {
        Ok(Self(questions::Passage::new(text, tokens)?))
    }

    /// The context.
    pub fn text(&self) -> &'t str {
        self.0.text()
    }

    /// Each token's id.
    pub fn ids(&self) -> &[i32] {
        self.0.ids()
    }

    /// The bytes that `tokens` cover, without white space at either end, unless nothing is left.
    pub fn bytes_of(&self, tokens: Range<usize>) -> Option<Range<usize>> {
        self.0.bytes_of(tokens)
    }

    /// The tokens from the first to the last that overlap `bytes`, white space at its ends aside.
    pub fn tokens_of(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        self.0.tokens_of(bytes)
    }
}

/// The windows of one passage, each computed when it is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowPlan(questions::WindowPlan);

impl WindowPlan {
    /// Covers `token_count` tokens with windows of at most `room`.
    pub fn new(token_count: usize, room: usize, stride: Stride) -> Result<Self> {
        Ok(Self(questions::WindowPlan::new(token_count, room, stride)?))
    }

    /// The number of windows. An empty passage has one, so every question gets a prediction.
    pub fn window_count(&self) -> usize {
        self.0.window_count()
    }

    /// The window at `index`, if there are that many.
    pub fn window(&self, index: usize) -> Option<Window> {
        self.0.window(index)
    }

    /// The windows in order.
    pub fn windows(self) -> impl Iterator<Item = Window> {
        self.0.windows()
    }

    /// Whether some window holds all of `tokens`. An answer that fits none cannot be learned.
    pub fn fits(&self, tokens: &Range<usize>) -> bool {
        self.0.fits(tokens)
    }
}
