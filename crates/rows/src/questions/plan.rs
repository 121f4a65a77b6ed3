//! Cutting a passage into windows. This is arithmetic on token counts alone.

use std::ops::Range;

use crate::error::WindowError;

/// How far each window lies from the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stride {
    /// This step, or a window's whole room if that is less.
    StepUpTo(usize),
    /// Each window starts this many tokens after the last.
    Step(usize),
    /// Each window repeats this many tokens of the last.
    Overlap(usize),
}

impl Stride {
    /// The step for windows that have `room` passage tokens. It never skips a token.
    pub(crate) fn step(self, room: usize) -> Result<usize, WindowError> {
        let step = match self {
            Self::Step(0) | Self::StepUpTo(0) => {
                return Err(WindowError::ZeroOption { option: "doc_stride" });
            }
            Self::StepUpTo(step) => step.min(room),
            Self::Step(step) if step > room => {
                return Err(WindowError::StepTooLarge { step, room });
            }
            Self::Step(step) => step,
            Self::Overlap(overlap) if overlap < room => room - overlap,
            Self::Overlap(overlap) => return Err(WindowError::OverlapTooLarge { overlap, room }),
        };
        if step == 0 { Err(WindowError::StepTooLarge { step: 1, room }) } else { Ok(step) }
    }
}

/// A run of passage tokens that the model sees at once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The passage tokens that it holds.
    pub tokens: Range<usize>,
    /// The tokens that no other window shows with more context. Only they may start an answer.
    pub owned: Range<usize>,
}

impl Window {
    /// The training label: the row positions of the first and last token of `answer`, where the
    /// window's tokens begin at `passage_start`. It is (0, 0) unless the window holds them all.
    pub fn label(&self, answer: Option<&Range<usize>>, passage_start: usize) -> (usize, usize) {
        let position = |token| token - self.tokens.start + passage_start;
        match answer {
            Some(answer) if self.holds(answer) => {
                (position(answer.start), position(answer.end - 1))
            }
            _ => (0, 0),
        }
    }

    fn holds(&self, tokens: &Range<usize>) -> bool {
        !tokens.is_empty() && self.tokens.start <= tokens.start && tokens.end <= self.tokens.end
    }
}

/// The windows of one passage, each computed when it is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowPlan {
    token_count: usize,
    room: usize,
    step: usize,
}

impl WindowPlan {
    /// Covers `token_count` tokens with windows of at most `room`.
    pub fn new(token_count: usize, room: usize, stride: Stride) -> Result<Self, WindowError> {
        Ok(Self { token_count, room, step: stride.step(room)? })
    }

    /// The number of windows. An empty passage has one, so every question gets a prediction.
    pub fn window_count(&self) -> usize {
        1 + self.token_count.saturating_sub(self.room).div_ceil(self.step)
    }

    /// The sum of the windows' lengths. Only the last may be short.
    pub(super) fn held_tokens(&self) -> usize {
        let last = self.window_count() - 1;
        last * self.room + self.tokens(last).len()
    }

    /// The window at `index`, if there are that many.
    pub fn window(&self, index: usize) -> Option<Window> {
        (index < self.window_count()).then(|| Window {
            tokens: self.tokens(index),
            owned: self.first_owned(index)..self.first_owned(index + 1),
        })
    }

    /// The windows in order.
    pub fn windows(self) -> impl Iterator<Item = Window> {
        (0..).map_while(move |index| self.window(index))
    }

    /// Whether some window holds all of `tokens`. An answer that fits none cannot be learned.
    pub fn fits(&self, tokens: &Range<usize>) -> bool {
        let last_to_start_before = (tokens.start / self.step).min(self.window_count() - 1);
        self.window(last_to_start_before).is_some_and(|window| window.holds(tokens))
    }

    fn tokens(&self, index: usize) -> Range<usize> {
        let start = index * self.step;
        start..start.saturating_add(self.room).min(self.token_count)
    }

    /// Where window `index` takes over from the one before it. Along their overlap the later
    /// window's context only gains on the earlier one's, so ownership changes hands once.
    fn first_owned(&self, index: usize) -> usize {
        if index == 0 {
            return 0;
        } else if index == self.window_count() {
            return self.token_count;
        }
        let (earlier, later) = (self.tokens(index - 1), self.tokens(index));
        (later.start..earlier.end)
            .find(|&token| context_score(&later, token) > context_score(&earlier, token))
            .unwrap_or(earlier.end)
    }
}

/// BERT's "maximum context" score, times 100 so that ties are exact.
fn context_score(window: &Range<usize>, token: usize) -> usize {
    100 * (token - window.start).min(window.end - 1 - token) + window.len()
}
