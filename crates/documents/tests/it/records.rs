//! Records with a text, and the contexts of files of questions.

use std::fs;

use diptych_data::{Columns, ReadOptions};
use diptych_documents::{Format, MAX_HEADING_BYTES, Passage, ReadSettings, read_passages};
use diptych_proptests::repository_path;
use serde_json::{Value, json};

use crate::{assert_refused, checked, gzip, outline, read, read_with, sentence, try_read};

/// Each passage as its text and its record.
fn described(passages: &[Passage]) -> Value {
    passages.iter().map(|passage| json!([passage.text(), passage.record()])).collect()
}

#[test]
fn every_format_gives_the_id_the_title_and_the_other_fields() {
    let object =
        r#"{"_id": 7, "Title": "Oars", "body": "Row.", "publishedAt": "2020", "note": null}"#;
    for (name, content, line) in [
        ("a.jsonl", object.to_owned(), 1),
        ("a.json", format!("[\n{object}\n]"), 2),
        ("a.json", format!("{{\"version\": 1,\n\"data\": [{object}]}}"), 2),
        ("a.csv", "_id,Title,body,publishedAt,note\n7,Oars,Row.,2020,\n".into(), 2),
        ("a.tsv", "_id\tTitle\tbody\tpublishedAt\n7\tOars\tRow.\t2020\n".into(), 2),
    ] {
        let record = json!({"index": 0, "line": line, "id": "7", "title": "Oars", "fields": {"publishedAt": "2020"}});
        let passages = read(name, &content);
        assert_eq!(described(&passages), json!([["Row.", record]]), "{content}");
        assert_eq!(outline(&passages), ["Oars > Row."]);
        assert_eq!(read(&format!("{name}.gz"), gzip(content)), passages);
    }
}

#[test]
fn parquet_gives_what_the_same_rows_give_as_json_lines() {
    let read = |name| read(name, fs::read(repository_path("fixtures/parquet").join(name)).unwrap());
    let expected = read("questions.jsonl");
    assert!(!expected.is_empty());
    assert_eq!(read("questions.snappy.parquet"), expected);
}

#[test]
fn columns_may_be_chosen_by_name_or_number() {
    let choose = |columns, title: &str| ReadSettings {
        columns,
        title_column: Some(title.into()),
        ..ReadSettings::default()
    };
    let settings = choose(Columns::new().text("review").id("key"), "film");
    let passages =
        read_with("a.csv", "key,film,review,text\nk,Up,Good.,other\n", &settings).unwrap();
    let record =
        json!({"index": 0, "line": 2, "id": "k", "title": "Up", "fields": {"text": "other"}});
    assert_eq!(described(&passages), json!([["Good.", record]]));
    assert_refused(read_with("a.csv", "key,review\nk,Good.\n", &settings), &["`film`", "line 2"]);
    let settings = choose(Columns::new().text("2").header(false), "1");
    assert_eq!(
        outline(&read_with("a.tsv", "Up\tGood.\nIt\tBad.\n", &settings).unwrap()),
        ["Up > Good.", "It > Bad."]
    );
}

#[test]
fn files_of_questions_give_their_distinct_contexts() {
    let paragraph =
        |context, id| json!({"context": context, "id": id, "qas": [{"question": "Who?"}]});
    let paragraphs = [paragraph("One.", "a"), paragraph("One.", "a"), paragraph("Two.", "b")];
    let squad = json!({"version": "1.1", "data": [{"title": "T", "paragraphs": paragraphs}]});
    let cmrc = |text, id| json!({"context_id": id, "context_text": text, "title": "T", "qas": []});
    let cmrc = json!([cmrc("One.", "a"), cmrc("Two.", "b")]);
    let expected = |index, id| json!({"index": index, "line": 1, "id": id, "title": "T"});
    for file in [squad, cmrc] {
        let passages = read("a.json", file.to_string());
        assert_eq!(
            described(&passages),
            json!([["One.", expected(0, "a")], ["Two.", expected(1, "b")]])
        );
    }
    let mrqa = "{\"header\": {}}\n{\"context\": \"One.\", \"context_tokens\": [], \"qas\": []}";
    assert_eq!(described(&read("a.jsonl", mrqa)), json!([["One.", {"index": 0, "line": 2}]]));
    let flat = "id,title,context,question,answer\n1,T,One.,Who?,x\n2,T,One.,Why?,y\n";
    assert_eq!(
        described(&read("a.csv", flat)),
        json!([["One.", {"index": 0, "line": 2, "title": "T"}]])
    );
}

