//! Holds the binary to what each release accepted and wrote, as recorded in `compat/cli/` and `artifacts/`.

use std::fs;
use std::path::PathBuf;

use diptych_proptests::{copy_dir, repository_path};
use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, lend_runtime};

const UNKNOWN_FLAG: &str = "--no-such-flag";

/// Only the types of these fields are compared. Their values depend on the clock or on the machine, and the correlation
/// of a tiny model's nearly equal predictions magnifies their rounding.
const UNSTEADY_FIELDS: [&str; 6] =
    ["examples_per_second", "time", "dir", "handle", "size", "pearson"];

/// The file `name` of each release.
fn recordings(name: &str) -> impl Iterator<Item = PathBuf> {
    let releases = fs::read_dir(repository_path("compat/cli")).unwrap();
    releases.map(move |release| release.unwrap().path().join(name))
}

/// The entries of one of the lists in each release's `options.json`.
fn recorded_options(list: &str) -> Vec<String> {
    let entries = Vec::from_iter(recordings("options.json").flat_map(|file| {
        let mut lists: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        serde_json::from_value::<Vec<String>>(lists[list].take()).unwrap()
    }));
    assert!(!entries.is_empty());
    entries
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    copy_dir(&repository_path("artifacts"), &sandbox.path("artifacts"));
    sandbox
}

/// Checks that each of `entries` is accepted, and that `control`, which has an unknown option, is not.
#[track_caller]
fn assert_accepted(entries: &[String], control: &str, check: impl Fn(&str) -> Result<(), String>) {
    assert!(check(control).is_err(), "the check accepts an unknown option");
    let refusals = Vec::from_iter(
        entries.iter().filter_map(|entry| Some(format!("{entry}\n{}", check(entry).err()?))),
    );
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}

/// The recorded jobs name a model that does not exist. Wrong usage is found before that, and has exit code 2.
fn reaches_the_model(run: Run) -> Result<(), String> {
    let has_reached = run.code == Some(1) && run.stderr.contains("no-such-model");
    if has_reached { Ok(()) } else { Err(run.stderr) }
}

#[test]
fn every_released_command_parses_with_its_flags_and_values() {
    let sandbox = Sandbox::new();
    // The parser stops at the first argument that it refuses, so nothing runs.
    assert_accepted(&recorded_options("parsed"), "encode --gone --quiet", |line| {
        let run = sandbox.run(line, &[UNKNOWN_FLAG]);
        let is_parsed = run.stderr.contains(&format!("unexpected argument '{UNKNOWN_FLAG}'"));
        if is_parsed { Ok(()) } else { Err(run.stderr) }
    });
    for line in ["-h", "--help", "help train", "train -h", "train qa --help", "-V", "--version"] {
        assert!(!sandbox.run(line, &[]).succeeds().stdout.is_empty(), "{line}");
    }
}

#[test]
fn each_task_takes_its_released_flags_under_all_their_names() {
    let (sandbox, lines) = (sandbox(), recorded_options("training"));
    let control = format!("{} --gone", lines[0]);
    assert_accepted(&lines, &control, |line| reaches_the_model(sandbox.run(line, &[])));
}

#[test]
fn job_files_take_their_released_keys() {
    let (sandbox, jobs) = (sandbox(), recorded_options("job_files"));
    assert_accepted(&jobs, &format!("gone = 1\n{}", jobs[0]), |job| {
        sandbox.write("job.toml", job);
        reaches_the_model(sandbox.run("train --config job.toml", &[]))
    });
}

#[test]
fn commands_write_their_released_files_and_fields() {
    assert!(recordings("outputs.jsonl").flat_map(|file| replay(file, "")).count() > 0);
}

#[test]
fn a_released_model_with_every_kind_of_head_predicts_as_it_did() {
    replay(repository_path("artifacts/heads-v1/expected.jsonl"), "");
}

fn resume_job_of_several_tasks(flags: &str) {
    let runs = replay(repository_path("artifacts/multitask-job-v1/expected.jsonl"), flags);
    // A job that started again from step 0 would log the same losses.
    assert!(runs[0].stderr.contains("resuming after step 10"), "{runs:?}");
}

