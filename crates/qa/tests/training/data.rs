//! From a file's questions to labelled windows.

use std::path::Path;

use diptych_data::QaDataset;
use diptych_preprocessor::Preprocessor;
use diptych_proptests::family_dir;
use diptych_qa::{QaOptions, QaTrainer};
use diptych_trainer::step::{Example, Label};
use serde_json::{Value, json};

use crate::support::{Scratch, model, options};

fn question(id: &str, context: &str, answer: &str, start: i64) -> Value {
    json!({"id": id, "question": "why", "context": context, "answers": [{"text": answer, "answer_start": start}]})
}

/// For each window in the file's order, the text of its label.
fn labels(scratch: &Scratch, model: &Path, options: &QaOptions, file: &Path) -> Vec<String> {
    let mut trainer = QaTrainer::load(model, options, &scratch.training()).unwrap();
    let examples = trainer.examples(&QaDataset::read(file).unwrap()).unwrap();
    let preprocessor = Preprocessor::load(model).unwrap();
    let text = |example: &Example| {
        let [Label::Index(first), Label::Index(last)] = example.labels[..] else {
            panic!("{example:?}")
        };
        let ids = &example.word_ids[first as usize..=last as usize];
        ids.iter().map(|&id| preprocessor.id_to_token(id).unwrap()).collect()
    };
    examples.batches(1000, None, 0..1).unwrap().next().unwrap().unwrap().iter().map(text).collect()
}

/// The data report of a job that takes no step.
fn report(scratch: &Scratch, options: QaOptions, file: &Path) -> Value {
    scratch.job(file, "run", scratch.training().max_steps(0)).options(options).run().unwrap();
    scratch.json("run/data_report.json")
}

#[test]
fn only_a_window_with_the_whole_answer_is_labelled() {
    let (scratch, context) = (Scratch::new(), "a b c d e f g h i j k l m n o p q r s t");
    let answers = [("across", "g h i j", 12), ("first", "a", 0), ("wide", "d e f g h i j", 6)];
    let file = scratch.write(
        "train.json",
        answers.map(|(id, answer, start)| question(id, context, answer, start)).into(),
    );
    // Room for 8 tokens.
    let options = options().max_seq_length(12).doc_stride(4);
    let none = "[CLS]";
    assert_eq!(
        labels(&scratch, &model(), &options, &file),
        [none, "ghij", none, none, "a", none, none, none]
    );
    assert_eq!(
        report(&scratch, options, &file)["dropped"],
        json!({"answer_fits_no_window": {"count": 1, "ids": ["wide"]}})
    );
}

#[test]
fn a_wrong_answer_start_is_repaired_and_counted() {
    let scratch = Scratch::new();
    let starts = [3, 4, 9, -1]
        .map(|start| question(&format!("at {start}"), "新桥由市政公司建造。", "市政公司", start));
    let file = scratch.write("train.json", starts.into());
    assert_eq!(labels(&scratch, &model(), &options(), &file), ["市政公司"; 4]);
    assert_eq!(
        report(&scratch, options(), &file)["kept"],
        json!({"answer_moved": {"count": 3, "ids": ["at 4", "at 9", "at -1"]}})
    );
}

#[test]
fn bad_rows_are_named_by_reason_before_the_first_step() {
    let (scratch, context) = (Scratch::new(), "The ferry left at dawn.");
    let mut rows =
        Vec::from_iter((0..20).map(|index| question(&index.to_string(), context, "dawn", 18)));
    rows.extend([
        question("blank", context, "", 4),
        question("late", context, "dawn", 400),
        question("absent", context, "dusk", 18),
        question("void", " ", "dawn", 0),
        json!({"id": "mute", "question": " ", "context": context, "answer": "dawn"}),
        json!({"id": "open", "question": "why", "context": context}),
        json!({"id": "second", "question": "why", "context": context, "answers": ["dusk", "dawn"]}),
    ]);
    let file = scratch.write("train.json", rows.into());
    let one = |id| json!({"count": 1, "ids": [id]});
    let dropped = json!({
        "unlabelled": one("open"), "empty_question": one("mute"), "empty_context": one("void"),
        "empty_answer": one("blank"), "answer_not_in_context": one("absent"),
    });
    let expected = json!({
        "questions": 27, "questions_used": 22, "unanswerable": 0, "windows": 22,
        "dropped": dropped, "kept": {"answer_moved": one("late")},
    });
    assert_eq!(report(&scratch, options(), &file), expected);
    assert_eq!(labels(&scratch, &model(), &options(), &file), ["dawn"; 22]);
}

#[test]
fn cached_windows_are_never_those_of_other_text_settings_or_vocabulary() {
    let scratch = Scratch::new();
    let write = |answer| {
        let row = json!({"title": "Oslo", "question": "why", "context": "the ferry left at dawn", "answer": answer});
        scratch.write(
            "train.json",
            json!([row, {"question": "why", "context": "cold", "answer": "cold"}]),
        )
    };
    let read = |options: QaOptions, answer| labels(&scratch, &model(), &options, &write(answer));
    assert_eq!(read(options(), "dawn"), ["dawn", "cold"]);
    assert_eq!(read(options(), "left"), ["left", "cold"]);
    assert_eq!(read(options().max_seq_length(7), "left"), ["left", "[CLS]", "cold"]);
    assert_eq!(read(options().max_seq_length(7).doc_overlap(1), "left"), ["left", "left", "cold"]);
    assert_eq!(read(options(), "Oslo"), ["cold"]);
    assert_eq!(read(options().use_title(true), "Oslo"), ["oslo", "cold"]);

    let roberta = scratch.path("roberta");
    diptych_hub::Hub::new()
        .cache_dir(scratch.path("hub"))
        .import(family_dir("roberta"), None, &roberta)
        .unwrap();
    assert_eq!(labels(&scratch, &roberta, &options(), &write("dawn")), ["Ġdawn", "cold"]);
}