#[test]
fn locations_are_in_the_text_field() {
    let text = format!(" é {}\r\n\r\n{}", sentence("Ada", 150), sentence("Ben", 150));
    let lines = format!("{}\n{}", json!({"text": "One.\n\nTwo."}), json!({"text": text}));
    let table = format!("id,text\r\n1,One.\r\n2,\"{text}\"\r\n");
    for (passages, line) in [(read("a.jsonl", lines), 2), (read("a.csv", table), 3)] {
        assert_eq!(passages.len(), 3);
        for passage in &passages[1..] {
            assert_eq!(checked(passage, 0..passage.text().len(), &text), (line, passage.text()));
        }
    }
}

#[test]
fn no_part_of_a_title_is_lost() {
    assert_eq!(outline(&read("a.csv", "title,text\nOars,\n,Row.\n")), ["Oars > ", "Row."]);
    assert_eq!(outline(&read("a.jsonl", r#"{"title": "Oars", "text": null}"#)), ["Oars > "]);
    let title = sentence("Ada", 150) + " Finally";
    let passages = read("a.jsonl", json!({"title": title, "text": "Row."}).to_string());
    let headings =
        Vec::from_iter(passages.iter().map(|passage| passage.headings()[0].replace('…', "")));
    assert_eq!(headings.join(" "), title);
    assert!(passages[0].record().unwrap().title.as_ref().unwrap().len() <= MAX_HEADING_BYTES);
}

#[test]
fn large_and_deep_fields_are_left_out() {
    let deep = format!("{}{}", "[".repeat(126), "]".repeat(126));
    let line = format!(
        r#"{{"text": "Row.", "vector": {:?}, "deep": {deep}, "tags": ["a"]}}"#,
        [0.125; 1000]
    );
    assert_eq!(json!(read("a.jsonl", line)[0].record().unwrap().fields), json!({"tags": ["a"]}));
    let long_id = json!({"text": "Row.", "id": "7".repeat(1025)});
    assert_refused(try_read("a.jsonl", long_id.to_string()), &["1,024 bytes"]);
}

#[test]
fn a_file_without_texts_names_the_remedy() {
    let remedies = ["--text-column", ".diptychignore"];
    assert_refused(
        try_read("package.json", "{\n\"name\": \"a\",\n\"version\": \"1\"\n}"),
        &remedies,
    );
    assert_refused(try_read("a.csv", "year,count\n2020,7\n"), &remedies);
}

#[test]
fn a_bad_record_ends_the_stream_unless_it_is_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.jsonl");
    fs::write(&path, "{\"text\": \"One.\"}\n{\"text\": null}\n{\"text\n{\"text\": \"Two.\"}")
        .unwrap();
    let mut passages = read_passages(&path, Format::Records, &ReadSettings::default()).unwrap();
    assert_eq!(passages.next().unwrap().unwrap().text(), "One.");
    assert_refused(passages.next().unwrap(), &["line 2", "--skip-invalid"]);
    assert!(passages.next().is_none());

    let settings =
        ReadSettings { reading: ReadOptions::new().skip_invalid(true), ..ReadSettings::default() };
    let mut passages = read_passages(&path, Format::Records, &settings).unwrap();
    let indices = Vec::from_iter(passages.by_ref().map(|it| it.unwrap().record().unwrap().index));
    assert_eq!((indices, passages.skipped()), (vec![0, 3], 2));
}
