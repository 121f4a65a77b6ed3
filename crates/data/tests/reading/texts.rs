use diptych_data::{Input, QaDataset, TextFormat, TextRecords};
use diptych_proptests::seeded;
use proptest::prelude::*;

use crate::{assert_refused, file, read_texts};

#[track_caller]
fn assert_reads(name: &str, content: &str, expected: &[&str]) {
    assert_eq!(read_texts(file(name, content)).unwrap(), expected);
}

#[test]
fn headers_match_in_any_case_and_order_with_any_separator() {
    for separator in [",", ";", "\t"] {
        let table = "Label|TEXT B| Text_A \n1|two|one\n||\n".replace('|', separator);
        for name in ["a.csv", "a.TSV.gz", "a.txt", "standard input"] {
            assert_reads(name, &table, &["one | two"]);
        }
    }
    assert_reads("a.csv", "text;score\nwell, yes;0,5\n", &["well, yes"]);
    assert_reads("a.csv", "text\nwell, yes\n\"a \"\"b\"\"\"\n", &["well, yes", "a \"b\""]);
}

#[test]
fn excels_separator_line_is_followed() {
    for name in ["a.csv", "standard input"] {
        assert_reads(name, "sep=;\r\nid;text\r\n1;well, yes\r\n", &["well, yes"]);
        assert_reads(name, "\"sep=|\"\nid|text\n1|a;b\n", &["a;b"]);
        assert_reads(name, "sep=\t\nid\ttext\n1\ta\n", &["a"]);
    }
    let questions = QaDataset::read(file("-", "sep=,,\nid,question,context\n7,Who?,Ada\n"));
    assert_eq!(questions.unwrap().examples()[0].id(), "7");
}

#[test]
fn titles_are_skipped_in_a_table_and_are_never_read_as_texts() {
    for titles in ["Report,\n,\n", "Report\n\n", "# Exported: May 1, 2024\n# Source: us\n"] {
        let table = format!("{titles}id,text\n1,snow\n");
        assert_reads("a.csv", &table, &["snow"]);
        let parts = ["line 1", "header on line 3", "--input-format"];
        assert_refused(read_texts(file("standard input", &*table)), &parts);
        let mut records = TextRecords::open_as(file("-", table), Some(TextFormat::Table)).unwrap();
        assert_eq!(records.next().unwrap().unwrap().line, 4);

        let questions = QaDataset::read(file("-", format!("{titles}question,context\nWho?,Ada\n")));
        assert_eq!(questions.unwrap().examples()[0].context(), "Ada");
    }
    let prose = ["Kinds of media", "images, text", "That is all"];
    assert_reads("a.txt", &prose.join("\n"), &prose);
}

#[test]
fn json_is_recognized_and_numbers_keep_their_spelling() {
    assert_reads("-", "{\"Text\": 1.50, \"text_b\": null}\n\n{\"text\": \"\"}", &["1.50", ""]);
    assert_reads("-", "[\n {\"text_a\": \"a\", \"text_b\": \"b\"}\n]", &["a | b"]);
}

#[test]
fn prose_is_plain_lines() {
    for line in ["[laughs] Well.", "{braces}", "Images, text, and sound are all media.", " a\tb "] {
        assert_reads("a.txt", &format!("{line}\n\nnext"), &[line, "next"]);
    }
    assert_reads("a.txt", "", &[]);
}

#[test]
fn records_know_their_line() {
    for (name, content) in [
        ("a.csv", "text\n\"a\nb\"\n\nc"),
        ("a.json", "[\n{\"text\": \"a\"},\n\n\n{\"text\": \"b\"}]"),
        ("a.txt", "\na\n\n\nb"),
    ] {
        let records = TextRecords::open(file(name, content)).unwrap();
        assert_eq!(records.map(|record| record.unwrap().line).collect::<Vec<_>>(), [2, 5]);
    }
}

#[test]
fn records_stream_from_an_endless_input() {
    let endless = std::io::Read::chain(&b"first\nsecond\n"[..], std::io::repeat(b'\n'));
    let records = TextRecords::open(Input::reader("pipe", endless)).unwrap();
    assert_eq!(records.take(2).map(|r| r.unwrap().text).collect::<Vec<_>>(), ["first", "second"]);
}

#[test]
fn quotes_in_tsv_mean_what_the_file_shows() {
    let bare = "id\ttext\n1\t\"Go, now\"\n2\t\"Go,\" he said.\n3\t\"open\n";
    assert_reads("a.tsv", bare, &["\"Go, now\"", "\"Go,\" he said.", "\"open"]);
    assert_reads("a.tsv", "id\ttext\n1\t\"Go.\"\n", &["\"Go.\""]);
    assert_reads("a.tsv", "id\ttext\n1\t\"open\n2\tb\n", &["\"open", "b"]);
    assert_reads("a.tsv", "id\ttext\n1\t\"a, b\"\n2\t\"5\"\" nail\"\n", &["a, b", "5\" nail"]);
    assert_reads("a.tsv", "id\ttext\n1\t\"a\nb\"\n", &["a\nb"]);
    assert_reads("a.tsv", "\"id\"\t\"text\"\n1\t\"a, b\"\n", &["a, b"]);
    assert_refused(read_texts(file("a.tsv", "id\ttext\n1\t\"a, b\"\n")), &["line 2", "quotes"]);
}

