//! Gives each of a record's answers a place in its context.

use std::collections::HashMap;
use std::ops::Range;

use diptych_data::{GoldAnswer, QaExample};
use diptych_rows::questions::occurrences::{closest, occurrences, prefer_whole_words, respaced};
use diptych_segmentation::content_keys;

use crate::drop_reason::DropReason;
use crate::options::CorpusOptions;
use crate::repair::closest_span;

/// A shorter run of letters within a word is there by chance.
const SHORTEST_STEM: usize = 4;

/// A record that is in the corpus.
#[derive(Debug)]
pub(crate) struct Kept<'a> {
    pub example: &'a QaExample,
    /// The index of its context among the distinct ones.
    pub passage: usize,
    pub labels: Labels,
}

#[derive(Debug)]
pub(crate) struct Labels {
    /// The answers' bytes; none if the record is unanswerable.
    pub spans: Vec<Range<usize>>,
    /// How the first was found.
    pub origin: Origin,
    /// The record's other answers that have no place.
    pub lost: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Given,
    OnlyOccurrence,
    OneOfSeveral,
    Repaired,
}

impl Labels {
    pub fn find(example: &QaExample, options: &CorpusOptions) -> Result<Self, DropReason> {
        let (mut spans, mut origin, mut faults) = (Vec::new(), None, Vec::new());
        for answer in example.answers() {
            match place(answer, example, options) {
                Ok((span, found)) => {
                    origin.get_or_insert(found);
                    spans.extend((!spans.contains(&span)).then_some(span));
                }
                Err(fault) => faults.push(fault),
            }
        }
        match faults.first() {
            Some(&fault) if spans.is_empty() => Err(fault),
            _ => Ok(Self { spans, origin: origin.unwrap_or(Origin::Given), lost: faults.len() }),
        }
    }
}

fn place(
    answer: &GoldAnswer,
    example: &QaExample,
    options: &CorpusOptions,
) -> Result<(Range<usize>, Origin), DropReason> {
    let (context, text) = (example.context(), answer.text().trim());
    if text.is_empty() {
        return Err(DropReason::EmptyAnswer);
    } else if let Some(bytes) = answer.byte_range(context) {
        return Ok((bytes, Origin::Given));
    }
    let respaced = respaced(context, text, answer.start()).filter(|_| options.repair);
    let text = respaced.unwrap_or(text);
    let starts = occurrences(context, text);
    let origin = match starts.len() {
        0 => {
            let may_repair = options.repair && text.chars().count() > options.repair_min_length;
            let span =
                may_repair.then(|| closest_span(context, text, options.repair_min_f1)).flatten();
            return Ok((span.ok_or(DropReason::AnswerNotInContext)?, Origin::Repaired));
        }
        _ if respaced.is_some() => Origin::Repaired,
        1 => Origin::OnlyOccurrence,
        _ => Origin::OneOfSeveral,
    };
    let starts = plausible(context, text, starts);
    let start = match (&starts[..], answer.start().and_then(|start| usize::try_from(start).ok())) {
        ([], _) => return Err(DropReason::AnswerInsideWord),
        // An offset that is a little off says more than the question does.
        (_, Some(claimed)) => closest(context, &starts, claimed),
        ([_, _, ..], None) if options.locate => {
            best_surrounded(context, text, &starts, example.question(), options.locate_radius)
        }
        (&[first, ..], None) => first,
    };
    Ok((start..start + text.len(), origin))
}

/// Those of `starts` that could be the answer: whole words if there are any, and never a chance match.
fn plausible(context: &str, text: &str, mut starts: Vec<usize>) -> Vec<usize> {
    starts.retain(|&start| !is_inside_word(context, start..start + text.len()));
    prefer_whole_words(context, text, starts)
}

/// True of "no" in "knows" or "nobody", and of "19" in "1985"; not of "Japan" in "Japanese" or "19" in "19th".
fn is_inside_word(context: &str, bytes: Range<usize>) -> bool {
    let joins_at = |edge: usize, is_kind: fn(&u8) -> bool| {
        edge > 0
            && context.as_bytes().get(edge - 1..=edge).is_some_and(|pair| pair.iter().all(is_kind))
    };
    [bytes.start, bytes.end].into_iter().any(|edge| joins_at(edge, u8::is_ascii_digit))
        || bytes.len() < SHORTEST_STEM
            && [bytes.start, bytes.end]
                .into_iter()
                .any(|edge| joins_at(edge, u8::is_ascii_alphabetic))
}

/// The bytes of the occurrence of `answer` whose surroundings, `radius` code points on each side, have
/// the highest F1 with the question. Whole words come before parts of words, and the earliest wins a tie.
/// A part of a number, or under four letters of a word, is no occurrence.
pub fn locate_answer(
    context: &str,
    answer: &str,
    question: &str,
    radius: usize,
) -> Option<Range<usize>> {
    let starts = plausible(context, answer, occurrences(context, answer));
    let start = (!answer.is_empty() && !starts.is_empty())
        .then(|| best_surrounded(context, answer, &starts, question, radius))?;
    Some(start..start + answer.len())
}

fn best_surrounded(
    context: &str,
    answer: &str,
    starts: &[usize],
    question: &str,
    radius: usize,
) -> usize {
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
    let scored = starts.iter().map(|&start| (f1(start), start));
    scored
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .expect("the answer occurs")
        .1
}
