use std::collections::HashSet;
use std::ops::Range;

use diptych_data::QaExample;
use diptych_qa::{
    DecoderSettings, Passage, RowLogits, Settings, Span, SpanDecoder, Stride, WindowPlan,
};
use serde_json::json;

use crate::support::{Forced, assert_refused, force, predict, windowing, with_threshold};

/// One tokenizer of each kind: WordPiece, byte-level BPE and SentencePiece.
const TOKENIZERS: [&str; 3] = ["bert", "roberta", "xlm-roberta"];

#[track_caller]
fn assert_slices(
    families: &[&str],
    context: &str,
    text: &str,
    chars: Range<usize>,
    bytes: Range<usize>,
) {
    for family in families {
        let prediction = force(family, Settings::default(), ("?", context), 0.0, &[(text, 5.0)]);
        let span = prediction.answer().unwrap();
        let found = (span.text(), span.char_range(), span.byte_range());
        assert_eq!(found, (text, chars.clone(), bytes.clone()), "{family}");
        let json = &serde_json::to_value(&prediction).unwrap()["answer"];
        assert_eq!([&json["start"], &json["end"]], [&json!(chars.start), &json!(chars.end)]);
    }
}

#[test]
fn a_chinese_span_is_not_widened() {
    assert_slices(&["bert"], "图书馆周一闭馆，周二九点开门。", "九点", 10..12, 30..36);
}

#[test]
fn unknown_tokens_case_and_spaces_come_from_the_context() {
    let context = "密码写在𠮷野家的Wi-Fi Box上。";
    assert_slices(&["bert", "roberta"], context, "𠮷野家的Wi-Fi Box", 4..17, 12..34);
}

#[test]
fn combining_marks_and_emoji_keep_offsets_true() {
    let context = "Cafe\u{301} \u{1f469}\u{200d}\u{1f52c} opens in Oslo.";
    assert_slices(&TOKENIZERS, context, "Cafe\u{301}", 0..5, 0..6);
    assert_slices(&TOKENIZERS, context, "Oslo", 19..23, 28..32);
}

#[test]
fn a_span_in_two_windows_is_listed_once_and_the_list_is_full() {
    let context = format!("{}Ouagadougou{}", "a ".repeat(22), " a".repeat(30));
    let settings = Settings {
        max_seq_length: Some(44),
        doc_stride: Some(20),
        n_best_size: Some(5),
        ..Settings::default()
    };
    let prediction = force("bert", settings, ("?", &context), 20.0, &[("Ouagadougou", 5.0)]);
    let spans = prediction.n_best();
    assert!(prediction.window_count() > 1);
    assert_eq!(spans[0].text(), "Ouagadougou");
    assert_eq!(spans.iter().map(Span::byte_range).collect::<HashSet<_>>().len(), 5);
    assert!(spans.is_sorted_by(|a, b| a.probability() >= b.probability()));
    assert!((spans.iter().map(Span::probability).sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn no_answer_wins_in_one_window_or_many() {
    for family in TOKENIZERS {
        for repeats in [1, 200] {
            let pair = ("Who won the race?", &*"The soup is cold. ".repeat(repeats));
            let settings = Settings { allow_no_answer: Some(true), ..Settings::default() };
            let prediction = force(family, settings, pair, 9.0, &[("soup", 5.0)]);
            assert_eq!((prediction.answer(), prediction.null_odds()), (None, 8.0));
            assert_eq!(prediction.window_count() > 1, repeats > 1);
            assert_eq!(serde_json::to_value(&prediction).unwrap()["answer"], json!(null));
        }
    }
}

#[test]
fn no_answer_never_wins_unless_allowed() {
    let pair = ("药店在哪里？", "药店在邮局对面。");
    let prediction = force("bert", Settings::default(), pair, 9.0, &[("邮局对面", 5.0)]);
    assert_eq!(prediction.answer().unwrap().text(), "邮局对面");
    assert_eq!(prediction.no_answer_probability(), None);
}

#[test]
fn no_answer_must_exceed_the_threshold() {
    let decide = |threshold| {
        let settings = Settings {
            n_best_size: Some(2),
            max_answer_length: Some(1),
            ..with_threshold(threshold)
        };
        force("bert", settings, ("?", "甲乙丙"), 3.5, &[("甲", 4.5), ("丙", 3.25)])
    };
    let prediction = decide(0.0);
    let [first, second] = prediction.n_best() else { panic!("two spans") };
    let probabilities =
        [first.probability(), prediction.no_answer_probability().unwrap(), second.probability()];
    assert_eq!(probabilities.map(|p| (p * 1000.0).round()), [821.0, 111.0, 67.0]);
    assert_eq!(prediction.null_odds(), -2.0);
    assert_eq!([0.0, -2.0, -3.0].map(|t| decide(t).answer().is_some()), [true, true, false]);
}

#[test]
fn an_empty_context_invents_nothing_and_shifts_nothing() {
    let settings = Settings::default();
    let examples = ["甲", "", " \n", "乙"].map(|context| QaExample::new(context, "?", context));
    for family in ["bert", "roberta"] {
        let predictions =
            predict(&windowing(family, &settings), &settings, &examples, &Forced::default())
                .unwrap();
        let answers: Vec<_> = predictions.iter().map(|p| p.answer().map(Span::text)).collect();
        assert_eq!(answers, [Some("甲"), None, None, Some("乙")]);
    }
}

#[test]
fn unusable_logits_offsets_and_settings_are_refused() {
    let passage = Passage::new("甲乙", [(0, 0..3), (0, 3..6)]).unwrap();
    let window = WindowPlan::new(2, 8, Stride::Step(4)).unwrap().window(0).unwrap();
    let push = |start: &[f32]| {
        let logits = RowLogits::new(start.into(), vec![0.0; 3]);
        SpanDecoder::new(DecoderSettings::new(1, 1, None)?).push(&passage, &window, 1, &logits)
    };
    assert_refused(push(&[0.0, 0.0]), "3 logits are needed");
    assert_refused(push(&[0.0, f32::NAN, 0.0]), "not a number");
    assert_refused(Passage::new("甲", [(0, 0..1)]), "not a slice");
    assert_refused(DecoderSettings::new(0, 1, None), "n_best_size");
    assert_refused(DecoderSettings::new(1, 0, None), "max_answer_length");
    assert_refused(DecoderSettings::new(1, 1, Some(f64::NAN)), "threshold");
}