#[test]
fn quoted_fields_may_have_spaces_around_them_and_any_separator() {
    assert_reads("a.csv", "id,text\n1,  \" a, b \"  \n2, 5\" nail\n", &[" a, b ", " 5\" nail"]);
    assert_reads("a.csv", "id, text\n\"1\", a\n2, \"b\n\"\"\n\"\n", &["a", "b\n\"\n"]);
    assert_reads("a.csv", "sep=§\nid§text\n1§\"a§b\"\n\"2\"§ç\n", &["a§b", "ç"]);
    for field in ["\"a\"b\"", "\"a\"b\"\"", "\"a\" \"b\"", "\"a\nb\"c"] {
        let table = format!("id,text\n1,{field}\n");
        assert_refused(read_texts(file("a.csv", table)), &["line 2", "closing quote"]);
    }
}

#[test]
fn texts_in_memory_are_numbered_like_lines() {
    let texts = TextRecords::from_texts([("a".into(), None), (String::new(), Some("b".into()))]);
    assert_eq!(texts.file(), None);
    let found = Vec::from_iter(texts.map(Result::unwrap).map(|r| (r.index, r.line, r.text_b)));
    assert_eq!(found, [(0, 1, None), (1, 2, Some("b".into()))]);
    assert_eq!(TextRecords::open(file("a.txt", "a")).unwrap().file(), Some("a.txt"));
}

#[test]
fn what_could_be_misread_is_refused() {
    for (name, content, parts) in [
        ("a.csv", "id,text\n1,a\n2,well, yes\n", &["line 3", "3 fields", "has 2"][..]),
        ("a.csv", "id,text\n1,\"open\n2,b\n", &["line 2", "never closed"]),
        ("a.csv", "id,text\n1,\"Go,\" he said\n", &["line 2", "closing quote"]),
        ("a.csv", "one,two\n", &["line 1", "no `text` column", "one,two"]),
        ("a.csv", "text,Text_A\na,b\n", &["`text` and `text_a`"]),
        ("a.csv", "text,a;text\nx,y;z\n", &["line 1", "','", "';'"]),
        ("a.csv", "1,snow\n2,text\n3,rain\n", &["line 1", "may be a record", "line 2"]),
        ("a.csv", "snow\ntext\nrain\n", &["line 1", "no `text` column"]),
        ("a.txt", "// export\n{\"text\": \"a\"}\n", &["comment above JSON on line 2"]),
        ("a.txt", "text\nsnow\n", &["header or a text"]),
        ("a.txt", "one\ttwo\nthree\tfour\n", &["table's row"]),
        ("a.jsonl", "{\"text\": \"a\"}\n{\"body\": \"b\"}", &["line 2", "`text`", "body"]),
        ("a.jsonl", "{\"text\": \"a\"}\n\n{\"text\": \"b", &["line 3", "invalid JSON"]),
        ("a.jsonl", "{\"text\": \"a\", \"text\": \"b\"}", &["same field"]),
        ("a.jsonl", "{\"text\": \"a\"} {\"text\": \"b\"}", &["more than one"]),
        ("a.jsonl", "{\"text\": [\"a\"]}", &["`text` is `[\"a\"]`", "a string"]),
        ("a.jsonl", "{\"text\": \"é\", \"id\": NaN}", &["`NaN`", "`null`"]),
        ("a.jsonl", "{\"text\": null}", &["`text` is `null`"]),
        ("a.jsonl", "{\"text\": \"\\ud800\"}", &["surrogate"]),
    ] {
        assert_refused(read_texts(file(name, content)), &[&[name], parts].concat());
    }
}

#[test]
fn a_given_format_settles_a_doubt() {
    let records = TextRecords::open_as(file("a.txt", "text\nsnow\n"), Some(TextFormat::Lines));
    assert_eq!(records.unwrap().map(|r| r.unwrap().text).collect::<Vec<_>>(), ["text", "snow"]);
}

#[test]
fn the_stream_ends_at_its_first_error() {
    let records = TextRecords::open(file("a.csv", "id,text\n1,a\n2\n3,c\n")).unwrap();
    assert_eq!(records.map(|record| record.is_ok()).collect::<Vec<_>>(), [true, false]);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn what_the_csv_crate_writes_is_read_back(
        texts in prop::collection::vec("[a山 ,;\t\n\"]{0,8}", 1..5),
        separator in prop::sample::select(&b",;"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["text", "id"]).unwrap();
        texts.iter().for_each(|text| writer.write_record([text, "7"]).unwrap());
        prop_assert_eq!(read_texts(file("a.csv", writer.into_inner().unwrap())).unwrap(), texts);
    }
}
