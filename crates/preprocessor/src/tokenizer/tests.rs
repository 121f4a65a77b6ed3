//! Holds the shortcuts, which are the one-pass WordPiece and chunking, equal to the plain stages.

use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_hub::{Hub, fetch_preprocessor};
use diptych_proptests::{FAMILIES, difficult_text, family_dir, seeded};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

/// The tokenizer with every shortcut, cutting chunks wherever it may, and the same with none.
fn quick_and_plain(json: &str) -> (Tokenizer, Tokenizer) {
    let quick = Tokenizer::from_json(json).unwrap();
    assert!(quick.chunk_bytes < usize::MAX);
    let plain = Tokenizer {
        general: quick.general.clone(),
        special: super::SpecialTokens::of(&quick.general),
        word_piece: None,
        pipeline: None,
        google: None,
        chunk_bytes: usize::MAX,
    };
    (Tokenizer { chunk_bytes: 1, ..quick }, plain)
}

/// A BERT tokenizer that can spell every character of `alphabet`, so that no difference hides in `[UNK]`.
fn spelling_tokenizer(
    alphabet: impl Iterator<Item = char>,
    [lower, strip, split]: [bool; 3],
) -> String {
    let characters: std::collections::BTreeSet<_> = alphabet.collect();
    let pieces = characters.iter().flat_map(|c| [c.to_string(), format!("##{c}")]);
    let words = ["[UNK]", "[MASK]", "the", "##the", "fer", "##ry", "熊猫"].map(String::from);
    let vocab: Value = words.into_iter().chain(pieces).zip(0..).collect();
    json!({
        "added_tokens": [{
            "id": 1, "content": "[MASK]", "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }],
        "normalizer": {
            "type": "BertNormalizer", "clean_text": true,
            "lowercase": lower, "strip_accents": strip, "handle_chinese_chars": split,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 12, "vocab": vocab,
        },
    })
    .to_string()
}

#[test]
fn one_pass_wordpiece_equals_the_general_stages() {
    proptest!(seeded(1500), |(text in difficult_text(16), options: [bool; 3])| {
        let mut alphabet: Vec<_> = text.chars().filter(|&c| c != '2').collect();
        for character in text.chars() {
            unicode_normalization_alignments::char::decompose_canonical(character, |part| {
                alphabet.extend(part.to_lowercase().chain([part]).filter(|&c| c != '2'));
            });
        }
        let (quick, plain) = quick_and_plain(&spelling_tokenizer(alphabet.into_iter(), options));
        prop_assert!(quick.word_piece.is_some());
        prop_assert_eq!(quick.tokenize(&text, false).unwrap(), plain.tokenize(&text, false).unwrap());
    });
}

#[test]
fn chunking_changes_no_token() {
    let cache = tempfile::tempdir().unwrap();
    for family in FAMILIES {
        let folder = family_dir(family);
        let part = fetch_preprocessor(&Hub::new().cache_dir(cache.path()), folder).unwrap();
        let (quick, plain) =
            quick_and_plain(&PreprocessorFiles::read(&part).unwrap().tokenizer_json);
        proptest!(seeded(200), |(text in difficult_text(40))| {
            prop_assert_eq!(quick.tokenize(&text, false).unwrap(), plain.tokenize(&text, false).unwrap(), "{}", family);
        });
    }
}

#[test]
fn overlapping_parts_give_the_tokens_of_the_whole() {
    let cache = tempfile::tempdir().unwrap();
    for family in ["bert", "roberta", "xlm-roberta"] {
        let part =
            fetch_preprocessor(&Hub::new().cache_dir(cache.path()), family_dir(family)).unwrap();
        let json = PreprocessorFiles::read(&part).unwrap().tokenizer_json;
        let tokenizer = tokenizers::Tokenizer::from_bytes(json).unwrap();
        proptest!(seeded(12), |(text in difficult_text(4000), run in 0..3000_usize)| {
            // Only a larger part gets past the run.
            let text = format!("{0}{1}{0}", text.replace(char::is_whitespace, ""), "e".repeat(run));
            let [in_parts, whole] = [4096, usize::MAX].map(|part_bytes| {
                let mut sink = TokenSink::new(&text);
                let tokens_of = |text: &str| general::tokens(&tokenizer, text, None);
                overlaps::tokenize((0, &text), part_bytes, tokens_of, &mut sink).unwrap();
                sink.finish()
            });
            prop_assert!(in_parts == whole, "{}", family);
        });
    }
}
