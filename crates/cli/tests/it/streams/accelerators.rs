//! Jobs as an accelerator runs them, with several batches at once. Here the CPU plugin stands in for one.

use std::fs;

use serde_json::Value;

use super::support::{files, json_lines, record, sandbox};
use crate::sandbox::{Run, Sandbox, lend_runtime};

const RECORDS: usize = 250;

fn as_accelerator(sandbox: &Sandbox, words: &str) -> Run {
    let words = format!("{words} --engine pjrt");
    let mut command = sandbox.command(&words, &[]);
    lend_runtime(&mut command, &words);
    Run::of(command.env("DIPTYCH_INFER_AS_ACCELERATOR", "1"))
}

/// Records for `head` that make several batches. Spaces count towards a batch, and give the model no work.
fn write_padded(sandbox: &Sandbox, head: &str, field: &str) {
    let line = |number| {
        let mut record = record(head, number);
        record[field] = format!("{}{}", record[field].as_str().unwrap(), " ".repeat(20_000)).into();
        format!("{record}\n")
    };
    sandbox.write("in.jsonl", String::from_iter((0..RECORDS).map(line)));
}

/// Holds the numbers in `found` to within rounding of those `expected`, and all else to equality.
fn assert_same(found: &Value, expected: &Value) {
    match (found, expected) {
        (Value::Array(found), Value::Array(expected)) => {
            assert_eq!(found.len(), expected.len());
            found.iter().zip(expected).for_each(|(found, expected)| assert_same(found, expected));
        }
        (Value::Object(found), Value::Object(expected)) => {
            assert!(found.keys().eq(expected.keys()));
            found.iter().for_each(|(key, found)| assert_same(found, &expected[key]));
        }
        _ => match found.as_f64().zip(expected.as_f64()) {
            Some((found, expected)) => {
                assert!((found - expected).abs() < 1e-4, "{found} {expected}")
            }
            None => assert_eq!(found, expected),
        },
    }
}

fn assert_same_lines(found: Vec<Value>, expected: Vec<Value>) {
    assert_eq!(found.len(), RECORDS);
    assert_same(&found.into(), &expected.into());
}

#[test]
fn answers_agree_with_native_and_resume_to_the_same_bytes() {
    let sandbox = sandbox();
    write_padded(&sandbox, "reading", "context");
    let words =
        "predict --model heads --head reading --input in.jsonl --max-seq-length 16 --n-best-size 2";
    let expected = sandbox.run(words, &[]).json();
    assert_same_lines(as_accelerator(&sandbox, words).json(), expected);

    sandbox.run(words, &["--out", "native"]).succeeds();
    as_accelerator(&sandbox, &format!("{words} --out unbroken")).succeeds();
    for name in sandbox.list("native").into_iter().filter(|name| name.ends_with(".json")) {
        let [found, expected] =
            ["unbroken", "native"].map(|dir| sandbox.json(&format!("{dir}/{name}")));
        assert_same(&found, &expected);
    }

    // A folder in the place of a result fails the job, which by then has results in its journal.
    let words = format!("{words} --out out --resume");
    fs::create_dir_all(sandbox.path("out/predictions.json")).unwrap();
    as_accelerator(&sandbox, &words).fails(1, &["predictions.json"]);
    fs::remove_dir(sandbox.path("out/predictions.json")).unwrap();
    let run = as_accelerator(&sandbox, &words).succeeds();
    assert!(run.stderr.contains("resuming") && !run.stderr.contains("after 0 "), "{run:?}");
    assert!(files(&sandbox, "out") == files(&sandbox, "unbroken"));
}

#[test]
fn labels_and_embeddings_agree_with_native() {
    let sandbox = sandbox();
    write_padded(&sandbox, "labels", "text");
    for (command, out, file) in [
        ("predict --head labels", "out", "out/predictions.jsonl"),
        ("encode", "v.jsonl", "v.jsonl"),
    ] {
        let words = format!("{command} --model heads --input in.jsonl --out {out}");
        sandbox.run(&words, &[]).succeeds();
        let expected = json_lines(&sandbox.read(file));
        as_accelerator(&sandbox, &words).succeeds();
        assert_same_lines(json_lines(&sandbox.read(file)), expected);
    }
}
