//! What the numbers in a file's label column stand for.

use diptych_proptests::{copy_dir, repository_path};
use serde_json::{Value, json};

use super::{assert_warns, conll, predict, predictions, prepare, table, warnings, with_heads};
use crate::sandbox::Sandbox;

const TAGS: &str = "--model heads --head tags --input numbered.jsonl";
/// The head's own order has `O` last.
const ORDER: [&str; 4] = ["O", "B-THING", "B-PLACE", "I-PLACE"];

/// Has `numbered.jsonl`, whose tags are the head's own predictions, as numbers in [`ORDER`].
fn with_numbered_tags() -> Sandbox {
    let sandbox = with_heads();
    predict(&sandbox, "--model heads --head tags --input data/tags.conll").succeeds();
    let numbered = |line: &Value| {
        let number = |tag: &Value| ORDER.iter().position(|name| tag == name).unwrap();
        let tags = Vec::from_iter(line["label"].as_array().unwrap().iter().map(number));
        format!("{}\n", json!({"tokens": line["words"], "ner_tags": tags}))
    };
    sandbox.write("numbered.jsonl", String::from_iter(predictions(&sandbox).iter().map(numbered)));
    sandbox
}

#[test]
fn predict_reads_numbered_tags_by_the_names_that_it_is_given() {
    let sandbox = with_numbered_tags();
    sandbox.write("map.json", r#"{"B-PLACE": 2, "I-PLACE": 3, "O": 0, "B-THING": 1}"#);
    for names in [format!("--labels {}", ORDER.join(",")), "--label-map map.json".into()] {
        assert_eq!(warnings(predict(&sandbox, &format!("{TAGS} {names}"))), [""; 0]);
        let scores = sandbox.json("out/metrics.json");
        assert_eq!([&scores["f1"], &scores["accuracy"]], [100.0; 2]);
    }
    predict(&sandbox, &format!("{TAGS} --labels OUT,B-A,B-B,I-B"))
        .fails(1, &["line 1", "is not one of B-PLACE"]);
}

#[test]
fn numbers_with_no_names_are_scored_with_a_warning() {
    let sandbox = with_numbered_tags();
    let found = warnings(predict(&sandbox, TAGS));
    assert_warns(&found, &["numbered.jsonl, line 1", "0=B-PLACE", "--labels"]);
}

#[test]
fn minus_one_is_an_ordinary_score_unless_every_record_has_it() {
    let sandbox = with_heads();
    let totals = |last: i32| {
        sandbox.write("a.csv", format!("text,text_b,score\na,c,-1\nb,c,{last}\n"));
        let scores = predict(&sandbox, "--model heads --head scores --input a.csv").json();
        Vec::from_iter(scores.iter().map(|scores| scores["total"].as_u64().unwrap()))
    };
    assert_eq!([totals(2), totals(-1)], [vec![2], vec![]]);
}

#[test]
fn later_tags_show_whether_the_first_zeros_are_numbers() {
    let sandbox = with_heads();
    // The head's tag 0 is B-PLACE, and its tag 3 is O.
    for (later, flags, places) in [("3", "", 2), ("O", "--labels B-PLACE,I-PLACE,B-THING,O", 0)] {
        sandbox.write("a.conll", conll(&["0", "0", later]));
        let run = predict(&sandbox, &format!("--model heads --head tags --input a.conll {flags}"));
        assert_eq!(run.json()[0]["support"], places);
    }
}

#[test]
fn numbered_classes_take_given_names_or_those_of_training() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", table(["dog", "cat", "fox"]));
    sandbox.write("numbers.tsv", table([0, 0, 0, 1, 1, 2]));
    let supports = |flags: &str| {
        let found =
            warnings(predict(&sandbox, &format!("--model run/model --input numbers.tsv {flags}")));
        let found =
            Vec::from_iter(found.iter().filter(|warning| !warning.contains("never predicts")));
        let labels = sandbox.json("out/metrics.json")["labels"].take();
        (["cat", "dog", "fox"].map(|label| labels[label]["support"].as_u64().unwrap()), found.len())
    };
    prepare(&sandbox, "classify --train a.tsv").succeeds();
    assert_eq!(supports(""), ([3, 2, 1], 1));
    assert_eq!(supports("--labels fox,dog,cat"), ([1, 2, 3], 0));
    prepare(&sandbox, "classify --train numbers.tsv --labels dog,fox,cat").succeeds();
    assert_eq!(supports(""), ([1, 3, 2], 0));
}

#[test]
fn names_give_meaning_to_a_head_whose_tags_are_bare_numbers() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", r#"{"tokens": ["in", "old", "town"], "ner_tags": [0, 1, 2]}"#);
    prepare(&sandbox, "tag --train a.jsonl --labels LABEL_0,LABEL_1,LABEL_2").succeeds();
    let words = "--model run/model --input a.jsonl";
    assert_warns(&warnings(predict(&sandbox, words)), &["tags are numbers", "--labels"]);
    let scores = predict(&sandbox, &format!("{words} --labels O,B-LOC,I-LOC")).json().remove(0);
    assert_eq!([&scores["support"], &scores["labels"]["LOC"]["support"]], [1, 1]);
    let found = predictions(&sandbox).remove(0);
    assert!(!found.to_string().contains("LABEL_"), "{found}");
}

#[test]
fn the_metadata_of_a_parquet_file_names_its_numbers() {
    let sandbox = Sandbox::new();
    copy_dir(&repository_path("fixtures/parquet"), &sandbox.path("data"));
    let supports = |file: &str, flags: &str, labels: [&str; 2]| {
        let run = predict(&sandbox, &format!("--model run/model --input data/{file} {flags}"));
        let (found, scores) = (warnings(run), sandbox.json("out/metrics.json"));
        let has_doubts =
            found.iter().any(|warning| warning.contains("numbered") || warning.contains("numbers"));
        (labels.map(|label| scores["labels"][label]["support"].as_u64().unwrap()), has_doubts)
    };
    // The file has glad, sad and glad, as 1, 0 and 1. This head has glad first.
    let (classes, moods) = ("named-classes.parquet", ["glad", "sad"]);
    sandbox.write("a.tsv", table(moods));
    prepare(&sandbox, "classify --train a.tsv").succeeds();
    assert_eq!(supports(classes, "", moods), ([2, 1], false));
    assert_eq!(supports(classes, "--labels glad,sad", moods), ([1, 2], true));

    prepare(&sandbox, &format!("classify --train data/{classes}")).succeeds();
    assert_eq!(sandbox.json("run/data_report.json")["labels"], json!({"glad": 2, "sad": 1}));
    assert!(predict(&sandbox, "--model run/model --input a.tsv").json()[0]["auc"].is_number());

    sandbox.write("a.conll", conll(&["B-LOC I-LOC B-PER I-PER O"]));
    for train in ["a.conll", "data/named-tags.parquet"] {
        prepare(&sandbox, &format!("tag --train {train}")).succeeds();
        assert_eq!(supports("named-tags.parquet", "", ["LOC", "PER"]), ([1, 1], false));
    }
}
