//! What every command promises: exit codes, safe output, and respect for the user's files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::sandbox::{Run, Sandbox};

#[test]
fn the_binary_needs_no_environment_at_all() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("answer --model model --question Where? --context Oslo", &[]);
    let run = Run::of(command.env_clear()).succeeds();
    assert!(run.stdout.starts_with("Oslo\n") && run.stderr.is_empty(), "{run:?}");
}

#[test]
fn wrong_usage_exits_with_2_and_prints_no_result() {
    let sandbox = Sandbox::new();
    for command in [
        "sing",
        "encode snow",
        "encode --model model",
        "encode --model model snow --input texts.txt",
        "encode --model model snow --precision int8 --engine tensorflow",
        "encode --model model snow --threads 0",
        "encode --model model snow --engine native --device gpu",
        "encode --model model snow --output logits",
        "encode --model model snow --out vectors.csv",
        "encode --model model snow --pairs",
        "preprocess --model model snow --out three.npy",
        "answer --model model --question Who?",
        "answer --model model --question= --context Snow",
        "answer --model model --question Who? --context Snow --doc-stride 8 --doc-overlap 8",
        "answer --model model --question Who? --context Snow --null-score-diff-threshold NaN",
        "evaluate --input - --predictions -",
    ] {
        assert_eq!(sandbox.run(command, &[]).fails(2, &[]).stdout, "");
    }
    assert!(sandbox.run("encode --help", &[]).succeeds().stdout.contains("--engine"));
}

#[test]
fn results_stream_and_a_closed_pipe_ends_quietly() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("tokenize --model model --input -", &[]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The input never ends, so only a streaming reader can give a first line.
    let mut input = child.stdin.take().unwrap();
    let feeder =
        std::thread::spawn(move || while input.write_all(b"The ferry left at dawn.\n").is_ok() {});
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.contains("\"ferry\""));
    let output = child.wait_with_output().unwrap();
    feeder.join().unwrap();
    assert_eq!(
        (output.status.code(), String::from_utf8(output.stderr).unwrap()),
        (Some(0), String::new())
    );
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let steering = "\u{1b}[2J\u{9b}31m\u{7f}\u{202e}\r";
    let text = format!("snow{steering}fell");
    let answer = ["--model=model", "--question=What?", "--context", &text];
    sandbox.write("bad.jsonl", serde_json::json!({&text: 1}).to_string());
    let as_json = sandbox.run("answer --json", &answer).succeeds();
    for run in [
        &as_json,
        &sandbox.run("answer", &answer).succeeds(),
        &sandbox.run("encode snow --model", &[&text]).fails(1, &[]),
        &sandbox.run("encode --model model --input bad.jsonl", &[]).fails(1, &[]),
        &sandbox.run("encode snow --model model --engine", &[&text]).fails(2, &[]),
    ] {
        let printed = [&run.stdout[..], &run.stderr].concat();
        assert!(!printed.contains(['\u{1b}', '\u{9b}', '\u{7f}', '\u{202e}', '\r']), "{run:?}");
    }
    let spans = &as_json.json()[0]["n_best"];
    assert!(
        spans
            .as_array()
            .unwrap()
            .iter()
            .any(|span| span["text"].as_str().unwrap().contains(steering))
    );
}

#[test]
fn a_failed_job_leaves_the_old_output_and_no_litter() {
    let sandbox = Sandbox::new();
    sandbox.write("texts.jsonl", "{\"text\": \"snow\"}\n".repeat(1500) + "{\"text\": ");
    fs::create_dir(sandbox.path("out")).unwrap();
    for name in ["out/old.jsonl", "out/old.npz"] {
        sandbox.write(name, "precious");
        sandbox
            .run("preprocess --model model --input texts.jsonl --out", &[name])
            .fails(1, &["texts.jsonl", "1501"]);
        assert_eq!(sandbox.read(name), b"precious");
    }
    assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn an_interrupted_job_leaves_the_old_output_and_no_litter() {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("out")).unwrap();
    sandbox.write("out/old.jsonl", "precious");
    let entries = || fs::read_dir(sandbox.path("out")).unwrap().count();
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        let mut command =
            sandbox.command("encode --model model --input - --out out/old.jsonl", &[]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        // The input stays open, so the job waits with its output half written.
        let mut input = child.stdin.take().unwrap();
        input.write_all(b"{\"text\": \"snow\"}\n").unwrap();
        while entries() == 1 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!((entries(), sandbox.read("out/old.jsonl")), (1, b"precious".to_vec()));
    }
}

#[test]
fn an_output_never_replaces_an_input() {
    let sandbox = Sandbox::new();
    let record = r#"{"id": "1", "text": "snow", "question": "Where?", "context": "Oslo"}"#;
    sandbox.write("texts.jsonl", record);
    sandbox.write("predictions.json", record);
    fs::hard_link(sandbox.path("texts.jsonl"), sandbox.path("alias.jsonl")).unwrap();
    for words in [
        "encode --model model --input texts.jsonl --out ./model/../texts.jsonl",
        "preprocess --model model --input texts.jsonl --out alias.jsonl",
        "encode --model model --input - --out texts.jsonl",
        "encode --model model snow --out model/encoder/weights.safetensors",
        "predict --model model --input predictions.json --out .",
    ] {
        let mut command = sandbox.command(words, &[]);
        Run::of(command.stdin(File::open(sandbox.path("texts.jsonl")).unwrap()))
            .fails(2, &["would destroy"]);
    }
    assert_eq!(
        [sandbox.read("texts.jsonl"), sandbox.read("predictions.json")],
        [record.as_bytes(); 2]
    );
    sandbox.run("inspect model", &[]).succeeds();
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_fails_the_job() {
    let sandbox = Sandbox::new();
    let full = File::options().write(true).open("/dev/full").unwrap();
    Run::of(sandbox.command("tokenize --model model snow", &[]).stdout(full))
        .fails(1, &["standard output"]);
}
