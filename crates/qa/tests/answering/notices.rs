use std::cell::RefCell;

use diptych_data::QaExample;
use diptych_qa::{Prediction, Settings};

use crate::support::{Forced, predict, windowing};

thread_local!(static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

/// Keeps each test's warnings on its own thread.
struct Listener;

impl log::Log for Listener {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        ["diptych_rows", "diptych_qa"].iter().any(|name| metadata.target().starts_with(name))
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            WARNINGS.with_borrow_mut(|warnings| warnings.push(record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

/// What `work` gives, and the warnings that it logs.
pub fn warnings_of<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    // Only the first test to come sets it.
    log::set_logger(&Listener).ok();
    log::set_max_level(log::LevelFilter::Warn);
    WARNINGS.take();
    (work(), WARNINGS.take())
}

fn listen(settings: Settings, pairs: &[(&str, &str)]) -> (Vec<Prediction>, Vec<String>) {
    let examples: Vec<_> =
        pairs.iter().map(|&(q, context)| QaExample::new(q, q, context)).collect();
    let windowing = windowing("bert", &settings);
    warnings_of(|| predict(&windowing, &settings, &examples, &Forced::default()).unwrap())
}

#[test]
fn over_a_fifth_of_unknown_tokens_draws_a_warning() {
    let (predictions, warnings) = listen(Settings::default(), &[("a", "a a a a ไทย")]);
    assert_eq!((predictions[0].unknown_share(), warnings.len()), (0.2, 0));

    let (_, warnings) =
        listen(Settings::default(), &[("a", "a a a ไทย"), ("a", "a"), ("ไทย", "a")]);
    assert!(warnings[0].contains("25%") && warnings[0].contains("language"), "{warnings:?}");
    assert_eq!(warnings[1..], ["2 of 3 questions have many unknown tokens"]);
}

#[test]
fn a_cut_question_is_reported() {
    let settings = Settings { max_query_length: Some(2), ..Settings::default() };
    let (predictions, warnings) = listen(settings, &[("a a", "a"), ("a a a", "a")]);
    assert_eq!(
        predictions.iter().map(Prediction::question_was_cut).collect::<Vec<_>>(),
        [false, true]
    );
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(warning.contains("\"a a a\"") && warning.contains("first 2 tokens"), "{warning}");
}

#[test]
fn an_empty_context_is_reported() {
    assert_eq!(
        listen(Settings::default(), &[("a", " ")]).1,
        ["question \"a\": the context is empty"]
    );
}
