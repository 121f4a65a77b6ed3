//! Inputs past the limits are refused before their end, and large ones below them are read.

use std::io::{Cursor, Read, repeat};

use diptych_data::{Input, QaDataset};

use crate::{assert_refused, file, gzip, read_texts};

#[test]
fn an_endless_record_is_refused() {
    for (name, opening) in [("a.txt", ""), ("a.csv", "id,text\n1,\""), ("a.json", "[{\"text\": \"")]
    {
        let endless = Input::reader(name, opening.as_bytes().chain(repeat(b'a')));
        assert_refused(read_texts(endless), &[name, "64 MiB"]);
    }
    assert_refused(Input::reader("a.txt", repeat(b'a')).read_to_string(), &["64 MiB"]);
    let unclosed = Input::reader("a.csv", b"id,text\n1,\"".chain(repeat(b'\n')));
    assert_refused(read_texts(unclosed), &["line 2", "64 MiB"]);
}

#[test]
fn nesting_and_columns_have_their_limits() {
    let nested = |depth| {
        format!("{{\"text\": \"[[\\\"{{\", \"a\": {}{}}}", "[".repeat(depth), "]".repeat(depth))
    };
    assert_eq!(read_texts(file("a.jsonl", nested(127))).unwrap(), ["[[\"{"]);
    assert_refused(read_texts(file("a.jsonl", nested(128))), &["line 1", "128 deep"]);
    assert_refused(
        read_texts(file("a.csv", format!("id,text\n{}", "a,".repeat(70_000)))),
        &["line 2", "65,536"],
    );
}

#[test]
fn a_file_that_unpacks_out_of_all_proportion_is_refused() {
    let megabyte = gzip(format!("{}\n", "a".repeat(1 << 20)).as_bytes());
    assert_eq!(read_texts(file("a.txt.gz", megabyte.repeat(3))).unwrap().len(), 3);
    let bomb = Input::reader("a.json.gz", Cursor::new(megabyte.repeat(10_000)));
    assert_refused(QaDataset::read(bomb), &["a.json.gz", "200 times"]);
}

#[test]
fn a_context_of_ten_megabytes_is_read() {
    let context = "The ferry, at dawn.\n".repeat(500_000);
    let json = serde_json::json!([{"question": "When?", "context": context}]).to_string();
    for content in [json, format!("question,context\nWhen?,\"{context}\"")] {
        assert!(QaDataset::read(file("qa", content)).unwrap().examples()[0].context() == context);
    }
}
