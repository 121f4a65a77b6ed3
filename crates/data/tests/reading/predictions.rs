use diptych_data::{NullOdds, PredictedTexts};

use crate::{assert_refused, file};

#[test]
fn predictions_are_an_object_or_records() {
    for content in [
        r#"{"Q-1": "Ada", "2": 4.0, "id": null}"#,
        r#"[{"id": "Q-1", "prediction_text": "Ada"}, {"id": 2, "prediction_text": "4.0"},
            {"id": "id", "prediction_text": null}]"#,
        r#"{"id": "Q-1", "answer": "Ada"} {"id": 2, "answer": 4.0} {"id": "id", "answer": null}"#,
    ] {
        let predicted = PredictedTexts::read(file("p", content)).unwrap();
        let found = ["Q-1", "2", "id", "q_1"].map(|id| predicted.get(id));
        assert_eq!(found, [Some(Some("Ada")), Some(Some("4.0")), Some(None), None]);
    }
}

#[test]
fn null_odds_are_an_object_or_records() {
    for content in [r#"{"a": -1.5}"#, r#"[{"id": "a", "no_answer_probability": -1.5}]"#] {
        assert_eq!(NullOdds::read(file("o", content)).unwrap().get("a"), Some(-1.5));
    }
}

#[test]
fn the_wrong_file_is_refused() {
    let read = |content| PredictedTexts::read(file("p", content));
    assert_refused(read("{\n\"a\": [{\"text\": \"x\"}]}"), &["p, line 2", "`a`", "a string"]);
    assert_refused(read(r#"{"a": "x", "a": "y"}"#), &["\"a\" is used more than once"]);
    assert_refused(read(r#"[{"id": "a", "text": "x"}]"#), &["`prediction_text`"]);
    assert_refused(NullOdds::read(file("o", r#"{"a": "Ada"}"#)), &["`a`", "number"]);
}
