//! Holds the shortcuts, which are the fast paths and chunking, equal to the plain stages.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_hub::{Hub, fetch_preprocessor};
use diptych_proptests::{FAMILIES, data_file, difficult_text, family_dir, repository_path, seeded};
use flate2::read::GzDecoder;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

/// The `tokenizer.json` that import makes of a checkpoint.
fn imported(hub: &Hub, handle: impl AsRef<Path>) -> String {
    PreprocessorFiles::read(&fetch_preprocessor(hub, handle).unwrap()).unwrap().tokenizer_json
}

/// The tokenizer with every shortcut, cutting chunks wherever it may, and the same with none.
fn quick_and_plain(json: &str) -> (Tokenizer, Tokenizer) {
    let quick = Tokenizer::from_json(json).unwrap();
    let plain = Tokenizer {
        general: quick.general.clone(),
        special: super::SpecialTokens::of(&quick.general),
        word_piece: None,
        pipeline: None,
        google: None,
        chunk_bytes: usize::MAX,
    };
    let chunk_bytes = if quick.chunk_bytes < usize::MAX { 1 } else { usize::MAX };
    (Tokenizer { chunk_bytes, ..quick }, plain)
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
        prop_assert!(quick.word_piece.is_some() && quick.chunk_bytes == 1);
        prop_assert_eq!(quick.tokenize(&text, false).unwrap(), plain.tokenize(&text, false).unwrap());
    });
}

#[test]
fn every_imported_pipeline_has_a_fast_path_and_no_shortcut_changes_a_token() {
    let cache = tempfile::tempdir().unwrap();
    let hub = Hub::new().cache_dir(cache.path());
    let families = FAMILIES.into_iter().map(family_dir);
    // These have character maps.
    let sentence_pieces = ["albert", "camembert", "deberta-v2", "xlm-roberta"]
        .map(|name| repository_path("fixtures/sentencepiece").join(name));
    for folder in families.chain(sentence_pieces) {
        let (quick, plain) = quick_and_plain(&imported(&hub, &folder));
        assert!(quick.word_piece.is_some() || quick.pipeline.is_some(), "{folder:?}");
        let must_chunk =
            ["bert", "roberta", "xlm-roberta"].iter().any(|name| folder.ends_with(name));
        assert!(!must_chunk || quick.chunk_bytes == 1, "{folder:?}");
        proptest!(seeded(200), |(text in difficult_text(40), as_text: bool)| {
            let [ours, expected] = [&quick, &plain].map(|each| each.tokenize(&text, as_text).unwrap());
            prop_assert_eq!(ours, expected, "{:?}", folder);
        });
    }
}

#[test]
#[ignore = "needs pretrained tokenizers from huggingface.co, and public data sets"]
fn published_bpe_and_unigram_equal_the_general_stages_on_public_data() {
    let mut passages = Vec::new();
    for file in [
        "squad/dev-v1.1.json.gz",
        "cmrc2018/cmrc2018_dev.json.gz",
        "xquad/xquad.ar.json.gz",
        "xquad/xquad.hi.json.gz",
    ] {
        let mut json = String::new();
        GzDecoder::new(File::open(data_file(file)).unwrap()).read_to_string(&mut json).unwrap();
        let set: Value = serde_json::from_str(&json).unwrap();
        let articles = set["data"].as_array().unwrap().iter();
        let paragraphs = articles.flat_map(|article| article["paragraphs"].as_array().unwrap());
        passages.extend(
            paragraphs.step_by(10).map(|each| each["context"].as_str().unwrap().to_owned()),
        );
    }
    for model in [
        "FacebookAI/roberta-base",
        "answerdotai/ModernBERT-base",
        "FacebookAI/xlm-roberta-base",
        "albert/albert-base-v2",
    ] {
        let Tokenizer { general, pipeline, .. } =
            Tokenizer::from_json(&imported(&Hub::new(), model)).unwrap();
        for text in &passages {
            let expected = general::tokens(&general, text, None).unwrap();
            assert!(
                pipeline.as_ref().unwrap().tokens(text, None) == Some(expected),
                "{model}: {text}"
            );
        }
    }
}

#[test]
fn overlapping_parts_give_the_tokens_of_the_whole() {
    let cache = tempfile::tempdir().unwrap();
    for family in ["bert", "roberta", "xlm-roberta"] {
        let json = imported(&Hub::new().cache_dir(cache.path()), family_dir(family));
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
