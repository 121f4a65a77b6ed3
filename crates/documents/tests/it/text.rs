//! Plain text, and the decoding that all formats share.

use diptych_data::ReadOptions;
use diptych_documents::{Plain, ReadSettings};

use crate::{assert_refused, gzip, outline, read, read_with, sentence, source_of, try_read};

#[test]
fn paragraphs_are_passages_however_they_are_laid_out() {
    let paragraphs =
        ["Ada", "Ben", "Cy"].map(|name| [sentence(name, 30), sentence("Then", 30)].join(" "));
    let wrapped = paragraphs.clone().map(|paragraph| {
        paragraph
            .replace(". ", ".\n")
            .replace("word word word word word ", "word word word word word\n  ")
    });
    for source in [paragraphs.join("\n\n"), paragraphs.join("\n"), wrapped.join("\n \n\n")] {
        for line_end in ["\n", "\r\n", "\r"] {
            assert_eq!(outline(&read("a.txt", source.replace('\n', line_end))), paragraphs);
        }
    }
}

#[test]
fn a_long_line_whose_sentence_goes_on_ends_no_paragraph() {
    let source = format!("{} Free O\n2 is a gas. {}", sentence("Ada", 50), sentence("Ben", 50));
    assert_eq!(read("a.txt", source).len(), 1);
}

#[test]
fn a_line_that_is_short_enough_to_be_wrapped_ends_before_a_long_one() {
    let lines = [sentence("Ada", 25), sentence("Ben", 190)];
    assert_eq!(outline(&read("a.txt", lines.join("\n"))), lines);
}

#[test]
fn lines_and_offsets_count_every_kind_of_line_end() {
    let source = "né\r\n熊猫\r\r😀 Ada\r\nrowed\nhome";
    assert_eq!(source_of("a.txt", source, "Ada rowed"), (4, "Ada\r\nrowed"));
    assert_eq!(source_of("a.txt", source, "home"), (6, "home"));
}

#[test]
fn underlined_titles_are_headings() {
    let source = "=====\nGuide\n=====\n\nOars\n----\nRow.\n\nSails\n-----\n\nA line of some length.\n---\nHoist.";
    let expected = ["Guide > Oars > Row.", "Guide > Sails > A line of some length. --- Hoist."];
    assert_eq!(outline(&read("a.rst", source)), expected);
}

#[test]
fn asciidoc_has_headings_of_its_own_kind() {
    let source = "= Guide\n\n== Install\nFirst:\n\n----\nnpm i\n----\n\n[NOTE]\n====\nRow.\n====";
    let expected = ["Guide > Install > First: ---- npm i ---- [NOTE] ==== Row. ===="];
    assert_eq!(outline(&read("a.adoc", source)), expected);
}

#[test]
fn plain_text_has_no_layout() {
    let original = " 熊猫\r\n  吃竹子，\nDNA 很\n\n长 a\u{a0}\tb ";
    let plain = Plain::new(original);
    assert_eq!(plain.text(), "熊猫吃竹子，DNA 很 长 a b");
    let original_of = |part: &str| {
        let start = plain.text().find(part).unwrap();
        &original[plain.to_text(start..start + part.len())]
    };
    assert_eq!(
        ["熊猫", "吃", "猫吃", "a b"].map(original_of),
        ["熊猫", "吃", "猫\r\n  吃", "a\u{a0}\tb"]
    );
}

#[test]
fn offsets_are_in_the_decoded_text() {
    let text = "Zoë\r\n\r\nrowed.";
    let expected = read("a.txt", text);
    let utf16 = Vec::from_iter(format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(read("a.txt", utf16), expected);
    assert_eq!(read("a.txt", format!("\u{FEFF}{text}")), expected);
    assert_eq!(read("a.txt.gz", gzip(text)), expected);
    let reading = ReadOptions::new().encoding("latin1".parse().unwrap());
    let settings = ReadSettings { reading, ..ReadSettings::default() };
    assert_eq!(read_with("a.txt", b"Zo\xEB\r\n\r\nrowed.", &settings).unwrap(), expected);
}

#[test]
fn a_blank_file_has_no_passages() {
    for name in ["a.txt", "a.md", "a.html", "a.jsonl", "a.csv"] {
        assert_eq!((read(name, ""), read(name, " \r\n\n")), (vec![], vec![]), "{name}");
    }
}

#[test]
fn binary_content_is_refused_as_that() {
    let png = b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR\xFF\xFE\x80";
    for name in ["a", "a.md", "a.html", "a.csv", "a.json"] {
        assert_refused(try_read(name, png), &[name, "a binary file", ".diptychignore"]);
    }
    assert_refused(try_read("a.txt", b"\x7FELF\x02\x01\x01\0\0\0"), &["a binary file"]);
    assert_refused(try_read("a.txt", "%PDF-1.7"), &["a PDF document", "convert it"]);
    assert_refused(try_read("a.txt", b"one\ntwo \xC3\xA9\nthree \xFF"), &["line 3", "--encoding"]);
}
