use std::fs;

use diptych_artifact::preprocessor::PairLayout;

use super::*;

const VOCAB: &str = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nferry\n##s\n";

fn import_files(files: &[(&str, &str)], model_config: Value) -> Result<PreprocessorFiles> {
    let folder = tempfile::tempdir().unwrap();
    let mut module = Value::Null;
    for (name, content) in files {
        if *name == "sentence_bert_config.json" {
            module = serde_json::from_str(content).unwrap();
            continue;
        }
        assert!(FILES.contains(name));
        fs::write(folder.path().join(name), content).unwrap();
    }
    Ok(import(folder.path(), &model_config, &module, None)?.0)
}

fn import_bert(files: &[(&str, &str)]) -> PreprocessorFiles {
    import_files(files, json!({"model_type": "bert", "max_position_embeddings": 512})).unwrap()
}

#[test]
fn the_same_tokenizer_has_the_same_bytes_in_either_form() {
    let from_text = import_bert(&[("vocab.txt", VOCAB)]);
    let saved = json!({
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 4}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"},
        "added_tokens": [{"id": 4, "content": "[MASK]", "normalized": false, "special": true}],
        "model": {"vocab": {"##s": 6, "ferry": 5, "[MASK]": 4, "[SEP]": 3, "[CLS]": 2, "[UNK]": 1, "[PAD]": 0}},
    });
    assert_eq!(import_bert(&[("tokenizer.json", &saved.to_string())]), from_text);
    assert_eq!(
        import_bert(&[("vocab.txt", &format!("\u{feff}{}", VOCAB.replace('\n', "\r\n")))]),
        from_text
    );
}

#[test]
fn the_fingerprint_follows_ids_and_not_lengths() {
    let with = |name, content| import_bert(&[("vocab.txt", VOCAB), (name, content)]).fingerprint();
    let plain = with("tokenizer_config.json", "{}");
    // Saved encoders hold such values: a change to the canonical form would part them from a fresh import.
    assert_eq!(plain, "4207c566637fe33329d3c3a08f12f6f50c741ca7caf2d736c25253253ceb2278");
    assert_eq!(with("sentence_bert_config.json", r#"{"max_seq_length": 7}"#), plain);
    assert_eq!(
        with("tokenizer_config.json", r#"{"strip_accents": true, "model_max_length": Infinity}"#),
        plain
    );
    for (name, content) in [
        ("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n##s\nferry\n"),
        ("tokenizer_config.json", r#"{"do_lower_case": false}"#),
        ("tokenizer_config.json", r#"{"strip_accents": false}"#),
        ("special_tokens_map.json", r#"{"cls_token": "[SEP]", "sep_token": "[CLS]"}"#),
        ("added_tokens.json", r#"{"boat": 7}"#),
    ] {
        assert_ne!(with(name, content), plain, "{content}");
    }
}

#[test]
fn sentence_transformers_settings_give_the_default_length_and_casing() {
    let config = |content| {
        let cased =
            ("tokenizer_config.json", r#"{"do_lower_case": false, "model_max_length": 300}"#);
        import_bert(&[("vocab.txt", VOCAB), cased, ("sentence_bert_config.json", content)]).config
    };
    assert_eq!(config(r#"{"max_seq_length": 256}"#).default_seq_length, 256);
    assert_eq!(config(r#"{"max_seq_length": 9000}"#).default_seq_length, 512);
    assert_eq!(config("{}").default_seq_length, 300);
    assert!(config(r#"{"do_lower_case": true}"#).lower_case && !config("{}").lower_case);
}

#[test]
fn a_roberta_network_with_a_bert_tokenizer_gets_no_second_type() {
    let model = json!({
        "model_type": "roberta", "tokenizer_class": "BertTokenizer",
        "type_vocab_size": 1, "max_position_embeddings": 66, "pad_token_id": 1,
    });
    let config = import_files(&[("vocab.txt", VOCAB)], model).unwrap().config;
    assert_eq!(
        config.pair_layout,
        PairLayout { doubled_separator: false, segment_type_ids: false }
    );
    assert_eq!((config.default_seq_length, config.max_seq_length), (64, 64));
}

#[test]
fn line_ends_and_trailing_blanks_change_no_tokenizer() {
    let pairs =
        r#"{"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, "a": 4, "b": 5, "ab": 6, "abb": 7}"#;
    for (model_type, name, text) in
        [("bert", "vocab.txt", VOCAB), ("roberta", "merges.txt", "#version: 0.2\na b\nab b\n")]
    {
        let import = |text: &str| {
            let files = [("vocab.json", pairs), (name, text)];
            import_files(&files, json!({"model_type": model_type})).unwrap()
        };
        let ended_with = |end| text.replace('\n', end);
        for saved in
            [ended_with("\r\n"), ended_with("\r"), ended_with("  \n"), format!("{text}\n \n")]
        {
            assert_eq!(import(&saved), import(text), "{saved:?}");
        }
    }
}

#[test]
fn bad_files_are_named_with_a_remedy() {
    let vocab = ("vocab.txt", VOCAB);
    let bad_map = r#"{"normalizer": {"type": "Precompiled", "precompiled_charsmap": "!"}}"#;
    let cases: [(&str, &[_], &str); 12] = [
        ("bert", &[], "tokenizer.json or vocab.txt"),
        ("bert", &[("vocab.txt", "")], "lacks the unknown token"),
        ("bert", &[("tokenizer.json", "{\"model\":")], "tokenizer.json: EOF"),
        ("bert", &[("tokenizer.json", r#"{"model": {"type": "BPE"}}"#)], "the model is BPE"),
        (
            "bert",
            &[vocab, ("tokenizer_config.json", r#"{"do_lower_case": "no"}"#)],
            "not true or false",
        ),
        (
            "bert",
            &[vocab, ("tokenizer_config.json", r#"{"tokenizer_class": "BertJapaneseTokenizer"}"#)],
            "Japanese",
        ),
        ("bert", &[vocab, ("added_tokens.json", r#"{"boat": 50}"#)], "\"boat\" has id 50"),
        ("roberta", &[("vocab.json", "{}")], "with merges.txt"),
        ("roberta", &[("vocab.json", r#"{"a": 0}"#), ("merges.txt", "a b")], "do not fit together"),
        ("roberta", &[("vocab.json", "{}"), ("merges.txt", "#version: 0.2\n")], "no merges"),
        ("xlm-roberta", &[], "tokenizer.json or sentencepiece.bpe.model"),
        ("xlm-roberta", &[("tokenizer.json", bad_map)], "character map"),
    ];
    for (model_type, files, cause) in cases {
        let message =
            import_files(files, json!({"model_type": model_type})).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("\nhelp: "), "{message}");
    }
}
