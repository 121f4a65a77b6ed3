//! A job that the first release began with dropout on keeps that release's masks.

use std::fs;

use diptych_proptests::{copy_dir, repository_path};
use serde_json::Value;

use crate::sandbox::{Sandbox, assert_close};

const JOB: &str = "artifacts/dropout-job-v1";

fn resumes_with_the_unbroken_jobs_losses(engine: &str) {
    let sandbox = Sandbox::new();
    copy_dir(&repository_path("artifacts"), &sandbox.path("artifacts"));
    let run =
        sandbox.train(&format!("--config {JOB}/job.toml --resume --engine {engine}")).succeeds();
    assert!(run.stderr.contains("resuming after step 2"), "{run:?}");

    let unbroken = fs::read_to_string(sandbox.path(JOB).join("unbroken-log.jsonl")).unwrap();
    let unbroken = Vec::from_iter(unbroken.lines().map(|line| line.parse::<Value>().unwrap()));
    let resumed = sandbox.log(&format!("{JOB}/run"));
    for name in ["loss", "gradient_norm"] {
        let column = |log: &[Value]| Value::from_iter(log.iter().map(|entry| entry[name].clone()));
        assert_close(&column(&resumed), &column(&unbroken));
    }
}

#[test]
fn it_resumes_on_native_with_the_unbroken_jobs_losses() {
    resumes_with_the_unbroken_jobs_losses("native");
}

#[test]
fn it_resumes_on_tensorflow_with_the_unbroken_jobs_losses() {
    resumes_with_the_unbroken_jobs_losses("tensorflow");
}
