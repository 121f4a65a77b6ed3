//! The kinds and sources of errors.

use std::error::Error as _;
use std::io;

use diptych_data::{Encoding, read_label_map};
use diptych_error::ErrorKind;

use crate::{assert_refused, file, gzip, read_texts};

#[test]
fn an_error_keeps_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let absent = read_texts(folder.path().join("absent.txt").into()).unwrap_err();
    let cause: &io::Error = absent.source().unwrap().downcast_ref().unwrap();
    assert_eq!((absent.kind(), cause.kind()), (ErrorKind::Io, io::ErrorKind::NotFound));

    let cut = read_texts(file("a.gz", &gzip(b"a line of text")[..15])).unwrap_err();
    assert!(cut.kind() == ErrorKind::BadInput && cut.source().unwrap().is::<io::Error>());

    let json = read_texts(file("a.jsonl", "{\"text\": ")).unwrap_err();
    assert!(json.source().unwrap().downcast_ref::<serde_json::Error>().unwrap().is_eof());
    assert_eq!(json.reason(), "a.jsonl, line 1: invalid JSON: EOF while parsing a value");
    assert!(json.remedy().unwrap().ends_with("--skip-invalid (`skip_invalid` in Rust)"));

    assert_eq!("klingon".parse::<Encoding>().unwrap_err().kind(), ErrorKind::BadSetting);
}

#[cfg(feature = "parquet")]
#[test]
fn a_parquet_error_is_kept() {
    let error = read_texts(file("a", b"PAR1\x15 and no footer")).unwrap_err();
    assert!(error.source().unwrap().is::<parquet::errors::ParquetError>());
}

#[test]
fn a_label_map_needs_each_index_once() {
    assert_eq!(read_label_map(file("m", r#"{"a": 1, "b": 0}"#)).unwrap(), ["b", "a"]);
    for map in [r#"{"a": 0, "b": 0}"#, r#"{"a": 0, "b": 2}"#] {
        assert_refused(read_label_map(file("m", map)), &["m: its indices repeat, or leave a gap"]);
    }
    assert_refused(read_label_map(file("m", r#"["a"]"#)), &["m: ", "its own index"]);
}
