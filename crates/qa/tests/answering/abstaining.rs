//! Telling whether a model can abstain, and saying so.

use diptych_proptests::{TinyModel, family_preprocessor, repository_path};
use diptych_qa::{
    Error, QaOptions, QuestionAnswerer, RowLogits, Settings, SpanScorer, passes_probe,
};
use diptych_rows::questions::Row;

use crate::notices::warnings_of;
use crate::support::windowing;

/// A made-up model that abstains on the rows that it picks by their place in a batch, and whether they are Chinese.
struct Abstains(fn(usize, bool) -> bool);

impl SpanScorer for Abstains {
    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>, Error> {
        let english_mark = family_preprocessor("bert").token_to_id("?").unwrap();
        let logits = |(place, row): (usize, &Row)| {
            let mut logits = vec![0.0; row.word_ids.len()];
            logits[0] =
                if self.0(place, !row.word_ids.contains(&english_mark)) { 1.0 } else { -1.0 };
            RowLogits::new(logits.clone(), logits)
        };
        Ok(rows.iter().enumerate().map(logits).collect())
    }

    fn batch_tokens(&self) -> usize {
        1000
    }
}

#[test]
fn a_model_must_tell_the_questions_apart_in_one_language() {
    let passes = |abstains| {
        passes_probe(&windowing("bert", &Settings::default()), &Abstains(abstains)).unwrap()
    };
    // Every second question has no answer.
    assert!(passes(|place, is_chinese| is_chinese || place % 2 == 1));
    assert!(passes(|place, is_chinese| is_chinese && place % 2 == 1));
    assert!(passes(|place, _| [0, 1, 3, 5].contains(&place)));
    assert!(!passes(|place, _| [1, 3].contains(&place)));
    assert!(!passes(|_, is_chinese| is_chinese));
    assert!(!passes(|_, _| true) && !passes(|_, _| false));
}

#[test]
fn a_model_that_cannot_abstain_says_so_once_and_only_when_it_is_asked_to() {
    let model = TinyModel::import("bert");
    let warnings = |options: QaOptions, models: &[&TinyModel], request: Settings| {
        let ask = || {
            let answerer = options.load_ensemble(models).unwrap();
            for _ in 0..2 {
                answerer.answer("a?", "a").unwrap();
                answerer.plan("a?", "a".into(), &request).unwrap();
            }
        };
        warnings_of(ask).1
    };
    let (plain, asks) =
        (Settings::default(), Settings { allow_no_answer: Some(true), ..Settings::default() });
    assert_eq!(warnings(QaOptions::new(), &[&model], plain), [""; 0]);
    for (found, what) in [
        (warnings(QaOptions::new().allow_no_answer(true), &[&model], asks), "model"),
        (
            warnings(
                QaOptions::new().null_score_diff_threshold(1.0).max_seq_length(6),
                &[&model],
                plain,
            ),
            "model",
        ),
        (warnings(QaOptions::new(), &[&model], asks), "model"),
        (warnings(QaOptions::new().allow_no_answer(true), &[&model, &model], plain), "ensemble"),
    ] {
        let start = format!("this {what} was probably never trained to abstain");
        assert!(matches!(&found[..], [only] if only.starts_with(&start)), "{found:?}");
    }
}

#[test]
fn a_head_that_was_trained_to_abstain_is_believed() {
    let load = || QuestionAnswerer::load(repository_path("artifacts/heads-v1")).unwrap();
    let (answerer, warnings) = warnings_of(load);
    assert!(answerer.can_abstain().unwrap() && warnings.is_empty(), "{warnings:?}");
}

#[test]
#[ignore = "needs deepset/roberta-base-squad2 and distilbert/distilbert-base-cased-distilled-squad"]
fn a_model_of_squad_2_can_abstain_and_one_of_squad_1_cannot() {
    let can_abstain = |model| QuestionAnswerer::load(model).unwrap().can_abstain().unwrap();
    assert!(can_abstain("deepset/roberta-base-squad2"));
    assert!(!can_abstain("distilbert/distilbert-base-cased-distilled-squad"));
}
