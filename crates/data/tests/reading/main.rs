//! Files as users save them, read through the public API.

mod encodings;
mod errors;
mod fuzzing;
mod legacy_encodings;
mod limits;
#[cfg(feature = "parquet")]
mod parquet;
mod predictions;
mod public_data;
mod questions;
mod skipping;
mod texts;

use std::fmt::{Debug, Display};
use std::io::{Cursor, Write};

use diptych_data::{Error, Input, TextRecords};
use flate2::{Compression, write::GzEncoder};

fn file(name: &str, content: impl Into<Vec<u8>>) -> Input {
    Input::reader(name, Cursor::new(content.into()))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Each record's text, with ` | ` before the second of a pair.
fn read_texts(input: Input) -> Result<Vec<String>, Error> {
    let joined = |text: String, b: Option<String>| b.map_or(text.clone(), |b| text + " | " + &b);
    TextRecords::open(input)?.map(|record| record.map(|r| joined(r.text, r.text_b))).collect()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug, impl Display>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    for part in parts.iter().chain(&["\nhelp: "]) {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
