//! Where passages start and end.

use diptych_documents::{MAX_BYTES_PER_WORD, MAX_HEADING_BYTES, Passage, ReadSettings};

use crate::{assert_refused, outline, read, read_in, read_with, sentence};

fn word_counts(passages: &[Passage]) -> Vec<usize> {
    passages.iter().map(|passage| passage.text().split_whitespace().count()).collect()
}

#[test]
fn a_paragraph_is_whole_until_it_passes_the_limit_and_then_has_balanced_parts() {
    let paragraph = |sentences| vec![sentence("Ada", 10); sentences].join(" ");
    assert_eq!(word_counts(&read("a.txt", paragraph(20))), [200]);
    assert_eq!(word_counts(&read("a.txt", paragraph(22))), [110, 110]);
    assert_eq!(word_counts(&read("a.txt", paragraph(45))), [150, 150, 150]);
}

#[test]
fn neither_a_wrap_nor_an_abbreviation_ends_a_sentence() {
    let source = "One two three four\nFive Dr. Six seven eight. Nine\nTen eleven.";
    let expected = ["One two three four Five Dr. Six seven eight.", "Nine Ten eleven."];
    assert_eq!(outline(&read_in(10, "a.txt", source)), expected);
}

#[test]
fn a_chinese_character_is_half_a_word() {
    let sentence = "熊猫每天吃很多竹子呢。";
    assert_eq!(read("a.txt", sentence.repeat(40)).len(), 1);
    assert_eq!(
        outline(&read("a.txt", sentence.repeat(42))),
        [sentence.repeat(21), sentence.repeat(21)]
    );
    let wrapped = sentence.replace('吃', "\n吃").repeat(42);
    assert_eq!(outline(&read("a.md", wrapped)), [sentence.repeat(21), sentence.repeat(21)]);
}

#[test]
fn endless_sentences_words_and_spaces_are_cut_too() {
    assert_eq!(word_counts(&read("a.txt", sentence("Ada", 450))), [150, 150, 150]);
    let most = 200 * MAX_BYTES_PER_WORD;
    for source in ["é".repeat(10_000), "熊".repeat(1000), format!("a{}b", " ".repeat(20_000))] {
        let passages = read("a.txt", &source);
        assert!(passages.len() > 1 && passages.iter().all(|passage| passage.text().len() <= most));
        assert_eq!(outline(&passages).concat(), source.replace(' ', ""));
    }
}

#[test]
fn code_is_cut_between_lines() {
    let source = format!("```\n{}```", "let a = b. C + d;\n".repeat(4));
    assert_eq!(word_counts(&read_in(20, "a.md", &source)), [14, 14]);
}

#[test]
fn short_blocks_join_their_neighbours() {
    let (first, second) = (sentence("Ada", 30), sentence("Ben", 30));
    let source = format!("Note.\n\n{first}\n\n- one\n- two\n\n{second}\n\nRun this:\n\n{first}");
    let expected = [format!("Note. {first} one two"), second, format!("Run this: {first}")];
    assert_eq!(outline(&read("a.md", source)), expected);
    assert_eq!(word_counts(&read("a.md", "- an item\n".repeat(150))), [200, 100]);
}

#[test]
fn passages_carry_their_headings_and_never_cross_one() {
    let source = "Before.\n# A\n### B\nOne.\n## C\n## D\nTwo.\n# E\n";
    assert_eq!(
        outline(&read("a.md", source)),
        ["Before.", "A > B > One.", "A > C", "A > D > Two.", "E"]
    );
}

#[test]
fn a_long_heading_is_shortened_and_is_also_a_passage() {
    let heading = sentence("Ada", 150) + " Finally";
    let passages = read("a.md", format!("# {heading}\nBody."));
    assert_eq!(Vec::from_iter(passages.iter().map(Passage::text)), [&heading, "Body."]);
    let shortened = &passages[1].headings()[0];
    assert!(shortened.len() <= MAX_HEADING_BYTES && shortened.ends_with(" word…"), "{shortened}");
}

#[test]
fn the_size_of_a_passage_has_a_range() {
    for passage_words in [0, usize::MAX] {
        let settings = ReadSettings { passage_words, ..ReadSettings::default() };
        assert_refused(read_with("a.txt", "Ada", &settings), &["--passage-words", "1 to 100000"]);
    }
}
