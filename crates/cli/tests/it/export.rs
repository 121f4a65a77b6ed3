//! Exports, as Diptych reads them back. `scripts/export_check` gives them to TensorFlow and transformers.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use diptych_proptests::{FAMILIES, repository_path};
use serde_json::json;

use crate::sandbox::Sandbox;

const HEADS: &str = r#"
max_steps = 0
tasks.masks = { task = "mlm", train = "texts.txt" }
tasks."mood好" = { task = "classify", train = "moods.csv" }
tasks.names = { task = "tag", train = "words.conll", crf = true }
"#;

/// Adds `run/model`, which is `start` with three new heads.
fn with_heads(sandbox: Sandbox, start: &str) -> Sandbox {
    sandbox.write("moods.csv", "text,label\nthe ferry,calm\nsnow,cold\n");
    sandbox.write("words.conll", "in O\nOslo B-LOC\n");
    sandbox.write("texts.txt", "the ferry left\n");
    sandbox.write("job.toml", HEADS);
    sandbox.train(&format!("--config job.toml --model {start} --out run")).succeeds();
    sandbox
}

/// The content of each file under `dir`.
fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![dir.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            found.insert(path.strip_prefix(dir).unwrap().to_owned(), fs::read(path).unwrap());
        }
    }
    found
}

#[track_caller]
fn assert_same_files(sandbox: &Sandbox, found: &str, expected: &str) {
    let [found, expected] = [found, expected].map(|dir| files(&sandbox.path(dir)));
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    for (name, content) in &found {
        assert!(*content == expected[name], "{} differs", name.display());
    }
}

#[test]
fn every_family_comes_back_from_both_formats_byte_for_byte() {
    for family in FAMILIES {
        let sandbox = Sandbox::new().with_family(family);
        sandbox.run(&format!("import {family} --out first"), &[]).succeeds();
        for format in ["saved-model", "hf"] {
            if format == "hf" && ["nomic_bert", "gte"].contains(&family) {
                let run = sandbox.run("export first --format hf --out hf", &[]);
                run.fails(1, &["transformers has no", "ForQuestionAnswering", "--no-head"]);
                fs::remove_dir_all(sandbox.path("first/heads")).unwrap();
            }
            for out in [format, "again"] {
                sandbox.run(&format!("export first --format {format} --out {out}"), &[]).succeeds();
            }
            assert_same_files(&sandbox, "again", format);
            fs::remove_dir_all(sandbox.path("again")).unwrap();
            sandbox.run(&format!("import {format} --out back-{format}"), &[]).succeeds();
            assert_same_files(&sandbox, &format!("back-{format}"), "first");
        }
    }
}

#[test]
fn a_saved_model_brings_back_every_head() {
    let sandbox = with_heads(Sandbox::new(), "model");
    let run = sandbox.run("export run/model --format saved-model --out pair", &[]).succeeds();
    assert!(run.stderr.contains("\"names\" has a CRF"), "{run:?}");
    assert_eq!(sandbox.list("pair"), ["encoder", "preprocessor"]);
    sandbox.run("export run/model --format saved-model --end-to-end --out whole", &[]).succeeds();
    for (index, handle) in ["pair", "pair/encoder", "whole"].into_iter().enumerate() {
        sandbox.run(&format!("import {handle} --out back{index}"), &[]).succeeds();
        assert_same_files(&sandbox, &format!("back{index}"), "run/model");
    }

    sandbox.run("export run/model --format saved-model --head names --out one", &[]).succeeds();
    sandbox.run("import one --out back", &[]).succeeds();
    assert_eq!(sandbox.list("back/heads"), ["names"]);
}

#[test]
fn transformers_gets_one_head_with_its_familys_layers() {
    let sandbox = with_heads(Sandbox::new().with_family("distilbert"), "distilbert");
    let export = |out: &str, flags: &[&str]| {
        sandbox.run(&format!("export run/model --format hf --out {out}"), flags)
    };
    export("none", &[]).fails(1, &["mood好, names", "--head"]);
    assert!(!sandbox.path("none").exists());

    export("mood", &["--head", "mood好"]).succeeds();
    let config = sandbox.json("mood/config.json");
    assert_eq!(config["architectures"], json!(["DistilBertForSequenceClassification"]));
    assert_eq!(config["id2label"], json!({"0": "calm", "1": "cold"}));
    let [found, expected] =
        [("mood", &[][..]), ("run/model", &["--head", "mood好"])].map(|(model, flags)| {
            sandbox
                .run(&format!("predict --model {model} --input texts.txt --out out"), flags)
                .succeeds();
            sandbox.json("out/predictions.jsonl")
        });
    assert_eq!(found, expected);

    assert!(export("names", &["--head", "names"]).succeeds().stderr.contains("has no CRF"));
    assert_eq!(sandbox.json("names/config.json")["crf_transitions"].as_array().unwrap().len(), 3);
    export("bare", &["--no-head"]).succeeds();
    assert_eq!(sandbox.json("bare/config.json")["architectures"], json!(["DistilBertModel"]));
}

#[test]
fn a_matcher_keeps_its_length_and_its_meaning_in_transformers() {
    let sandbox = Sandbox::new();
    let long = "snow fell on the old town ".repeat(9);
    sandbox.write("a.csv", format!("text_a,text_b,text_b_neg\nthe ferry,{long},a dog\n"));
    sandbox
        .train("match --model model --train a.csv --max-seq-length 16 --max-steps 0 --out run")
        .succeeds();
    sandbox.run("export run/model --format hf --out hf", &[]).succeeds();
    let [found, expected] = ["hf", "run/model"].map(|model| {
        sandbox.run(&format!("predict --model {model} --input a.csv --out out"), &[]).succeeds();
        sandbox.json("out/predictions.jsonl")
    });
    assert_eq!(found, expected);
}

