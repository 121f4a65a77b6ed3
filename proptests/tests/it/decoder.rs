//! The span decoder against a search of every span.

use std::collections::HashSet;
use std::ops::Range;

use diptych_proptests::seeded;
use diptych_qa::{DecoderSettings, Passage, RowLogits, SpanDecoder, Stride, Window, WindowPlan};
use proptest::prelude::*;

const PASSAGE_START: usize = 3;
const MAX_TOKENS: usize = 36;
const MAX_ROOM: usize = 12;

/// A text and its tokens' ranges. As in byte-level vocabularies, some tokens are only white
/// space, and some share one character.
fn tokenized_texts() -> impl Strategy<Value = (String, Vec<Range<usize>>)> {
    let pieces = [("ab", 1), ("山", 1), ("é", 1), ("\n", 1), ("𠮷", 3), ("", 1)];
    let piece = (prop::sample::select(pieces.to_vec()), any::<bool>());
    prop::collection::vec(piece, 0..=MAX_TOKENS / 3).prop_map(|pieces| {
        let (mut text, mut offsets) = (String::new(), Vec::new());
        for ((piece, tokens), spaced) in pieces {
            text += if spaced { " " } else { "" };
            offsets.extend(vec![text.len()..text.len() + piece.len(); tokens]);
            text += piece;
        }
        (text, offsets)
    })
}

/// Few distinct values, so that ties are common.
fn rows() -> impl Strategy<Value = Vec<RowLogits>> {
    let logits = || prop::collection::vec((-6..6_i8).prop_map(f32::from), PASSAGE_START + MAX_ROOM);
    let row = (logits(), logits()).prop_map(|(start, end)| RowLogits::new(start, end));
    prop::collection::vec(row, MAX_TOKENS)
}

/// Every valid span's bytes and score, best first, and each range once.
fn all_spans(
    (text, offsets): &(String, Vec<Range<usize>>),
    windows: &[(Window, RowLogits)],
    max_length: usize,
) -> Vec<(Range<usize>, f64)> {
    let mut spans = Vec::new();
    for (window, logits) in windows {
        let position = |token| token - window.tokens.start + PASSAGE_START;
        for first in window.owned.clone() {
            for last in first..window.tokens.end.min(first + max_length) {
                let covered = &text[offsets[first].start..offsets[last].end];
                let start = offsets[first].start + covered.len() - covered.trim_start().len();
                let score = logits.start[position(first)] + logits.end[position(last)];
                spans.push((start..start + covered.trim().len(), f64::from(score)));
            }
        }
    }
    spans.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut seen = HashSet::new();
    spans.retain(|(bytes, _)| !bytes.is_empty() && seen.insert(bytes.clone()));
    spans
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_decoder_finds_what_brute_force_finds(
        tokenized in tokenized_texts(),
        rows in rows(),
        (room, step) in (1..=MAX_ROOM, 1..=MAX_ROOM),
        (n_best, max_length) in (1..25_usize, 1..8_usize),
        threshold in prop::option::of((-20..6_i8).prop_map(f64::from)),
    ) {
        let (text, offsets) = &tokenized;
        let passage = Passage::new(text, offsets.iter().map(|bytes| (0, bytes.clone())))?;
        let plan = WindowPlan::new(offsets.len(), room, Stride::StepUpTo(step))?;
        let windows: Vec<_> = plan.windows().zip(rows).collect();
        let mut decoder = SpanDecoder::new(DecoderSettings::new(n_best, max_length, threshold)?);
        for (window, logits) in &windows {
            decoder.push(&passage, window, PASSAGE_START, logits)?;
        }
        let prediction = decoder.finish(&passage);

        let mut expected = all_spans(&tokenized, &windows, max_length);
        expected.truncate(n_best);
        let found: Vec<_> = prediction.n_best().iter().map(|s| (s.byte_range(), s.score())).collect();
        prop_assert_eq!(&found, &expected);

        let null = windows.iter().map(|(_, l)| f64::from(l.start[0] + l.end[0])).fold(f64::MAX, f64::min);
        let answer = expected.first().filter(|(_, best)| threshold.is_none_or(|t| null - best <= t));
        prop_assert_eq!(prediction.answer().map(|span| span.byte_range()), answer.map(|a| a.0.clone()));

        let scores = expected.iter().map(|(_, score)| *score).chain(threshold.map(|_| null));
        let total: f64 = scores.map(f64::exp).sum();
        let characters: Vec<char> = text.chars().collect();
        for span in prediction.n_best() {
            prop_assert_eq!(span.text(), &text[span.byte_range()]);
            prop_assert_eq!(span.text(), String::from_iter(&characters[span.char_range()]));
            prop_assert!((span.probability() - span.score().exp() / total).abs() < 1e-12);
        }
    }
}
