//! A terminal that closes under a job.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::process::Command;

use super::HEAD_ONLY;
use crate::background::Background;
use crate::sandbox::Sandbox;

/// An endless job, which the shell runs after `prelude`.
fn start(sandbox: &Sandbox, prelude: &str) -> Background {
    // However many steps it takes before it is stopped, it saves only then.
    let flags = "--max-steps 1000000 --save-steps 1000000 --log-steps 1 --out run";
    let job = sandbox.train_command(&format!("{HEAD_ONLY} {flags}"));
    // The tests may themselves run under `nohup`.
    let mut command = Command::new("/usr/bin/env");
    command.args([
        "--default-signal=HUP",
        "/bin/sh",
        "-c",
        &format!("{prelude}; exec \"$@\""),
        "sh",
    ]);
    command.arg(job.get_program()).args(job.get_args()).current_dir(sandbox.path(""));
    command.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut running = Background::start(&mut command);
    running.wait_until(|| sandbox.log_length("run") > 2);
    running
}

#[test]
fn a_hangup_saves_a_checkpoint_though_nothing_can_be_printed() {
    let sandbox = Sandbox::new().with_questions();
    let running = start(&sandbox, "exec >/dev/full 2>&1");
    running.signal("HUP");
    assert_eq!(running.finish().code, Some(129));
    assert_eq!(sandbox.list("run/checkpoints"), [format!("step-{}", sandbox.log("run").len())]);
}

#[test]
fn a_job_whose_terminal_closes_under_its_progress_bar_saves_a_checkpoint() {
    let sandbox = Sandbox::new().with_questions();
    // `script` runs the job on a terminal of its own, which closes when `script` is killed.
    let prelude =
        r#"export TERM=xterm SHELL=/bin/sh; exec /usr/bin/script -qc "exec $*" /dev/null"#;
    start(&sandbox, prelude).signal("KILL");
    // The job holds this lock until it ends.
    File::open(sandbox.path("run/.lock")).unwrap().lock().unwrap();
    assert_eq!(sandbox.list("run/checkpoints"), [format!("step-{}", sandbox.log("run").len())]);
}

#[test]
fn a_job_under_nohup_trains_on_after_a_hangup() {
    let sandbox = Sandbox::new().with_questions();
    let mut running = start(&sandbox, "trap '' HUP");
    running.signal("HUP");
    let logged = sandbox.log("run").len();
    running.wait_until(|| sandbox.log_length("run") > logged + 5);
    running.signal("TERM");
    running.finish().fails(143, &["stopped after step"]);
}
