use diptych_data::{Error, GoldAnswer, QaDataset, QaExample, QaLayout};

use crate::{assert_refused, file};

fn read(content: &str) -> Result<QaDataset, Error> {
    QaDataset::read(file("qa", content))
}

fn squad(questions: &str) -> String {
    let paragraph = format!("{{\"context\": \"Ada rowed.\", \"qas\": [\n{questions}]}}");
    format!(r#"{{"version": "1.1", "data": [{{"paragraphs": [{paragraph}]}}]}}"#)
}

#[test]
fn every_layout_gives_the_same_example() {
    let layouts = [
        (
            QaLayout::Squad,
            &*squad(
                r#"{"id": 7, "question": "Who?", "answers": [{"text": "Ada", "answer_start": "0"}]}"#,
            ),
        ),
        (
            QaLayout::OneArticle,
            r#"{"data": [{"title": "", "paragraphs": [{"context": "Ada rowed.", "qas": [
                {"id": "7", "question": "Who?", "answers": [{"text": "Ada", "answer_start": 0.0}]}]}]}]}"#,
        ),
        (
            QaLayout::Mrqa,
            r#"{"header": {"split": "dev"}}
            {"context": "Ada rowed.", "qas": [{"id": "old", "qid": "7", "question": "Who?", "answers": ["Ada"], "detected_answers": [{"text": "Ada", "char_spans": [[0, 2]]}]}]}"#,
        ),
        (
            QaLayout::Flat,
            r#"{"data": [{"id": "7", "question": "Who?", "context": "Ada rowed.",
                "answers": {"text": ["Ada"], "answer_start": [0]}}]}"#,
        ),
        (
            QaLayout::Flat,
            r#"{"id": 7, "question": "Who?", "context": "Ada rowed.", "answer": "Ada", "answer_start": 0}"#,
        ),
        (QaLayout::Flat, "Answer Start;Context;ID;Answer;Question\n0;Ada rowed.;7;Ada;Who?"),
        (
            QaLayout::Flat,
            "id,question,context,answers\n7,Who?,Ada rowed.,\"{\"\"text\"\": [\"\"Ada\"\"], \"\"answer_start\"\": [0]}\"",
        ),
    ];
    let expected =
        [QaExample::new("7", "Who?", "Ada rowed.").with_answers([GoldAnswer::new("Ada", Some(0))])];
    for (layout, content) in layouts {
        let dataset = read(content).unwrap();
        assert_eq!((dataset.layout(), dataset.examples()), (layout, &expected[..]));
    }
}

#[test]
fn numbers_are_read_as_they_are_spelled() {
    let dataset = read(
        r#"[{"context_id": 1, "context_text": "重1.50吨", "title": "桥", "qas": [
            {"query_id": 123456789012345678901234567890, "query_text": "多重？", "answers": [1.50, "1.5吨", 4.0]}]}]"#,
    )
    .unwrap();
    let answers = ["1.50", "1.5吨", "4.0"].map(|text| GoldAnswer::new(text, None));
    let expected = QaExample::new("123456789012345678901234567890", "多重？", "重1.50吨");
    assert_eq!(dataset.examples(), [expected.with_title("桥").with_answers(answers)]);
    assert_eq!(dataset.layout(), QaLayout::Cmrc);
}

#[test]
fn the_checklist_placeholder_is_no_answer() {
    let question = r#"{"id": "a", "question": "谁？", "type": "vocab_noun", "is_impossible": true,
        "answers": [{"text": "", "answer_start": -1}]}"#;
    let dataset = read(&squad(question)).unwrap();
    assert_eq!(dataset.layout(), QaLayout::DuReaderChecklist);
    assert!(dataset.examples()[0].is_unanswerable());
    assert_eq!(dataset.examples()[0].tag(), Some("vocab_noun"));
}

