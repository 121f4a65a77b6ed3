//! Jobs that are killed, interrupted, or cannot write.
#![cfg(unix)]

use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::background::Background;
use crate::sandbox::{JOB, Run, Sandbox};

fn survives_kills(engine: &str) {
    const STEPS: u64 = 60;
    let sandbox = Sandbox::new().with_questions();
    // With a checkpoint after every step, most moments are in the middle of a save.
    let job = format!(
        "{JOB} --engine {engine} --dev train.jsonl --max-steps {STEPS} --eval-steps 10 --log-steps 1 --save-steps 1 \
         --keep-checkpoints 2 --lookahead-steps 4 --average-decay 0.9 --resume --out"
    );
    sandbox.train(&format!("{job} unbroken")).succeeds();

    let random = |below| RandomState::new().hash_one(()) % below;
    let moments =
        [0, 1 + random(15), 20 + random(15), 40 + random(10)].map(|step| (step, random(8000)));
    for (step, microseconds) in moments {
        let mut job = Background::start(&mut sandbox.train_command(&format!("{job} killed")));
        job.wait_until(|| {
            sandbox.path("killed").exists() && sandbox.log_length("killed") as u64 >= step
        });
        sleep(Duration::from_micros(microseconds));
        assert!(job.status().is_none_or(|status| status.success()), "{moments:?}");
    }
    let run = sandbox.train(&format!("{job} killed")).succeeds();
    assert!(run.stderr.contains("resuming after step"), "{run:?}");

    let last = format!("checkpoints/step-{STEPS}/weights.safetensors");
    for file in [
        &last,
        "model/encoder/weights.safetensors",
        "model/heads/qa/weights.safetensors",
        "metrics.json",
    ] {
        let [killed, unbroken] =
            ["killed", "unbroken"].map(|job| sandbox.read(&format!("{job}/{file}")));
        assert!(killed == unbroken, "{file} after kills at {moments:?}");
    }
    assert_eq!(sandbox.log("killed"), sandbox.log("unbroken"), "{moments:?}");
    for folder in ["", "checkpoints", "best"] {
        assert_eq!(
            sandbox.list(&format!("killed/{folder}")),
            sandbox.list(&format!("unbroken/{folder}")),
            "{moments:?}"
        );
    }
    assert_eq!(sandbox.list("killed/tensorboard").len(), 1, "{moments:?}");
}

#[test]
fn a_job_killed_at_random_moments_ends_with_the_same_bytes_on_native() {
    survives_kills("native");
}

#[test]
fn a_job_killed_at_random_moments_ends_with_the_same_bytes_on_tensorflow() {
    survives_kills("tensorflow");
}

#[test]
fn a_job_killed_at_random_moments_ends_with_the_same_bytes_on_pjrt() {
    survives_kills("pjrt");
}

#[test]
fn signals_save_and_exit_and_a_failed_save_keeps_that_checkpoint() {
    let sandbox = Sandbox::new().with_questions();
    let job =
        format!("{JOB} --max-steps 1000000 --log-steps 1 --keep-checkpoints 1 --out run --resume");
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let logged = sandbox.log("run").len();
        let mut running = Background::start(&mut sandbox.train_command(&job));
        running.wait_until(|| sandbox.log_length("run") > logged + 2);
        sandbox.train(&job).fails(1, &["another job is using run"]);
        running.signal(signal);
        assert_eq!(running.finish().code, Some(code));

        let log = sandbox.log("run");
        assert!(log.iter().zip(1..).all(|(entry, step)| entry["step"] == step));
        assert_eq!(sandbox.list("run/checkpoints"), [format!("step-{}", log.len())]);
    }

    // A limit on a file's size fails a write just as a full disk does. The logs are made anew, so they fit.
    std::fs::remove_file(sandbox.path("run/log.jsonl")).unwrap();
    std::fs::remove_dir_all(sandbox.path("run/tensorboard")).unwrap();
    let checkpoints = sandbox.list("run/checkpoints");
    let unlimited = sandbox.train_command(&format!("{job} --save-steps 1"));
    let mut limited = Command::new("/bin/sh");
    limited
        .args(["-c", r#"trap '' XFSZ; ulimit -f 200; exec "$@""#, "sh"])
        .arg(unlimited.get_program());
    limited.args(unlimited.get_args()).current_dir(sandbox.path(""));
    limited.envs(unlimited.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Run::of(&mut limited).fails(
        1,
        &["cannot write", &format!("the last checkpoint is run/checkpoints/{}", checkpoints[0])],
    );
    assert_eq!(sandbox.list("run/checkpoints"), checkpoints);
    diptych_artifact::Part::open(sandbox.path("run/checkpoints").join(&checkpoints[0])).unwrap();
}
