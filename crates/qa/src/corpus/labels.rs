//! Gives each of a record's answers a place in its context.

use std::collections::HashMap;
use std::ops::Range;

use diptych_data::{GoldAnswer, QaExample};

use super::units::content_keys;
use super::{CorpusOptions, DropReason, closest_span};
use crate::occurrences::{closest, occurrences, prefer_whole_words};

#[derive(Debug)]
pub(super) struct Labels {
    /// The answers' bytes; none if the record is unanswerable.
    pub spans: Vec<Range<usize>>,
    /// How the first was found.
    pub origin: Origin,
    /// The record's other answers that have no place.
    pub lost: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Given,
    OnlyOccurrence,
    OneOfSeveral,
    Repaired,
}

impl Labels {
    pub fn find(example: &QaExample, options: &CorpusOptions) -> Result<Self, DropReason> {
        let answers = example.answers();
        let placed =
            Vec::from_iter(answers.iter().filter_map(|answer| place(answer, example, options)));
        if placed.is_empty() && !answers.is_empty() {
            let is_empty = answers.iter().all(|answer| answer.text().trim().is_empty());
            return Err(if is_empty {
                DropReason::EmptyAnswer
            } else {
                DropReason::AnswerNotInContext
            });
        }
        let (origin, lost) = (
            placed.first().map_or(Origin::Given, |(_, origin)| *origin),
            answers.len() - placed.len(),
        );
        let mut spans = Vec::new();
        for (span, _) in placed {
            if !spans.contains(&span) {
                spans.push(span);
            }
        }
        Ok(Self { spans, origin, lost })
    }
}

fn place(
    answer: &GoldAnswer,
    example: &QaExample,
    options: &CorpusOptions,
) -> Option<(Range<usize>, Origin)> {
    let (context, text) = (example.context(), answer.text().trim());
    if text.is_empty() {
        return None;
    } else if let Some(bytes) = answer.byte_range(context) {
        return Some((bytes, Origin::Given));
    }
    let starts = occurrences(context, text);
    let (start, origin) =
        match (&starts[..], answer.start().and_then(|start| usize::try_from(start).ok())) {
            ([], _) if options.repair && text.chars().count() > options.repair_min_length => {
                return Some((
                    closest_span(context, text, options.repair_min_f1)?,
                    Origin::Repaired,
                ));
            }
            ([], _) => return None,
            (&[only], _) => (only, Origin::OnlyOccurrence),
            // An offset that is a little off says more than the question does.
            (_, Some(claimed)) => (closest(context, &starts, claimed), Origin::OneOfSeveral),
            _ if options.locate => (
                locate_answer(context, text, example.question(), options.locate_radius)?.start,
                Origin::OneOfSeveral,
            ),
            (&[first, ..], None) => (first, Origin::OneOfSeveral),
        };
    Some((start..start + text.len(), origin))
}

/// The bytes of the occurrence of `answer` whose surroundings, `radius` code points on each side, have
/// the highest F1 with the question. Whole words come before parts of words, and the earliest wins a tie.
pub fn locate_answer(
    context: &str,
    answer: &str,
    question: &str,
    radius: usize,
) -> Option<Range<usize>> {
    if answer.is_empty() {
        return None;
    }
    let mut asked = HashMap::new();
    content_keys(question).for_each(|key| *asked.entry(key).or_insert(0) += 1);
    let question_length: usize = asked.values().sum();
    let f1 = |start: usize| {
        let (before, after) = (&context[..start], &context[start + answer.len()..]);
        let from = before.char_indices().rev().take(radius).last().map_or(start, |(at, _)| at);
        let to = after.char_indices().nth(radius).map_or(after.len(), |(at, _)| at);
        let (mut unmatched, mut shared, mut length) = (asked.clone(), 0, 0);
        for key in content_keys(&before[from..]).chain(content_keys(&after[..to])) {
            length += 1;
            if let Some(count @ 1..) = unmatched.get_mut(&key) {
                *count -= 1;
                shared += 1;
            }
        }
        f64::from(2 * shared) / (length + question_length).max(1) as f64
    };
    let scored = prefer_whole_words(context, answer, occurrences(context, answer))
        .into_iter()
        .map(|start| (f1(start), start));
    let (_, start) = scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    Some(start..start + answer.len())
}
