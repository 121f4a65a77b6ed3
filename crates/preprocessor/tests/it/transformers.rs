//! Compares with results that `scripts/record_tokenizers.py` recorded from transformers and from SentencePiece.

use std::fs;

use diptych_preprocessor::{Preprocessor, decode};
use diptych_proptests::{copy_dir, load_preprocessor, repository_path};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::support::{fixture, records};

#[derive(Deserialize)]
struct Recording {
    model: String,
    files: Map<String, Value>,
    ids: Vec<Vec<i32>>,
    /// In characters, for the texts whose offsets transformers gets right.
    offsets: Vec<Option<Vec<(usize, usize)>>>,
    pairs: Vec<Pair>,
    padding_id: i32,
    /// The text of each pair's ids, with its special tokens and without them.
    decoded: Vec<[String; 2]>,
}

#[derive(Deserialize)]
struct Pair {
    texts: [String; 2],
    ids: Vec<i32>,
    type_ids: Vec<i32>,
}

/// The preprocessor of a folder in the repository, with these JSON `files` put in it.
fn load_with_files(model: &str, files: &Map<String, Value>) -> Preprocessor {
    let folder = tempfile::tempdir().unwrap();
    copy_dir(&repository_path(model), folder.path());
    for (name, content) in files {
        fs::write(folder.path().join(name), content.to_string()).unwrap();
    }
    load_preprocessor(folder.path())
}

fn check(preprocessor: &Preprocessor, recording: &Recording) {
    let label =
        format!("{} {:.300}", recording.model, Value::from(recording.files.clone()).to_string());
    let texts: Vec<String> =
        serde_json::from_slice(&fs::read(fixture("difficult-texts.json")).unwrap()).unwrap();
    assert_eq!(texts.len(), recording.ids.len());
    for (index, (text, row)) in texts.iter().zip(preprocessor.tokenize(&texts).unwrap()).enumerate()
    {
        assert_eq!(row.ids(), recording.ids[index], "{label}: {text:?}");
        for (ours, &(start, end)) in
            row.offsets().iter().zip(recording.offsets[index].iter().flatten())
        {
            let theirs: String = text.chars().take(end).skip(start).collect();
            // An added prefix space is nowhere in the text, so it has no one right range.
            if !theirs.trim().is_empty() {
                assert_eq!(
                    (&text[ours.clone()], text[..ours.end].chars().count()),
                    (theirs.trim(), end),
                    "{label}: {text:?}"
                );
            }
        }
    }
    assert_eq!(recording.pairs.len(), recording.decoded.len());
    for (pair, decoded) in recording.pairs.iter().zip(&recording.decoded) {
        let ours = [false, true].map(|skips| decode(preprocessor, &pair.ids, skips).unwrap());
        assert_eq!(&ours, decoded, "{label}");
        let segments = pair.texts.each_ref().map(|text| preprocessor.tokenize(&[text]).unwrap());
        let inputs = preprocessor.bert_pack_inputs(&segments, pair.ids.len() + 1).unwrap();
        assert_eq!(
            inputs.input_word_ids().row(0).to_vec(),
            [&pair.ids[..], &[recording.padding_id]].concat(),
            "{label}"
        );
        assert_eq!(
            inputs.input_type_ids().row(0).to_vec(),
            [&pair.type_ids[..], &[0]].concat(),
            "{label}"
        );
    }
}

#[test]
fn every_family_and_setting_equals_transformers() {
    let recordings: Vec<Recording> = records("transformers-tiny.jsonl.gz");
    assert_eq!(recordings.len(), 44);
    for recording in recordings {
        check(&load_with_files(&recording.model, &recording.files), &recording);
    }
}

#[test]
fn a_sentencepiece_file_cuts_plain_text_as_sentencepiece_does() {
    #[derive(Deserialize)]
    struct Cut {
        model: String,
        text: String,
        pieces: Vec<String>,
    }

    let cuts: Vec<Cut> = records("sentencepiece-tiny.jsonl.gz");
    let models = Vec::from_iter(cuts.chunk_by(|a, b| a.model == b.model));
    assert_eq!(models.len(), 4);
    let settings = json!({"do_lower_case": false, "keep_accents": true});
    let files = Map::from_iter([("tokenizer_config.json".to_owned(), settings)]);
    for cuts in models {
        let preprocessor = load_with_files(&cuts[0].model, &files);
        for Cut { model, text, pieces } in cuts {
            let tokens = preprocessor.tokenize(&[text]).unwrap();
            let found = tokens[0].ids().iter().map(|&id| preprocessor.id_to_token(id).unwrap());
            assert_eq!(&Vec::from_iter(found), pieces, "{model}: {text:?}");
        }
    }
}

#[test]
#[ignore = "needs pretrained tokenizers from huggingface.co"]
fn published_tokenizers_equal_transformers() {
    let recordings: Vec<Recording> = records("transformers-pretrained.jsonl.gz");
    assert_eq!(recordings.len(), 16);
    for recording in recordings {
        check(&Preprocessor::load(&recording.model).unwrap(), &recording);
    }
}

#[test]
#[ignore = "needs pretrained tokenizers from huggingface.co"]
fn published_models_with_one_vocabulary_share_a_fingerprint_but_not_a_length() {
    let [text_file, json_file, sentences] = [
        "google/bert_uncased_L-2_H-128_A-2",
        "google-bert/bert-base-uncased",
        "sentence-transformers/all-MiniLM-L6-v2",
    ]
    .map(|name| Preprocessor::load(name).unwrap());
    assert_eq!(text_file.fingerprint(), json_file.fingerprint());
    assert_eq!(sentences.fingerprint(), json_file.fingerprint());
    assert_eq!((json_file.default_seq_length(), sentences.default_seq_length()), (128, 256));
}