#[test]
fn a_released_job_of_several_tasks_resumes_with_the_same_losses() {
    resume_job_of_several_tasks("");
}

/// A compiled engine pads its rows and slots, so this also shows that each head's loss leaves the padding out.
#[test]
fn a_released_job_of_several_tasks_resumes_with_the_same_losses_on_pjrt() {
    resume_job_of_several_tasks("--engine pjrt");
}

/// Runs the commands that `compat/record_outputs.py` recorded, with `flags` added, and checks that all that they wrote is
/// written again.
fn replay(recording: PathBuf, flags: &str) -> Vec<Run> {
    let (sandbox, mut runs, mut differences) = (sandbox(), Vec::new(), Vec::new());
    for recorded in documents(&fs::read(recording).unwrap()) {
        let line = recorded["command"].as_str().unwrap();
        let mut command = sandbox.command("", &[]);
        command.args(shlex::split(line).unwrap()).args(flags.split_whitespace());
        lend_runtime(&mut command, &format!("{line} {flags}"));
        let run = Run::of(&mut command).succeeds();
        let mut check = |name: &str, recorded: &Value, bytes: &[u8]| {
            let found = content_like(recorded, bytes);
            compare(&format!("diptych {line}: {name}"), recorded, &found, &mut differences);
        };
        check("standard output", &recorded["stdout"], run.stdout.as_bytes());
        for (name, content) in recorded["files"].as_object().unwrap() {
            assert!(sandbox.path(name).is_file(), "diptych {line} wrote no {name}");
            check(name, content, &sandbox.read(name));
        }
        runs.push(run);
    }
    assert!(!runs.is_empty() && differences.is_empty(), "{}", differences.join("\n"));
    runs
}

/// The values in a JSON document or in JSON Lines.
fn documents(bytes: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(bytes).into_iter().map(Result::unwrap).collect()
}

/// An output in the form in which its counterpart was recorded.
fn content_like(recorded: &Value, bytes: &[u8]) -> Value {
    match recorded.as_object().unwrap().keys().next().map(String::as_str) {
        None => json!({}),
        Some("json") => json!({"json": documents(bytes)}),
        Some("hex") => {
            json!({"hex": String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")))})
        }
        Some("tensors") => {
            let (length, rest) = bytes.split_first_chunk().unwrap();
            json!({"tensors": documents(&rest[..u64::from_le_bytes(*length) as usize])[0]})
        }
        Some("keys") => {
            let mut section = "";
            let keys = str::from_utf8(bytes).unwrap().lines().filter_map(|line| {
                section = if line.starts_with('[') { line } else { section };
                Some((format!("{section}{}", line.split_once(" = ")?.0), true))
            });
            json!({"keys": Value::from_iter(keys)})
        }
        Some(form) => panic!("no output is recorded as {form}"),
    }
}

/// Notes where `found` lacks a field of `recorded`, or has another value in it. It may have further fields.
fn compare(place: &str, recorded: &Value, found: &Value, differences: &mut Vec<String>) {
    match (recorded, found) {
        (Value::Object(recorded), Value::Object(found)) => {
            for (name, value) in recorded {
                match found.get(name) {
                    None => differences.push(format!("{place}.{name} is gone")),
                    Some(other)
                        if UNSTEADY_FIELDS.contains(&name.as_str())
                            && std::mem::discriminant(other) == std::mem::discriminant(value) => {}
                    Some(other) => compare(&format!("{place}.{name}"), value, other, differences),
                }
            }
        }
        (Value::Array(recorded), Value::Array(found)) if recorded.len() == found.len() => {
            for (index, (value, other)) in recorded.iter().zip(found).enumerate() {
                compare(&format!("{place}[{index}]"), value, other, differences);
            }
        }
        // Processors and engines round differently.
        (Value::Number(value), Value::Number(other)) if value.is_f64() => {
            let (value, other) = (value.as_f64().unwrap(), other.as_f64().unwrap());
            if (value - other).abs() > 1e-4 * value.abs().max(1.0) {
                differences.push(format!("{place} was {value}, and is {other}"));
            }
        }
        _ if recorded == found => {}
        _ => differences.push(format!("{place} was {recorded}, and is {found}")),
    }
}