#[test]
fn unanswerable_differs_from_unlabelled() {
    for (label, labelled) in [
        (r#", "answers": []"#, true),
        (r#", "answers": {"text": [], "answer_start": []}"#, true),
        (r#", "answer": null"#, true),
        (r#", "answer": """#, true),
        (r#", "is_impossible": "True", "plausible_answers": [{"text": "Ada"}]"#, true),
        ("", false),
        (r#", "answers": null"#, false),
        (r#", "answers": [], "is_impossible": false"#, false),
    ] {
        let dataset =
            read(&format!(r#"{{"question": "Who?", "context": "Ada."{label}}}"#)).unwrap();
        assert_eq!(
            (dataset.is_labelled(), dataset.has_unanswerable()),
            (labelled, labelled),
            "{label}"
        );
    }
}

#[test]
fn wrong_offsets_are_kept_and_can_be_told() {
    let dataset = read(
        r#"{"question": "谁？", "context": "新桥由市政公司建造。",
        "answers": {"text": ["市政公司", "市政公司", "市政公司", "市政公司", ""], "answer_start": [3, 4, 99, -1, 2]}}"#,
    )
    .unwrap();
    let example = &dataset.examples()[0];
    let found: Vec<_> = example
        .answers()
        .iter()
        .map(|a| (a.start().unwrap(), a.byte_range(example.context())))
        .collect();
    assert_eq!(found, [(3, Some(9..21)), (4, None), (99, None), (-1, None), (2, None)]);
}

#[test]
fn equal_contexts_are_shared_and_missing_ids_are_numbered() {
    let dataset = read("question,context\na,Same.\nb,Other.\nc,Same.\n").unwrap();
    let [a, _, c] = dataset.examples() else { panic!("three rows") };
    assert!(std::ptr::eq(a.context(), c.context()));
    assert_eq!((a.id(), c.id()), ("1", "3"));
}

#[test]
fn errors_name_the_record_and_the_field() {
    let good = r#"{"id": "a", "question": "Who?"}"#;
    for (question, parts) in [
        (r#"{"id": "b", "query": "Who?"}"#, &["qa, line 3, question b", "`question`", "query"][..]),
        (r#"{"question": {}}"#, &["line 3, data[0].paragraphs[0].qas[1]", "`question`"]),
        (
            r#"{"id": "b", "question": "", "answers": [{"text": "x", "answer_start": 1.5}]}"#,
            &["question b", "`answer_start` is `1.5`"],
        ),
        (
            r#"{"id": "b", "question": "", "answers": {"text": ["x"], "answer_start": [1, 2]}}"#,
            &["one offset for each"],
        ),
        (
            r#"{"id": "b", "question": "", "answer": "x", "is_impossible": true}"#,
            &["has an answer"],
        ),
        (r#"{"id": "b", "question": "", "is_impossible": "maybe"}"#, &["true or false"]),
        (r#"{"id": "b" "question": ""}"#, &["line 3", "invalid JSON", "column 12"]),
        (good, &["\"a\" is used more than once"]),
    ] {
        assert_refused(read(&squad(&format!("{good},\n{question}"))), parts);
    }
    assert_refused(read(r#"{"data": []}"#), &["no questions"]);
    assert_refused(read(""), &["no questions"]);
    assert_refused(read("question,text\na,b"), &["line 2", "`context`", "question, text"]);
    assert_refused(read("question,context,answers\na,b,['b"), &["line 2", "`answers`", "JSON"]);
    assert_refused(read(&"[".repeat(100_000)), &["nested more than 128"]);
}

#[test]
fn answers_are_read_as_pandas_and_datasets_write_them() {
    let expected = [GoldAnswer::new("Ada's", Some(0))];
    for content in [
        r#"question,context,answers
Who?,Ada's,"{'text': array([""Ada's""], dtype=object), 'answer_start': array([0], dtype=int32)}""#,
        r#"question,context,answers
Who?,Ada's,"[{'text': 'Ada\'s', 'answer_start': 0}]""#,
        r#"question,context,answers.text,answers.answer_start
Who?,Ada's,"[""Ada's""]",[0]"#,
        r#"{"question": "Who?", "context": "Ada's", "answers": "{'text': [\"Ada's\"], 'answer_start': [0]}"}"#,
    ] {
        assert_eq!(read(content).unwrap().examples()[0].answers(), expected, "{content}");
    }
}
