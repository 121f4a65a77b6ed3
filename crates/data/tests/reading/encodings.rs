use std::io::{self, Cursor, Read};

use diptych_data::{Input, QaDataset};

use crate::{assert_refused, file, gzip, read_texts};

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// A pipe at its worst.
struct OneByteAtATime(Cursor<Vec<u8>>);

impl Read for OneByteAtATime {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(1).read(buffer)
    }
}

fn ways_to_save(name: &str, clean: &str) -> Vec<Input> {
    let marked = format!("\u{FEFF}{clean}");
    let (head, tail) = clean.as_bytes().split_at(7);
    let contents = [
        clean.trim_end().into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        format!("\n \n{clean}\n\n").into(),
        marked.clone().into(),
        utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(clean, u16::to_le_bytes),
        gzip(&utf16(&marked, u16::to_le_bytes)),
        [gzip(head), gzip(tail)].concat(),
    ];
    let slowly = |bytes: &Vec<u8>| Input::reader(name, OneByteAtATime(Cursor::new(bytes.clone())));
    contents.iter().flat_map(|bytes| [file(name, bytes.clone()), slowly(bytes)]).collect()
}

#[test]
fn texts_read_the_same_however_they_were_saved() {
    for (name, clean, second) in [
        ("a.txt", "Snow fell.\n𠮷野家\n", "𠮷野家"),
        ("a.jsonl", "{\"text\": \"Snow fell.\"}\n{\"text\": \"𠮷野家\"}\n", "𠮷野家"),
        ("a.csv", "id,text\n1,Snow fell.\n2,\"𠮷\n野家\"\n", "𠮷\n野家"),
    ] {
        for input in ways_to_save(name, clean) {
            assert_eq!(read_texts(input).unwrap(), ["Snow fell.", second]);
        }
    }
}

#[test]
fn questions_read_the_same_however_they_were_saved() {
    let clean =
        "[\n{\"id\": 1, \"question\": \"谁？\",\n\"context\": \"𠮷野\", \"answer\": \"𠮷\"}\n]\n";
    let expected = QaDataset::read(file("a", clean)).unwrap();
    for input in ways_to_save("a", clean) {
        assert_eq!(QaDataset::read(input).unwrap(), expected);
    }
}

#[test]
fn a_whole_text_keeps_its_line_ends_and_loses_its_mark() {
    let input = file("a.txt", utf16("\u{FEFF}one\r\n\ntwo", u16::to_le_bytes));
    assert_eq!(input.read_to_string().unwrap(), "one\r\n\ntwo");
    let twice = file("a.txt", utf16("\u{FEFF}\u{FEFF}one", u16::to_be_bytes));
    assert_eq!(twice.read_to_string().unwrap(), "\u{FEFF}one");
}

#[test]
fn invalid_text_is_named_by_line() {
    let latin1 = b"one\r\n\r\ncaf\xE9\r\n";
    assert_refused(read_texts(file("a.txt", latin1)), &["a.txt, line 3", "UTF-8"]);
    assert_refused(file("a.txt", latin1).read_to_string(), &["a.txt, line 3", "UTF-8"]);
    assert_refused(read_texts(file("a.txt", "one\nt\0w\0o\0")), &["line 2"]);

    let start = utf16("\u{FEFF}one\nt", u16::to_le_bytes);
    for broken in [&[0x00, 0xD8, b'x', 0][..], &[0x00, 0xD8], b"x"] {
        let bytes = [&start, broken].concat();
        assert_refused(read_texts(file("a.txt", bytes)), &["line 2", "UTF-16"]);
    }
}

#[test]
fn a_replacement_character_in_utf16_is_text_and_damage_is_not() {
    // Across the edges of its code units, the second line has the bytes of U+FFFD and of NUL.
    let lines = ["a\u{FFFD}b", "\u{FD00}\u{FF}\u{FD00}a\u{100}a"];
    for input in ways_to_save("a.txt", &format!("opening\n{}\n", lines.join("\n"))) {
        assert_eq!(read_texts(input).unwrap()[1..], lines);
    }
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        for (unit, cause) in [(0, "a NUL character"), (0xDC00, "valid UTF-16")] {
            let content = [&utf16("a\u{FFFD}\nb", bytes)[..], &bytes(unit)].concat();
            assert_refused(read_texts(file("a.txt", content.clone())), &["line 2", cause]);
            assert_refused(file("a.txt", content).read_to_string(), &["line 2", cause]);
        }
    }
}

#[test]
fn unreadable_files_are_named() {
    let whole = gzip("a line of text\n".repeat(100).as_bytes());
    assert_refused(read_texts(file("a.gz", &whole[..whole.len() - 6])), &["a.gz", "cut short"]);
    assert_refused(read_texts(file("a.xlsx", b"PK\x03\x04....")), &["Excel"]);
    let folder = tempfile::tempdir().unwrap();
    assert_refused(read_texts(folder.path().join("absent.txt").into()), &["absent.txt"]);
    assert_refused(read_texts(folder.path().into()), &["cannot read"]);
}

#[test]
fn a_whole_text_with_a_nul_is_refused_for_that_and_gets_no_encoding() {
    let binary = file("a.txt", *b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR\xFF\x81");
    assert_refused(binary.read_to_string(), &["line 3", "NUL"]);
}
