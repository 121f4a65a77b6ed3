//! Bad records, with and without `skip_invalid`.

use diptych_data::{Columns, Input, PredictedTexts, QaDataset, QaExample, QaRecords, ReadOptions};
use diptych_data::{TaggedRecords, TextRecords};

use crate::{assert_refused, file, read_texts};

fn skipping(name: &str, content: impl Into<Vec<u8>>) -> Input {
    file(name, content).options(&ReadOptions::new().skip_invalid(true))
}

#[test]
fn a_bad_record_takes_no_other_with_it() {
    for (name, before, bad, after) in [
        ("a.txt", "a\n", &b"\xFF\xFEb"[..], "\nc"),
        ("a.csv", "id,text\n1,a\n", b"2,well, yes", "\n3,c"),
        ("a.csv", "id,text\n1,a\n", b"2,\"open", "\n3,c"),
        ("a.csv", "id,text\n1,a\n", b"2,\"open", "\n3,\"c\""),
        ("a.csv", "id,text\n1,a\n", b"id,text", "\n3,c"),
        ("a.jsonl", "{\"text\": \"a\"}\n", b"{\"text\": ", "\n{\"text\": \"c\"}"),
        ("a.jsonl", "{\"text\": \"a\"}\n", b"{\"text\": \"\x81\"}", "\n{\"text\": \"c\"}"),
        ("a.json", "[{\"text\": \"a\"},\n", b"{\"body\": \"b\"}", ",\n{\"text\": \"c\"}]"),
    ] {
        let content = [before.as_bytes(), bad, after.as_bytes()].concat();
        assert_refused(
            read_texts(file(name, content.clone())),
            &[&format!("line {}", before.lines().count() + 1)],
        );
        let input = skipping(name, content);
        let skipped = input.skipped();
        let records = TextRecords::open(input).unwrap().map(Result::unwrap);
        let records = Vec::from_iter(records.map(|record| (record.index, record.text)));
        assert_eq!(
            (records, skipped.count()),
            (vec![(0, "a".into()), (2, "c".into())], 1),
            "{before}"
        );
    }
}

#[test]
fn a_bad_line_takes_its_sentence() {
    let input = skipping("a.conll", "to O\nOslo B-LOC\n\nall O\nalone\nhere O\n\nhi O\n");
    let records = TaggedRecords::open(input, &Columns::new()).unwrap();
    assert_eq!(Vec::from_iter(records.map(|record| record.unwrap().text)), ["to Oslo", "hi"]);
}

#[test]
fn questions_are_skipped_one_by_one_and_keep_their_numbers() {
    let squad = r#"{"data": [{"paragraphs": [
        {"context": "Ada.", "qas": [{"question": "a"}, {"question": "b", "answers": [{}]}]},
        {"qas": [{"question": "c"}, {"question": "d"}]},
        {"context": "Bo.", "qas": [{"question": "e"}, {"id": 1, "question": "f"}]}]}]}"#;
    let table = "question,context,answer_start,answer,id\na,Ada.,,,\nb,Ada.,x,A,\nc\nd,,,,,\ne,Bo.,,,\nf,Bo.,,,1";
    for content in [squad, table] {
        assert_refused(QaDataset::read(file("qa", content)), &["qa, line", "--skip-invalid"]);
        let input = skipping("qa", content);
        let (skipped, dataset) = (input.skipped(), QaDataset::read(input).unwrap());
        let found = Vec::from_iter(dataset.examples().iter().map(|e| (e.id(), e.question())));
        assert_eq!((found, skipped.count()), (vec![("1", "a"), ("5", "e")], 4));
    }
}

#[test]
fn a_repeated_id_is_named_with_its_line() {
    let table = "id,question,context\n7,a,A\n8,b,B\n7,c,C\n7,d,D\n";
    assert_refused(QaDataset::read(file("qa", table)), &["line 4", "\"7\"", "in the file: 2"]);
    assert_eq!(QaRecords::read(file("qa", table)).unwrap().examples().len(), 4);
    assert_refused(PredictedTexts::read(skipping("p", r#"{"a": "x", "a": "y"}"#)), &["\"a\""]);
}

#[test]
fn raw_records_may_lack_a_field_unless_all_do() {
    let lines = "{\"question\": \"a\", \"context\": null}\n{\"context\": \"B\"}\n";
    assert_refused(QaRecords::read(file("qa", lines)), &["line 1", "`context`"]);
    let records =
        QaRecords::read(file("qa", format!("{lines}{{\"question\": \"c\", \"context\": \"C\"}}")));
    let expected = [["1", "a", ""], ["2", "", "B"], ["3", "c", "C"]];
    assert_eq!(
        records.unwrap().examples(),
        expected.map(|[id, question, context]| QaExample::new(id, question, context))
    );
}

#[test]
fn what_leaves_nothing_to_go_on_with_is_still_an_error() {
    assert_refused(read_texts(skipping("a.jsonl", "{}\n{}")), &["all of its 2 records"]);
    assert_refused(
        read_texts(skipping("a.json", "[{\"text\": \"a\"},\n{\"text\"")),
        &["invalid JSON"],
    );
}
