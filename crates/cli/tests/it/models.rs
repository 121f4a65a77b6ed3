//! `import`, `inspect`, `pack` and `cache`, and what every command makes of a bad model.

use std::fs;

use diptych_proptests::{copy_dir, repository_path};

use crate::sandbox::{JOB, Sandbox, assert_close};

const USES_OF_THE_ENCODER: [&str; 3] = [
    "inspect model",
    "encode snow --model model",
    "answer --question Who? --context Snow --model model",
];

#[test]
fn an_imported_model_stands_alone_and_is_never_overwritten() {
    let sandbox = Sandbox::new().with_family("roberta");
    let expected = sandbox.run("encode --model roberta snow", &[]).json();
    sandbox.run("import roberta --out saved", &[]).succeeds();
    sandbox.run("import roberta --out saved", &[]).fails(1, &["saved already exists"]);
    for folder in ["roberta", "cache"] {
        fs::remove_dir_all(sandbox.path(folder)).unwrap();
    }
    assert_eq!(sandbox.run("encode --model saved snow", &[]).json(), expected);
    sandbox.run("tokenize --model saved/preprocessor snow", &[]).succeeds();

    let report = sandbox.run("inspect saved", &[]).succeeds().stdout;
    for phrase in [
        "heads/qa: digests hold",
        "input_word_ids: i32 [batch, seq_length]",
        "span.weight: [2, 32]",
    ] {
        assert!(report.contains(phrase), "{report}");
    }
    assert_eq!(sandbox.run("inspect saved --json", &[]).json()[0]["parts"][1]["name"], "encoder");
}

#[test]
fn a_checkpoint_without_a_tokenizer_can_borrow_one() {
    let sandbox = Sandbox::new().with_family("electra").with_family("bert");
    fs::remove_file(sandbox.path("electra/tokenizer.json")).unwrap();
    sandbox.run("import electra --out saved", &[]).fails(1, &["no tokenizer", "--preprocessor"]);
    assert!(!sandbox.path("saved").exists());
    sandbox.run("import electra --preprocessor bert --out saved", &[]).succeeds();
    sandbox.run("encode --model saved snow", &[]).succeeds();
}

/// The sandbox has no Python, no TensorFlow and no TF Text.
#[test]
fn a_tf_hub_pair_imports_and_packs_with_no_runtime() {
    let sandbox = Sandbox::new();
    copy_dir(&repository_path("fixtures/tf-hub/uncased"), &sandbox.path("."));
    sandbox
        .run("import encoder.tar.gz --preprocessor preprocessor.tar.gz --out saved", &[])
        .succeeds();
    let digest = sandbox.run("pack saved --out saved.tar.gz", &[]).succeeds().stdout;
    assert_eq!(digest.trim().len(), 64);

    let case = &sandbox.json("expected.json")["cases"][2];
    let text = case["texts"][0].as_str().unwrap();
    for handle in ["saved", "preprocessor.tar.gz"] {
        let row = sandbox.run("preprocess --model", &[handle, text]).json().remove(0);
        assert_eq!(row["input_word_ids"], case["input_word_ids"]);
    }
    let outputs = sandbox.run("encode --model saved.tar.gz", &[text]).json().remove(0);
    assert_close(&outputs["default"], &case["pooled_output"]);
}

#[test]
fn an_original_checkpoint_asks_for_its_casing() {
    let sandbox = Sandbox::new();
    copy_dir(&repository_path("fixtures/checkpoints/tensorflow1"), &sandbox.path("bert"));
    sandbox.run("import bert --out saved", &[]).fails(1, &["--casing"]);
    for (casing, id) in [("cased", 6), ("uncased", 5)] {
        sandbox.run("import bert --casing", &[casing, "--out", casing]).succeeds();
        assert_eq!(sandbox.run("tokenize The --model", &[casing]).json()[0]["ids"][0], id);
    }
}

#[test]
fn the_cache_lists_and_removes_a_jobs_examples() {
    let sandbox = Sandbox::new().with_questions();
    sandbox.train(&format!("{JOB} --max-steps 0 --out run")).succeeds();
    assert_eq!(sandbox.run("cache list --json", &[]).json()[0]["handle"], "training-examples");
    sandbox.run("cache remove training-examples", &[]).succeeds();
    assert!(sandbox.list("cache/examples").is_empty());
}

#[test]
fn the_cache_lists_and_removes_converted_models() {
    let sandbox = Sandbox::new().with_family("bert");
    let listed = || sandbox.run("cache list --json", &[]).json();
    assert!(listed().is_empty());
    sandbox.run("encode --model bert snow", &[]).succeeds();
    let models = listed();
    let handle = models[0]["handle"].as_str().unwrap();
    assert!(models.len() == 1 && sandbox.run("cache list", &[]).succeeds().stdout.contains(handle));
    sandbox.run("cache remove", &[handle]).succeeds();
    assert!(listed().is_empty() && sandbox.path("bert/model.safetensors").exists());
    sandbox.run("cache remove", &[handle]).fails(1, &["bert"]);
}

#[test]
fn a_damaged_file_is_named() {
    let sandbox = Sandbox::new();
    let mut weights = sandbox.read("model/encoder/weights.safetensors");
    *weights.last_mut().unwrap() ^= 1;
    sandbox.write("model/encoder/weights.safetensors", weights);
    for command in USES_OF_THE_ENCODER {
        sandbox.run(command, &[]).fails(1, &["encoder/weights.safetensors is damaged"]);
    }
}

#[test]
fn a_newer_format_asks_for_an_upgrade() {
    let sandbox = Sandbox::new();
    let mut manifest = sandbox.json("model/encoder/manifest.json");
    manifest["format_version"] = 999.into();
    sandbox.write("model/encoder/manifest.json", manifest.to_string());
    for command in USES_OF_THE_ENCODER {
        sandbox.run(command, &[]).fails(1, &["999", "upgrade"]);
    }
}

#[test]
fn a_preprocessor_from_another_model_is_refused() {
    let sandbox = Sandbox::new().with_family("bert");
    sandbox.write("bert/tokenizer_config.json", r#"{"do_lower_case": false}"#);
    sandbox.run("import bert --out cased", &[]).succeeds();
    copy_dir(&sandbox.path("cased/preprocessor"), &sandbox.path("model/preprocessor"));
    for command in USES_OF_THE_ENCODER {
        sandbox.run(command, &[]).fails(1, &["preprocessor"]);
    }
}

#[test]
fn ids_beyond_the_word_table_are_refused_before_any_text_is_read() {
    let sandbox = Sandbox::new().with_family("bert");
    let extra: String = (0..50).map(|number| format!("extra{number}\n")).collect();
    sandbox.write("bert/vocab.txt", [sandbox.read("bert/vocab.txt"), extra.into()].concat());
    let rows = sandbox.json("bert/config.json")["vocab_size"].to_string();
    sandbox.run("encode --model bert extra49", &[]).fails(1, &[&rows]);
}

#[test]
fn a_model_that_is_not_here_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run("encode --model ./nowhere snow", &[]).fails(1, &["nowhere"]);
    sandbox
        .run("answer --offline --question Who? --context Snow", &[])
        .fails(1, &["distilbert", "offline"]);
    fs::remove_dir_all(sandbox.path("model/heads")).unwrap();
    sandbox.run(USES_OF_THE_ENCODER[2], &[]).fails(1, &["heads/qa"]);
}
