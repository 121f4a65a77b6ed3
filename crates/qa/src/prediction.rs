//! The answer to a question, and the other spans that were considered.

use std::ops::Range;

use diptych_rows::questions::Passage;
use serde::Serialize;
use serde::ser::{SerializeStruct, Serializer};

/// The two logits behind a span, or behind "no answer".
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SpanLogits {
    pub(crate) start: f32,
    pub(crate) end: f32,
}

impl SpanLogits {
    pub(crate) fn score(self) -> f64 {
        f64::from(self.start) + f64::from(self.end)
    }
}

/// A possible answer: an exact slice of the context.
///
/// In JSON it has `text`, `start` and `end` in code points, `probability` and the two logits.
/// A span [in the title](Self::is_in_title) also has `in_title`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Span {
    text: String,
    #[serde(skip)]
    bytes: Range<usize>,
    start: usize,
    end: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_title: bool,
    probability: f64,
    start_logit: f32,
    end_logit: f32,
}

impl Span {
    /// The answer, equal to `&context[span.byte_range()]`.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its bytes in the context.
    pub fn byte_range(&self) -> Range<usize> {
        self.bytes.clone()
    }

    /// Its code points in the context, as SQuAD and Python count them.
    pub fn char_range(&self) -> Range<usize> {
        self.start..self.end
    }

    /// Whether it is a slice of the example's title, which its ranges then index in place of the
    /// context. That can happen only with [`QaOptions::use_title`](crate::QaOptions::use_title).
    pub fn is_in_title(&self) -> bool {
        self.in_title
    }

    /// The softmax of its score among the n-best spans, and "no answer" if that is allowed.
    pub fn probability(&self) -> f64 {
        self.probability
    }

    /// The sum of its two logits.
    pub fn score(&self) -> f64 {
        SpanLogits { start: self.start_logit, end: self.end_logit }.score()
    }

    /// The start logit of its first token.
    pub fn start_logit(&self) -> f32 {
        self.start_logit
    }

    /// The end logit of its last token.
    pub fn end_logit(&self) -> f32 {
        self.end_logit
    }
}

/// "No answer", as a candidate beside the spans.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NoAnswer {
    pub(crate) logits: SpanLogits,
    pub(crate) probability: f64,
    threshold: f64,
}

/// What a model makes of one question.
///
/// In JSON it has `answer` (a [`Span`] or null) and `n_best`, and also `no_answer_probability`
/// and `null_odds` if "no answer" is allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    spans: Vec<Span>,
    /// Present if "no answer" is allowed.
    pub(crate) no_answer: Option<NoAnswer>,
    null_odds: f64,
    pub(crate) window_count: usize,
    pub(crate) question_was_cut: bool,
    pub(crate) unknown_share: f64,
}

impl Prediction {
    /// `ranked` is best first.
    pub(crate) fn new(
        passage: &Passage<'_>,
        ranked: Vec<(Range<usize>, SpanLogits)>,
        no_answer: Option<SpanLogits>,
        threshold: Option<f64>,
    ) -> Self {
        let null_odds = match (no_answer, ranked.first()) {
            (Some(none), Some((_, best))) => none.score() - best.score(),
            _ => f32::MAX.into(),
        };
        let allowed = no_answer.zip(threshold);
        let listed = ranked.iter().map(|(_, logits)| *logits).chain(allowed.map(|(none, _)| none));
        let highest = listed.clone().map(SpanLogits::score).fold(f64::MIN, f64::max);
        let weight = |logits: SpanLogits| (logits.score() - highest).exp();
        let total: f64 = listed.map(weight).sum();

        let starts = code_point_starts(passage, &ranked);
        let span = |((bytes, logits), start): ((Range<usize>, SpanLogits), usize)| {
            let (in_title, (part, shift)) =
                (passage.is_in_title(&bytes), passage.part_with(&bytes));
            let bytes = bytes.start - shift..bytes.end - shift;
            let text = part[bytes.clone()].to_owned();
            let (end, probability) = (start + text.chars().count(), weight(logits) / total);
            let SpanLogits { start: start_logit, end: end_logit } = logits;
            Span { text, bytes, start, end, in_title, probability, start_logit, end_logit }
        };
        Self {
            spans: ranked.into_iter().zip(starts).map(span).collect(),
            no_answer: allowed.map(|(logits, threshold)| NoAnswer {
                logits,
                probability: weight(logits) / total,
                threshold,
            }),
            null_odds,
            window_count: 0,
            question_was_cut: false,
            unknown_share: 0.0,
        }
    }

    /// The answer. It is `None` if "no answer" is allowed and wins, or the context has no text.
    pub fn answer(&self) -> Option<&Span> {
        let abstains = self.no_answer.is_some_and(|none| self.null_odds > none.threshold);
        self.spans.first().filter(|_| !abstains)
    }

    /// The best spans, best first, each with a range of its own; also when there is no answer.
    pub fn n_best(&self) -> &[Span] {
        &self.spans
    }

    /// The no-answer score less the best span's, or `f32::MAX` if there is no span.
    pub fn null_odds(&self) -> f64 {
        self.null_odds
    }

    /// The probability of "no answer" beside the n-best spans, if it is allowed.
    pub fn no_answer_probability(&self) -> Option<f64> {
        self.no_answer.map(|none| none.probability)
    }

    /// The start and end logits of "no answer", if it is allowed.
    #[doc(hidden)]
    pub fn no_answer_logits(&self) -> Option<[f32; 2]> {
        self.no_answer.map(|none| [none.logits.start, none.logits.end])
    }

    /// How many windows the context took.
    pub fn window_count(&self) -> usize {
        self.window_count
    }

    /// Whether the model saw only the question's first `max_query_length` tokens.
    pub fn question_was_cut(&self) -> bool {
        self.question_was_cut
    }

    /// The share of unknown tokens in the question or in the context, whichever is greater.
    pub fn unknown_share(&self) -> f64 {
        self.unknown_share
    }
}

/// The code point at which each span starts, in its part of the passage. One count through the text serves for all.
fn code_point_starts(passage: &Passage<'_>, spans: &[(Range<usize>, SpanLogits)]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..spans.len());
    order.sort_unstable_by_key(|&span| spans[span].0.start);
    let (mut starts, mut counted) = (vec![0; spans.len()], [(0, 0); 2]);
    for span in order {
        let bytes = &spans[span].0;
        let (part, shift) = passage.part_with(bytes);
        let (byte, code_points) = &mut counted[usize::from(passage.is_in_title(bytes))];
        *code_points += part[*byte..bytes.start - shift].chars().count();
        (*byte, starts[span]) = (bytes.start - shift, *code_points);
    }
    starts
}

impl Serialize for Prediction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = if self.no_answer.is_some() { 4 } else { 2 };
        let mut prediction = serializer.serialize_struct("Prediction", fields)?;
        prediction.serialize_field("answer", &self.answer())?;
        prediction.serialize_field("n_best", &self.spans)?;
        if let Some(none) = self.no_answer {
            prediction.serialize_field("no_answer_probability", &none.probability)?;
            prediction.serialize_field("null_odds", &self.null_odds)?;
        }
        prediction.end()
    }
}
