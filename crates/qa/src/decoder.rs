//! From start and end logits to the best spans. It needs no model, and no tensor library.

use std::ops::Range;

use diptych_rows::questions::{self, Window, Windows};

use crate::error::{Error, Result};
use crate::n_best::NBest;
use crate::prediction::{Prediction, SpanLogits};
use crate::windows::Passage;

/// A start and an end logit for each position of one row, special tokens and question included.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RowLogits {
    /// How well each position starts the answer. Position 0 stands for "no answer".
    pub start: Vec<f32>,
    /// How well each position ends the answer.
    pub end: Vec<f32>,
}

impl RowLogits {
    /// The logits of one row.
    pub fn new(start: Vec<f32>, end: Vec<f32>) -> Self {
        Self { start, end }
    }
}

/// What the decoder looks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DecoderSettings {
    pub(crate) n_best_size: usize,
    pub(crate) max_answer_length: usize,
    no_answer_threshold: Option<f64>,
}

impl DecoderSettings {
    /// Keeps `n_best_size` spans of up to `max_answer_length` tokens. With a threshold, there is
    /// no answer when the no-answer score exceeds the best span's by more than that.
    pub fn new(
        n_best_size: usize,
        max_answer_length: usize,
        no_answer_threshold: Option<f64>,
    ) -> Result<Self> {
        if n_best_size == 0 {
            Err(Error::ZeroOption { option: "n_best_size" })
        } else if max_answer_length == 0 {
            Err(Error::ZeroOption { option: "max_answer_length" })
        } else if no_answer_threshold.is_some_and(f64::is_nan) {
            Err(Error::InvalidThreshold)
        } else {
            Ok(Self { n_best_size, max_answer_length, no_answer_threshold })
        }
    }

    /// The most spans in an n-best list.
    #[doc(hidden)]
    pub fn n_best_size(&self) -> usize {
        self.n_best_size
    }

    /// The threshold, if "no answer" is allowed.
    pub fn no_answer_threshold(&self) -> Option<f64> {
        self.no_answer_threshold
    }
}

/// Finds one question's best spans, a window at a time, in memory that does not grow with them.
///
/// The result is the exact top of all valid spans. Pairing the best starts with the best ends,
/// as BERT's script does, can leave the list short, or empty.
#[derive(Clone, Debug)]
pub struct SpanDecoder {
    settings: DecoderSettings,
    /// Spans by their bytes. Byte-level tokens can share a character, so two token spans may be one range.
    best: NBest<Range<usize>, SpanLogits>,
    no_answer: Option<SpanLogits>,
}

impl SpanDecoder {
    /// A decoder that has seen no window.
    pub fn new(settings: DecoderSettings) -> Self {
        Self { settings, best: NBest::new(settings.n_best_size), no_answer: None }
    }

    /// Takes the logits of a row in which `window` begins at position `passage_start`.
    pub fn push(
        &mut self,
        passage: &Passage<'_>,
        window: &Window,
        passage_start: usize,
        logits: &RowLogits,
    ) -> Result<()> {
        self.push_row(&passage.0, window, passage_start, logits)
    }

    pub(crate) fn push_row(
        &mut self,
        passage: &questions::Passage<'_>,
        window: &Window,
        passage_start: usize,
        logits: &RowLogits,
    ) -> Result<()> {
        let positions = passage_start..passage_start.saturating_add(window.tokens.len());
        let starts = usable(&logits.start, &positions)?;
        let ends = usable(&logits.end, &positions)?;

        // A window that lacks the answer rightly scores "no answer" high, so the lowest score counts.
        let none = SpanLogits { start: logits.start[0], end: logits.end[0] };
        if self.no_answer.is_none_or(|lowest| none.score() < lowest.score()) {
            self.no_answer = Some(none);
        }

        let best_end = ends.iter().copied().fold(f32::MIN, f32::max);
        for first in window.tokens.clone().filter(|token| window.owned.contains(token)) {
            let index = first - window.tokens.start;
            let start = starts[index];
            if !self.best.would_keep(SpanLogits { start, end: best_end }.score()) {
                continue;
            }
            for (extra, &end) in
                ends[index..].iter().take(self.settings.max_answer_length).enumerate()
            {
                let logits = SpanLogits { start, end };
                if self.best.would_keep(logits.score())
                    && let Some(bytes) = passage.bytes_of(first..first + extra + 1)
                {
                    self.best.push(logits.score(), bytes, logits);
                }
            }
        }
        Ok(())
    }

    /// The prediction, once every window of `passage` has been pushed.
    pub fn finish(self, passage: &Passage<'_>) -> Prediction {
        self.into_prediction(&passage.0)
    }

    /// The prediction, with what is known of the question, once all of its `windows` have been pushed.
    pub(crate) fn conclude(self, windows: &Windows<'_>) -> Prediction {
        let mut prediction = self.into_prediction(&windows.passage);
        prediction.window_count = windows.plan.window_count();
        prediction.question_was_cut = windows.question.was_cut;
        prediction.unknown_share = windows.unknown_share;
        prediction
    }

    fn into_prediction(self, passage: &questions::Passage<'_>) -> Prediction {
        let threshold = self.settings.no_answer_threshold;
        Prediction::new(passage, self.best.into_vec(), self.no_answer, threshold)
    }
}

/// The logits at `positions`, which like that of position 0 must be present and finite.
fn usable<'l>(logits: &'l [f32], positions: &Range<usize>) -> Result<&'l [f32]> {
    match (logits.first(), logits.get(positions.clone())) {
        (Some(first), Some(used)) if used.iter().chain([first]).all(|l| l.is_finite()) => Ok(used),
        (Some(_), Some(_)) => Err(Error::NonFiniteLogits),
        _ => Err(Error::TooFewLogits { needed: positions.end.max(1), found: logits.len() }),
    }
}
