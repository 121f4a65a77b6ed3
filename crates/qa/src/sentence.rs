//! The sentence that an answer is in, for showing it to a person.

use std::ops::Range;

use diptych_segmentation::ends_in_abbreviation;
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

/// How far from the answer its sentence is followed, in bytes.
const REACH: usize = 300;

/// The sentence around an answer, or the sentences that it spans, with the answer's place in it.
///
/// The text keeps the context's line ends. One that goes on far from the answer is cut there, and has `…` at the cut.
/// In JSON it has `text`, and the answer's `start` and `end` in the code points of that text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Sentence {
    text: String,
    #[serde(skip)]
    answer: Range<usize>,
    start: usize,
    end: usize,
}

impl Sentence {
    /// The sentence around the bytes `answer` of `context`, unless those are no slice of it.
    pub fn around(context: &str, answer: Range<usize>) -> Option<Self> {
        let answer_text = context.get(answer.clone())?;
        let from = context.floor_char_boundary(answer.start.saturating_sub(REACH));
        let to = context.ceil_char_boundary(answer.end + REACH);
        // A single line end comes from wrapping, so only a blank line ends a sentence. Each replacement keeps the offsets.
        let near = context[from..to]
            .replace("\r\n\r\n", " \u{2029}")
            .replace("\n\n", "\u{85}")
            .replace("\r\r", "\u{85}")
            .replace(['\r', '\n'], " ");
        let starts = near.split_sentence_bound_indices().map(|(start, _)| start);
        let starts = starts.filter(|&start| !ends_in_abbreviation(&near[..start]));
        let starts = Vec::from_iter(starts.map(|start| from + start));
        let start = starts.iter().copied().rfind(|&start| start <= answer.start).unwrap_or(from);
        let end = starts.into_iter().find(|&end| end >= answer.end && end > start).unwrap_or(to);

        let ellipsis = |is_cut| if is_cut { "…" } else { "" };
        let before =
            [ellipsis(start == from && from > 0), context[start..answer.start].trim_start()]
                .concat();
        let after = context[answer.end..end].trim_end();
        let text =
            [&before, answer_text, after, ellipsis(end == to && to < context.len())].concat();
        let start = before.chars().count();
        let end = start + answer_text.chars().count();
        Some(Self { text, answer: before.len()..before.len() + answer.len(), start, end })
    }

    /// The whole sentence.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The part before the answer.
    pub fn before(&self) -> &str {
        &self.text[..self.answer.start]
    }

    /// The answer.
    pub fn answer(&self) -> &str {
        &self.text[self.answer_byte_range()]
    }

    /// The part after the answer.
    pub fn after(&self) -> &str {
        &self.text[self.answer.end..]
    }

    /// The answer's bytes in [`Self::text`].
    pub fn answer_byte_range(&self) -> Range<usize> {
        self.answer.clone()
    }

    /// The answer's code points in [`Self::text`].
    pub fn answer_char_range(&self) -> Range<usize> {
        self.start..self.end
    }
}
