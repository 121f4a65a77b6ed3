//! Files and folders as users have them, read through the public API.

mod cutting;
mod html;
mod markdown;
mod properties;
mod records;
mod saving;
mod text;
mod walking;

use std::fmt::{Debug, Display};
use std::io::Write;
use std::ops::Range;

use diptych_documents::{Error, Format, Passage, ReadSettings, read_passages};
use flate2::{Compression, write::GzEncoder};

fn read_with(
    name: &str,
    content: impl AsRef<[u8]>,
    settings: &ReadSettings,
) -> Result<Vec<Passage>, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    read_passages(&path, Format::of(&path).unwrap(), settings)?.collect()
}

fn try_read(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Passage>, Error> {
    read_with(name, content, &ReadSettings::default())
}

#[track_caller]
fn read(name: &str, content: impl AsRef<[u8]>) -> Vec<Passage> {
    try_read(name, content).unwrap()
}

#[track_caller]
fn read_in(passage_words: usize, name: &str, content: &str) -> Vec<Passage> {
    read_with(name, content, &ReadSettings { passage_words, ..ReadSettings::default() }).unwrap()
}

/// Each passage's headings and plain text, with ` > ` between them.
fn outline(passages: &[Passage]) -> Vec<String> {
    let line = |it: &Passage| [it.headings(), &[it.plain().into_string()]].concat().join(" > ");
    passages.iter().map(line).collect()
}

/// The line and the source of the first place where the plain text of a passage has `wanted`.
#[track_caller]
fn source_of<'a>(name: &str, source: &'a str, wanted: &str) -> (usize, &'a str) {
    let find = |passage: &Passage| {
        let plain = passage.plain();
        let start = plain.text().find(wanted)?;
        Some(checked(passage, plain.to_text(start..start + wanted.len()), source))
    };
    read(name, source).iter().find_map(find).expect("a passage has it")
}

/// The line and the source of a `range` of a passage, once its bytes, code points and line are seen to agree.
#[track_caller]
fn checked<'a>(passage: &Passage, range: Range<usize>, source: &'a str) -> (usize, &'a str) {
    let location = passage.locate(range);
    let (before, slice) = (&source[..location.bytes.start], &source[location.bytes]);
    let chars = before.chars().count();
    assert_eq!(location.chars, chars..chars + slice.chars().count());
    let is_within_crlf = before.ends_with('\r') && source[before.len()..].starts_with('\n');
    let lines =
        before.replace("\r\n", "\n").split(['\n', '\r']).count() - usize::from(is_within_crlf);
    assert_eq!(location.line, passage.record().map_or(lines, |record| record.line));
    (location.line, slice)
}

/// A sentence of this many words, which starts with `first`.
fn sentence(first: &str, words: usize) -> String {
    format!("{first}{}.", " word".repeat(words - 1))
}

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug, impl Display>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    for part in parts.iter().chain(&["\nhelp: "]) {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
