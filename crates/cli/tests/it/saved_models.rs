//! `encode --run-saved-model`, against what TensorFlow gave in Python.

use diptych::hub::Runtime;
use diptych_proptests::{copy_dir, repository_path};
use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, assert_close, numbers};

fn with_saved_models() -> Sandbox {
    let sandbox = Sandbox::new();
    copy_dir(&repository_path("fixtures/foreign-saved-models"), &sandbox.path("."));
    // More than one call takes, and an empty one among them.
    let texts = sandbox.json("expected.json")["texts"].take();
    let records =
        texts.as_array().unwrap().iter().map(|text| format!("{}\n", json!({"text": text})));
    sandbox.write("texts.jsonl", String::from_iter(records).repeat(REPEATS));
    sandbox
}

const REPEATS: usize = 9;

fn encode(sandbox: &Sandbox, words: &str) -> Run {
    let mut command = sandbox.command(&format!("encode --run-saved-model {words}"), &[]);
    Run::of(command.env("TENSORFLOW_DIR", Runtime::TensorFlow.ensure().unwrap().parent().unwrap()))
}

#[track_caller]
fn assert_gives(lines: &[Value], output: &str, expected: &Value) {
    let found = Value::from_iter(lines.iter().map(|line| line[output].clone()));
    assert_close(&found, &Value::from(vec![expected.clone(); REPEATS]));
}

#[test]
fn strings_become_embeddings_by_the_call_or_by_the_signature() {
    let sandbox = with_saved_models();
    for model in ["bag-of-words", "signature-only"] {
        let lines = encode(&sandbox, &format!("--model {model} --input texts.jsonl")).json();
        assert_gives(&lines, "default", &sandbox.json("expected.json")[model]);
    }
    sandbox.write("empty.txt", "");
    encode(&sandbox, "--model bag-of-words --input empty.txt --out none.npy").succeeds();
    assert!(String::from_utf8_lossy(&sandbox.read("none.npy")).contains("'shape': (0, 4, )"));
}

#[test]
fn a_pair_gives_each_output_under_its_own_name() {
    let sandbox = with_saved_models();
    let outputs =
        "--output default --output pooled_output --output sequence_output --output encoder_outputs";
    let lines = encode(
        &sandbox,
        &format!("--model keras-encoder --preprocessor preprocessor --input texts.jsonl {outputs}"),
    )
    .json();
    let expected = sandbox.json("expected.json");
    let (encoder, masks) = (&expected["keras-encoder"], &expected["preprocessor"]["input_mask"]);
    assert_gives(&lines, "default", &encoder["default"]);
    assert_gives(&lines, "pooled_output", &encoder["pooled_output"]);

    let tokens = |padded: &Value, row: usize| {
        let length = numbers(&masks[row]).iter().sum::<f64>() as usize;
        Value::from(&padded[row].as_array().unwrap()[..length])
    };
    let layers = |row| {
        json!([
            tokens(&encoder["encoder_outputs"][0], row),
            tokens(&encoder["encoder_outputs"][1], row)
        ])
    };
    assert_gives(
        &lines,
        "sequence_output",
        &(0..4).map(|row| tokens(&encoder["sequence_output"], row)).collect(),
    );
    assert_gives(&lines, "encoder_outputs", &(0..4).map(layers).collect());
}

#[test]
fn a_full_row_from_a_saved_preprocessor_brings_a_warning() {
    let sandbox = with_saved_models();
    for (words, warnings) in [(5, 0), (7, 1)] {
        sandbox.write("texts.txt", format!("{}\n", "snow ".repeat(words)).repeat(40));
        let run =
            encode(&sandbox, "--model keras-encoder --preprocessor preprocessor --input texts.txt")
                .succeeds();
        assert_eq!(
            run.stderr.matches("fill the preprocessor's 6 tokens").count(),
            warnings,
            "{run:?}"
        );
    }
}

#[test]
fn our_preprocessor_packs_pairs_for_a_saved_encoder() {
    let sandbox = with_saved_models();
    let words = "--model keras-encoder --preprocessor model --output sequence_output --seq-length 6 --pairs";
    let run = encode(&sandbox, &format!("{words} a,b,c d snow snow")).succeeds();
    assert!(run.stderr.contains("1 of 2 records were cut to 6 tokens"), "{run:?}");
    let lengths =
        run.json().into_iter().map(|line| line["sequence_output"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(lengths), [6, 5]);
}

#[test]
fn a_missing_operation_is_named_with_the_option_that_loads_it() {
    let sandbox = with_saved_models();
    encode(&sandbox, "--model needs-tf-text snow")
        .fails(1, &["CaseFoldUTF8", "--op-library", "TF Text"]);
    sandbox.write("ops.so", "not a library");
    for (path, cause) in
        [("ops.so", "ops.so"), ("absent.so", "absent.so"), ("model", "holds no library")]
    {
        encode(&sandbox, &format!("--model needs-tf-text snow --op-library {path}"))
            .fails(1, &[cause]);
    }
}

#[test]
fn nothing_is_run_unless_the_user_asks() {
    let sandbox = with_saved_models();
    sandbox.run("encode --model bag-of-words snow", &[]).fails(1, &["--run-saved-model"]);
    sandbox
        .run("encode --model bag-of-words snow --op-library ops.so", &[])
        .fails(2, &["--run-saved-model"]);
}

#[test]
fn what_does_not_fit_is_explained() {
    let sandbox = with_saved_models();
    let graph = sandbox.read("signature-only/saved_model.pb");
    sandbox.write("signature-only/saved_model.pb", &graph[..graph.len() / 2]);
    for (words, code, phrase) in [
        ("--model signature-only", 1, "saved_model.pb is damaged"),
        ("--model model", 1, "has no saved_model.pb"),
        ("--model keras-encoder", 1, "--preprocessor"),
        ("--model preprocessor", 1, "has no output default"),
        ("--model bag-of-words --preprocessor preprocessor", 1, "the preprocessor gives"),
        ("--model bag-of-words --pairs rain", 1, "single texts"),
        ("--model bag-of-words --seq-length 8", 2, "--seq-length"),
        ("--model bag-of-words --engine native", 2, "choose the engine tensorflow"),
    ] {
        encode(&sandbox, &format!("{words} snow")).fails(code, &[phrase]);
    }
}

#[test]
fn our_own_encoders_run_without_tf_text() {
    for family in ["bert", "electra", "xlm-roberta"] {
        let sandbox = Sandbox::new().with_family(family);
        sandbox.write("texts.txt", "Snow fell.\nThe ferry left the old town at dawn.\n");
        sandbox.run(&format!("export {family} --format saved-model --out out"), &[]).succeeds();
        let words = "--input texts.txt --output default --output sequence_output";
        let found =
            encode(&sandbox, &format!("--model out/encoder --preprocessor {family} {words}"))
                .json();
        let expected = sandbox.run(&format!("encode --model {family} {words}"), &[]).json();
        for output in ["default", "sequence_output"] {
            let [found, expected] = [&found, &expected]
                .map(|lines| lines.iter().map(|line| line[output].clone()).collect());
            assert_close(&found, &expected);
        }
    }
}
