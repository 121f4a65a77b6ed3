//! TF Hub's preprocessors for ALBERT, against what they gave in TensorFlow.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;

use diptych_hub::Hub;
use diptych_preprocessor::{Preprocessor, decode};
use diptych_proptests::{difficult_text, repository_path, seeded};
use flate2::read::GzDecoder;
use proptest::prelude::*;

/// The ids of each text, by the name of the preprocessor.
#[derive(serde::Deserialize)]
struct Recorded {
    texts: Vec<String>,
    ids: BTreeMap<String, Vec<Vec<i32>>>,
}

fn load(name: &str) -> Preprocessor {
    let cache = tempfile::tempdir().unwrap();
    let archive = repository_path(&format!("fixtures/tf-hub/albert/{name}.tar.gz"));
    Preprocessor::load_with(archive, &Hub::new().cache_dir(cache.path())).unwrap()
}

#[test]
fn both_give_tensorflows_ids() {
    let file = File::open(repository_path("fixtures/tf-hub/albert/ids.json.gz")).unwrap();
    let Recorded { texts, ids } =
        serde_json::from_reader(BufReader::new(GzDecoder::new(file))).unwrap();
    assert_eq!((ids.len(), texts.len() > 600), (2, true));
    for (name, expected) in ids {
        let found = load(&name).tokenize(&texts).unwrap();
        let wrong = (0..texts.len()).filter(|&row| found[row].ids() != expected[row]);
        let wrong = Vec::from_iter(wrong.map(|row| &texts[row]));
        assert!(wrong.is_empty(), "{name}: {wrong:?}");
    }
}

#[test]
fn ids_decode_to_their_text_also_where_it_is_spelled_in_bytes() {
    for (name, text) in
        [("preprocessor", "the ferry left"), ("unusual-preprocessor", "the 🦭 left")]
    {
        let preprocessor = load(name);
        let ids = preprocessor.preprocess(&[text]).unwrap().input_word_ids().row(0).to_vec();
        assert_eq!(decode(&preprocessor, &ids, true).unwrap(), text);
    }
}

#[test]
fn offsets_index_the_callers_text() {
    let text = " Straße  ﬁn…\tCafe\u{301} Ａ\u{200b}１ \u{1112}\u{1161}\u{11ab} 🔬🔬 Oslo ";
    let tokenized = load("preprocessor").tokenize(&[text]).unwrap();
    let words = Vec::from_iter(tokenized[0].word_offsets().map(|bytes| &text[bytes]));
    assert_eq!(words, Vec::from_iter(text.split_ascii_whitespace()));
}

#[test]
fn offsets_slice_any_text_and_never_move_backwards() {
    for preprocessor in ["preprocessor", "unusual-preprocessor"].map(load) {
        proptest!(seeded(300), |(text in difficult_text(24))| {
            let tokenized = preprocessor.tokenize(&[&text]).unwrap();
            let offsets = tokenized[0].offsets();
            prop_assert!(offsets.iter().all(|bytes| text.get(bytes.clone()).is_some()));
            prop_assert!(offsets.is_sorted_by(|a, b| a.start <= b.start && a.end <= b.end));
        });
    }
}
