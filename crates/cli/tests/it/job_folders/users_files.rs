//! Nothing is removed or replaced that no job wrote.

use std::fs::{self, File};
use std::time::SystemTime;

use diptych_proptests::copy_dir;

use super::HEAD_ONLY;
use crate::sandbox::Sandbox;

/// Writes each of these files, with its own name as its content.
fn plant(sandbox: &Sandbox, names: &[&str]) {
    for name in names {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        sandbox.write(name, name);
    }
}

#[track_caller]
fn assert_planted(sandbox: &Sandbox, names: &[&str]) {
    for name in names {
        assert_eq!(fs::read_to_string(sandbox.path(name)).ok().as_deref(), Some(*name));
    }
}

#[test]
fn resuming_and_overwriting_remove_only_what_a_job_wrote() {
    let mine = [
        "run/model/README.md",
        "run/model/encoder/notes.txt",
        "run/model/onnx/model.onnx",
        "run/test/mine.tsv",
        "run/best/step-0/why.txt",
        "run/checkpoints/step-9/notes.txt",
        "run/tensorboard/events.out.tfevents.1.laptop",
    ];
    // The release wrote no `status.json`, and no reports.
    for is_released in [false, true] {
        let sandbox = Sandbox::new().with_questions();
        let train =
            |flags: &str| sandbox.train(&format!("{HEAD_ONLY} --max-steps 0 --out run {flags}"));
        let files = "--dev train.jsonl --test train.jsonl";
        train(files).succeeds();
        if is_released {
            for name in ["run/status.json", "run/report.html", "run/test/report.html"] {
                fs::remove_file(sandbox.path(name)).unwrap();
            }
        }
        plant(&sandbox, &mine);
        copy_dir(&sandbox.path("model/heads/qa"), &sandbox.path("run/model/heads/copied"));

        train(&format!("{files} --resume")).succeeds();
        assert_planted(&sandbox, &mine);
        train("--overwrite --new-head --head other").succeeds();
        assert_planted(&sandbox, &mine);
        assert_eq!(sandbox.list("run/test"), ["mine.tsv"]);
        assert_eq!(sandbox.list("run/best/step-0"), ["why.txt"]);
        assert_eq!(sandbox.list("run/model/heads"), ["copied", "other"]);
        assert!(!sandbox.path("run/metrics.json").exists());
        sandbox
            .run("answer --model run/model --head other --question Where? --context Oslo", &[])
            .succeeds();
    }
}

#[test]
fn old_checkpoints_go_without_what_the_user_put_in_them() {
    let sandbox = Sandbox::new().with_questions();
    let train =
        |flags: &str| sandbox.train(&format!("{HEAD_ONLY} --out run --keep-checkpoints 1 {flags}"));
    train("--max-steps 0").succeeds();
    let mine = ["run/checkpoints/step-1/notes.txt", "run/checkpoints/step-2/notes.txt"];
    plant(&sandbox, &mine);
    train("--overwrite --max-steps 2 --save-steps 1").succeeds();
    assert_planted(&sandbox, &mine);
    assert_eq!(sandbox.list("run/checkpoints/step-1"), ["notes.txt"]);
    diptych_artifact::Part::open(sandbox.path("run/checkpoints/step-2")).unwrap();
}

#[test]
#[cfg(unix)]
fn what_has_a_name_that_the_job_needs_is_renamed_and_no_link_is_written_through() {
    use std::os::unix::fs::symlink;

    let sandbox = Sandbox::new().with_questions();
    let train =
        |flags: &str| sandbox.train(&format!("{HEAD_ONLY} --max-steps 0 --out run {flags}"));
    train("").succeeds();
    plant(&sandbox, &["run/metrics.json", "run/test/predictions.json", "poster.svg"]);
    fs::rename(sandbox.path("run/model"), sandbox.path("served")).unwrap();
    symlink("../served", sandbox.path("run/model")).unwrap();
    fs::remove_file(sandbox.path("run/chart.svg")).unwrap();
    symlink("../poster.svg", sandbox.path("run/chart.svg")).unwrap();
    let head = |model| sandbox.read(&format!("{model}/heads/qa/weights.safetensors"));
    let served = head("served");

    let run = train("--overwrite --new-head --dev train.jsonl --test train.jsonl").succeeds();
    for name in ["run/metrics.json", "run/test/predictions.json"] {
        assert!(run.stderr.contains(&format!("is now {name}.kept")), "{run:?}");
        assert_eq!(sandbox.read(&format!("{name}.kept")), name.as_bytes());
    }
    assert_planted(&sandbox, &["poster.svg"]);
    assert!(head("run/model.kept") == served && head("run/model") != served);
}

#[test]
fn another_programs_identity_file_does_not_make_a_folder_a_jobs() {
    let sandbox = Sandbox::new().with_questions();
    let mine = ["run/identity.json", "run/log.jsonl"];
    plant(&sandbox, &mine);
    sandbox
        .train(&format!("{HEAD_ONLY} --max-steps 0 --out run --overwrite"))
        .fails(1, &["is not from a training job"]);
    assert_planted(&sandbox, &mine);
}

#[test]
fn the_example_cache_keeps_old_files_that_are_not_its_own() {
    let sandbox = Sandbox::new().with_questions();
    plant(&sandbox, &["data/train.examples"]);
    let file = File::options().append(true).open(sandbox.path("data/train.examples")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    sandbox.train(&format!("{HEAD_ONLY} --max-steps 0 --out run --example-cache data")).succeeds();
    assert_planted(&sandbox, &["data/train.examples"]);
}
