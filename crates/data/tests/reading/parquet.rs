//! Files that PyArrow and Polars wrote, beside the same rows as JSON Lines.

use std::fs;
use std::path::PathBuf;

use diptych_data::{Columns, Input, LabelledRecords, QaDataset, ReadOptions, TaggedRecords};
use diptych_proptests::repository_path;

use crate::{assert_refused, file, gzip, read_texts};

fn fixture(name: &str) -> PathBuf {
    repository_path("fixtures/parquet").join(name)
}

#[test]
fn questions_are_read_from_a_file_a_pipe_or_gzip() {
    let expected = QaDataset::read(fixture("questions.jsonl")).unwrap();
    for kind in ["snappy", "gzip", "plain", "polars"] {
        let path = fixture(&format!("questions.{kind}.parquet"));
        let bytes = fs::read(&path).unwrap();
        for input in [path.into(), file("a.csv.gz", gzip(&bytes)), file("standard input", bytes)] {
            assert_eq!(QaDataset::read(input).unwrap().examples(), expected.examples(), "{kind}");
        }
    }
}

#[test]
fn pairs_and_tags_are_read() {
    let pairs = |name| {
        Vec::from_iter(
            LabelledRecords::open(fixture(name), &Columns::new()).unwrap().map(Result::unwrap),
        )
    };
    assert_eq!(pairs("pairs.parquet"), pairs("pairs.jsonl"));
    assert_eq!(pairs("pairs.parquet")[0].label.as_deref(), Some("4.6"));
    let tags = |name| {
        Vec::from_iter(
            TaggedRecords::open(fixture(name), &Columns::new()).unwrap().map(Result::unwrap),
        )
    };
    assert_eq!(tags("tags.parquet"), tags("tags.jsonl"));
    assert_eq!(tags("tags.parquet")[0].text, "to Oslo");
}

#[test]
fn a_bad_row_is_named_or_skipped() {
    let input = || Input::new(fixture("texts.parquet"));
    assert_refused(read_texts(input()), &["texts.parquet, line 2", "`text` is `null`"]);
    let skipping = input().options(&ReadOptions::new().skip_invalid(true));
    assert_eq!(read_texts(skipping).unwrap(), ["Snow fell.", "Ada rows."]);
    let images = LabelledRecords::open(fixture("pairs.parquet"), &Columns::new().text("image"));
    assert_refused(images.unwrap().next().unwrap(), &["`image`", "a string"]);
}

#[test]
fn a_damaged_file_is_refused() {
    let mut bytes = fs::read(fixture("questions.snappy.parquet")).unwrap();
    assert_refused(QaDataset::read(file("a", &bytes[..bytes.len() - 9])), &["Parquet", "whole"]);
    // The first page now claims to unpack to a gigabyte.
    bytes[7..12].copy_from_slice(&[0x80, 0x80, 0x80, 0x80, 0x08]);
    assert_refused(QaDataset::read(file("a", bytes)), &["200 times"]);
}
