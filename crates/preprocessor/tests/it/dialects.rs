//! TF Text's tokenizer and the original BERT's, against what those gave.

use std::collections::HashSet;

use diptych_artifact::preprocessor::{Dialect, WordPiece, WordPieceError};
use diptych_preprocessor::{Error, Preprocessor, decode};
use diptych_proptests::{difficult_text, load_preprocessor, seeded};
use proptest::prelude::*;
use serde::Deserialize;

use crate::support::records;

const GOOGLES: [(Dialect, bool); 4] = [
    (Dialect::TfText, true),
    (Dialect::TfText, false),
    (Dialect::Original, true),
    (Dialect::Original, false),
];

/// The ids of each word.
#[derive(Deserialize)]
struct Case {
    text: String,
    uncased: Vec<Vec<i32>>,
    cased: Vec<Vec<i32>>,
}

fn bert(dialect: Dialect, lower_case: bool) -> WordPiece {
    let mut vocabularies: Vec<Vec<String>> = records("bert-vocabularies.jsonl.gz");
    WordPiece::new(dialect, lower_case, vocabularies.swap_remove(usize::from(lower_case)))
}

fn load(word_piece: &WordPiece) -> Preprocessor {
    let folder = tempfile::tempdir().unwrap();
    word_piece.files().unwrap().write(folder.path()).unwrap();
    load_preprocessor(folder.path())
}

fn assert_matches(dialect: Dialect, cases: &[Case]) {
    for lower_case in [true, false] {
        let preprocessor = load(&bert(dialect, lower_case));
        for Case { text, uncased, cased } in cases {
            let tokenized = preprocessor.tokenize(&[text]).unwrap();
            let expected = if lower_case { uncased } else { cased };
            assert_eq!(Vec::from_iter(tokenized[0].words()), *expected, "{text:?}, {lower_case}");
        }
    }
}

#[test]
fn tf_text_gives_its_recorded_ids() {
    let cases = records("tokenize-cases.jsonl.gz");
    assert_eq!(cases.len(), 600);
    assert_matches(Dialect::TfText, &cases);
}

#[test]
fn the_original_gives_its_recorded_ids() {
    let cases = records("original-cases.jsonl.gz");
    assert!(cases.len() > 1200);
    assert_matches(Dialect::Original, &cases);
}

#[test]
fn offsets_index_the_callers_text() {
    let preprocessor = load(&bert(Dialect::TfText, true));
    let long = "あ".repeat(34);
    let text = format!("Straße ﬁn… Cafe\u{301} Ａ\u{200b}１ {long} Oslo");
    let tokenized = preprocessor.tokenize(&[&text]).unwrap();
    let words = Vec::from_iter(tokenized[0].word_offsets().map(|bytes| &text[bytes]));
    assert_eq!(
        words,
        ["Straße", "ﬁn", "…", "…", "…", "Cafe\u{301}", "Ａ\u{200b}１", &long, "Oslo"]
    );
    assert_eq!(tokenized[0].words().nth(7).unwrap(), [100]);
}

#[test]
fn offsets_slice_any_text_and_never_move_backwards() {
    for (dialect, lower_case) in GOOGLES {
        let preprocessor = load(&bert(dialect, lower_case));
        proptest!(seeded(300), |(text in difficult_text(24))| {
            let tokenized = preprocessor.tokenize(&[&text]).unwrap();
            let offsets = tokenized[0].offsets();
            let slices = offsets.iter().map(|bytes| text.get(bytes.clone()).unwrap_or_default());
            prop_assert_eq!(slices.filter(|slice| slice.is_empty()).count(), 0);
            prop_assert!(offsets.is_sorted_by(|a, b| a.start <= b.start && a.end <= b.end));
        });
    }
}

#[test]
fn dialect_and_casing_are_in_the_fingerprint() {
    let tokens = Vec::from(["[UNK]", "a"].map(String::from));
    let fingerprint = |(dialect, lower_case)| {
        let usual = WordPiece::new(dialect, lower_case, tokens.clone());
        WordPiece { max_word_length: 100, ..usual }.files().unwrap().fingerprint()
    };
    let all = GOOGLES.into_iter().chain([(Dialect::HuggingFace, true)]).map(fingerprint);
    assert_eq!(HashSet::<String>::from_iter(all).len(), 5);
}

#[test]
fn special_ids_must_be_in_the_vocabulary() {
    let mut word_piece = WordPiece::new(Dialect::TfText, true, vec!["a".into()]);
    assert_eq!(word_piece.files(), Err(WordPieceError::NoUnknownToken));
    word_piece.special_ids.padding = Some(1);
    assert_eq!(word_piece.files(), Err(WordPieceError::IdOutOfRange { id: 1, vocab_size: 1 }));
}

#[test]
fn ids_decode_to_their_text_and_an_id_outside_the_vocabulary_is_refused() {
    let preprocessor = load(&bert(Dialect::TfText, true));
    let inputs = preprocessor.preprocess(&["The Hurtigruten left, early."]).unwrap();
    let ids = inputs.input_word_ids().row(0).to_vec();
    assert_eq!(decode(&preprocessor, &ids, true).unwrap(), "the hurtigruten left, early.");
    let whole = decode(&preprocessor, &ids, false).unwrap();
    assert!(whole.starts_with("[CLS] the hurtigruten left, early. [SEP] [PAD]"), "{whole}");
    for wrong in [-1, 30_522] {
        let refused = decode(&preprocessor, &[1996, wrong], true);
        assert!(matches!(refused, Err(Error::UnknownId { id, .. }) if id == wrong));
    }
}
