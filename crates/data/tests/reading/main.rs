//! Files as users save them, read through the public API.

mod encodings;
mod predictions;
mod public_data;
mod questions;
mod texts;

use std::fmt::Debug;
use std::io::Cursor;

use diptych_data::{Error, Input, TextRecords};

fn file(name: &str, content: impl Into<Vec<u8>>) -> Input {
    Input::reader(name, Cursor::new(content.into()))
}

/// Each record's text, with ` | ` before the second of a pair.
fn read_texts(input: Input) -> Result<Vec<String>, Error> {
    let joined = |text: String, b: Option<String>| b.map_or(text.clone(), |b| text + " | " + &b);
    TextRecords::open(input)?.map(|record| record.map(|r| joined(r.text, r.text_b))).collect()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug, Error>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    for part in parts.iter().chain(&["\nhelp: "]) {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