#[test]
fn bpe_does_not_become_a_preprocessor() {
    let sandbox = Sandbox::new().with_family("roberta");
    let run = sandbox.run("export roberta --format saved-model --out out", &[]).succeeds();
    assert!(run.stderr.contains("not WordPiece") && run.stderr.contains("diptych preprocess"));
    assert_eq!(sandbox.list("out"), ["encoder"]);
    sandbox
        .run("export roberta --format saved-model --end-to-end --out whole", &[])
        .fails(1, &["not WordPiece"]);
    assert!(!sandbox.path("whole").exists());
}

#[test]
fn a_unigram_setting_that_tf_text_cannot_follow_is_named() {
    let sandbox = Sandbox::new().with_family("xlm-roberta");
    let export = "export xlm-roberta --format saved-model --end-to-end --out";
    sandbox.run(export, &["usual"]).succeeds();
    let sound = sandbox.json("xlm-roberta/tokenizer.json");
    let first = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"});
    let looks_ahead = json!({"type": "Replace", "pattern": {"Regex": "a(?=b)"}, "content": ""});
    let as_saved = json!({"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"});
    sandbox.write("xlm-roberta/tokenizer_config.json", as_saved.to_string());
    for (pointer, value, named) in [
        ("/model/byte_fallback", json!(true), "byte_fallback = true"),
        ("/added_tokens/0/single_word", json!(true), "single_word = true"),
        ("/pre_tokenizer", first, "prepend_scheme"),
        ("/pre_tokenizer", json!({"type": "Digits", "individual_digits": true}), "Digits"),
        ("/normalizer", looks_ahead, "a(?=b)"),
    ] {
        let mut tokenizer = sound.clone();
        *tokenizer.pointer_mut(pointer).unwrap() = value;
        sandbox.write("xlm-roberta/tokenizer.json", tokenizer.to_string());
        sandbox.run(export, &["out"]).fails(1, &[named, "diptych preprocess"]);
    }
}

#[test]
fn a_refused_export_writes_nothing() {
    let sandbox = Sandbox::new();
    let (before, model) = (sandbox.list(""), files(&sandbox.path("model")));
    let export = |flags: &str| sandbox.run(&format!("export model {flags}"), &[]);
    export("--format hf --out model").fails(1, &["model"]);
    export("--format hf --out out --end-to-end").fails(2, &["--format saved-model"]);
    export("--format hf --out out --head other").fails(1, &["other", "qa"]);
    export("--format saved-model --out out --seq-length 513").fails(1, &["513", "512"]);
    export("--format saved-model --out out --seq-length 1").fails(1, &["1"]);
    assert!(files(&sandbox.path("model")) == model);

    let mut weights = sandbox.read("model/heads/qa/weights.safetensors");
    *weights.last_mut().unwrap() ^= 1;
    sandbox.write("model/heads/qa/weights.safetensors", weights);
    for format in ["hf", "saved-model"] {
        export(&format!("--format {format} --out out")).fails(1, &["weights.safetensors"]);
    }
    assert_eq!(sandbox.list(""), before);
}

#[test]
fn tf_hubs_albert_comes_back_whole_and_is_warned_of_in_transformers() {
    let sandbox = Sandbox::new();
    let encoder = repository_path("fixtures/tf-hub/albert/encoder.tar.gz");
    sandbox.run("import --casing uncased --out hub", &[encoder.to_str().unwrap()]).succeeds();
    let run = sandbox.run("export hub --format saved-model --out pair", &[]).succeeds();
    assert!(!run.stderr.contains("warning"), "{run:?}");
    assert_eq!(sandbox.json("pair/encoder/assets/diptych.json")["format_version"], 2);
    sandbox.run("import pair --out back", &[]).succeeds();
    assert_same_files(&sandbox, "back", "hub");

    let run = sandbox.run("export hub --format hf --out hf", &[]).succeeds();
    assert!(run.stderr.contains("its own Unigram algorithm"), "{run:?}");
    let [found, expected] = ["hf", "hub"].map(|model| {
        let words = format!("encode --model {model} --output sequence_output");
        sandbox.run(&words, &[" The ferry\u{a0}left,  for the Straße Café. "]).json()
    });
    assert_eq!(found, expected);
}

#[test]
fn a_tf_hub_model_is_exact_in_tensorflow_and_warned_of_in_transformers() {
    let sandbox = Sandbox::new();
    let encoder = repository_path("fixtures/tf-hub/cased/encoder.tar.gz");
    sandbox.run("import --out hub", &[encoder.to_str().unwrap()]).succeeds();
    let run = sandbox.run("export hub --format saved-model --out pair", &[]).succeeds();
    assert!(!run.stderr.contains("warning"), "{run:?}");
    assert_eq!(sandbox.json("pair/encoder/assets/diptych.json")["format_version"], 1);
    sandbox.run("import pair --out back", &[]).succeeds();
    assert_same_files(&sandbox, "back", "hub");

    // Its embeddings are narrower than its layers, which only ELECTRA allows, and that has another GELU.
    sandbox.run("export hub --format hf --out hf", &[]).fails(1, &["GeluTanh", "--no-head"]);
    let run = sandbox.run("export hub --format hf --no-head --out hf", &[]).succeeds();
    assert!(run.stderr.contains("ELECTRA") && run.stderr.contains("rather than bytes"), "{run:?}");
    sandbox.run("import hf --out electra", &[]).succeeds();
    let [found, expected] = ["electra", "hub"].map(|model| {
        let words = format!("encode --model {model} --output sequence_output");
        sandbox.run(&words, &["The ferry\u{a0}left, at dawn."]).json()
    });
    assert_eq!(found, expected);
}
