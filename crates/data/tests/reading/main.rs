//! Files as users save them, read through the public API.

mod annotations;
mod columns;
mod conll;
mod encodings;
mod errors;
mod fuzzing;
mod labelled;
mod legacy_encodings;
mod limits;
mod line_ends;
mod lists;
#[cfg(feature = "parquet")]
mod parquet;
mod pipes;
mod predictions;
mod public_data;
mod questions;
mod skipping;
mod texts;
mod word_rows;

use std::fmt::{Debug, Display};
use std::io::{Cursor, Write};

use diptych_data::{Columns, Error, Input, TaggedRecords, TaggedText, TextRecords};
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

/// Each sentence as its words with `|` between them. A tag other than `O` follows its word after a slash.
fn read_tagged(input: Input, columns: &Columns) -> Result<Vec<String>, Error> {
    let spell = |record: TaggedText| {
        let Some(words) = record.words else { return format!("plain: {}", record.text) };
        let word = |(index, bytes): (usize, std::ops::Range<usize>)| match record
            .tags
            .as_ref()
            .map(|tags| &*tags[index].0)
        {
            Some("O") => record.text[bytes].to_owned(),
            tag => format!("{}/{}", &record.text[bytes], tag.unwrap_or("?")),
        };
        Vec::from_iter(words.into_iter().enumerate().map(word)).join("|")
    };
    TaggedRecords::open(input, columns)?.map(|record| record.map(spell)).collect()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug, impl Display>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    for part in parts.iter().chain(&["\nhelp: "]) {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
