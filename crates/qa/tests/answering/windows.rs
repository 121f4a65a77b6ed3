use std::sync::Mutex;

use diptych_data::QaExample;
use diptych_proptests::family_preprocessor;
use diptych_qa::{Error, RowLogits, Settings, SpanScorer, Stride, WindowPlan, predict_with};
use diptych_rows::questions::Row;

use crate::support::{Forced, assert_refused, force, predict, windowing};

#[test]
fn windows_have_berts_owners_and_labels() {
    let windows = WindowPlan::new(10, 6, Stride::Step(3)).unwrap().windows();
    let found: Vec<_> = windows.map(|w| (w.label(Some(&(5..7)), 5), w.tokens, w.owned)).collect();
    assert_eq!(found, [((0, 0), 0..6, 0..5), ((7, 8), 3..9, 5..8), ((0, 0), 6..10, 8..10)]);
}

#[test]
fn an_answer_at_a_border_is_labelled_only_where_it_is_whole() {
    let plan = WindowPlan::new(20, 8, Stride::Step(4)).unwrap();
    let labels = |answer| plan.windows().map(|w| w.label(Some(&answer), 3)).collect::<Vec<_>>();
    assert_eq!(labels(6..10), [(0, 0), (5, 8), (0, 0), (0, 0)]);
    assert_eq!(labels(0..1), [(3, 3), (0, 0), (0, 0), (0, 0)]);
    assert!(plan.fits(&(6..10)) && !plan.fits(&(3..9)));
}

#[test]
fn a_label_comes_from_offsets_and_not_from_the_first_match() {
    let passage = windowing("bert", &Settings::default()).passage("山水 山水 the").unwrap();
    assert_eq!(passage.tokens_of(7..13), Some(2..4));
    assert_eq!(passage.tokens_of(6..14), Some(2..4));
    assert_eq!(passage.tokens_of(15..16), Some(4..5));
    assert_eq!(
        [6..7, 0..0, 1..3, 14..99].map(|bytes| passage.tokens_of(bytes)),
        [const { None }; 4]
    );
}

#[test]
fn a_stride_beyond_the_room_is_refused_and_the_default_shrinks() {
    let examples = [QaExample::new("q7", "问".repeat(5), "字".repeat(100))];
    let count_windows = |doc_stride, doc_overlap| {
        let settings =
            Settings { max_seq_length: Some(32), doc_stride, doc_overlap, ..Settings::default() };
        let predictions =
            predict(&windowing("bert", &settings), &settings, &examples, &Forced::default())?;
        Ok(predictions[0].window_count())
    };
    assert_refused(count_windows(Some(25), None), "question \"q7\": a step of 25");
    assert_refused(count_windows(Some(25), None), "room for 24");
    assert_refused(count_windows(None, Some(24)), "room for 24");
    assert_eq!(count_windows(Some(24), None).unwrap(), 5);
    assert_eq!(count_windows(None, Some(23)).unwrap(), 77);
    assert_eq!(count_windows(None, None).unwrap(), 5);
}

#[test]
fn impossible_settings_are_refused_at_once() {
    let none = Settings::default();
    for (settings, cause) in [
        (Settings { max_seq_length: Some(600), ..none }, "at most 512"),
        (Settings { max_seq_length: Some(4), ..none }, "no room"),
        (Settings { doc_stride: Some(0), ..none }, "doc_stride is 0"),
        (Settings { max_query_length: Some(0), ..none }, "max_query_length is 0"),
        (Settings { doc_stride: Some(1), doc_overlap: Some(1), ..none }, "contradicts"),
    ] {
        assert_refused(settings.windowing(&none, family_preprocessor("bert")), cause);
    }
}

/// Notes the length of each row of each batch.
#[derive(Default)]
struct Recorder(Mutex<Vec<Vec<usize>>>);

impl SpanScorer for Recorder {
    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>, Error> {
        self.0.lock().unwrap().push(rows.iter().map(|row| row.word_ids.len()).collect());
        Forced::default().logits(rows)
    }

    fn batch_tokens(&self) -> usize {
        50
    }
}

#[test]
fn batches_span_questions_and_are_computed_on_demand() {
    let settings = Settings { max_seq_length: Some(20), ..Settings::default() };
    let examples = [2, 3, 80, 4].map(|length| QaExample::new("q", "?", "字".repeat(length)));
    let (windowing, recorder) = (windowing("bert", &settings), Recorder::default());
    let decoder = settings.decoder(&settings).unwrap();
    let mut progress = Vec::new();
    let mut predictions = predict_with(&windowing, decoder, &examples, &recorder)
        .unwrap()
        .on_progress(|p| progress.push((p.questions_done, p.question_count, p.windows_done)));
    assert_eq!(predictions.by_ref().take(2).count(), 2);
    assert_eq!(*recorder.0.lock().unwrap(), [[6, 7, 20, 20]]);
    assert_eq!(predictions.map(|p| p.unwrap().window_count()).collect::<Vec<_>>(), [5, 1]);
    assert_eq!(progress, [(2, 4, 4), (3, 4, 7), (4, 4, 8)]);
}

#[test]
fn the_end_of_a_long_document_is_reached() {
    let context = format!("{}Oslo", "The ferry left at dawn. ".repeat(10_000));
    let prediction =
        force("bert", Settings::default(), ("Where?", &context), 0.0, &[("Oslo", 5.0)]);
    assert_eq!(prediction.answer().unwrap().byte_range(), 240_000..240_004);
}
