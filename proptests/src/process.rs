//! Tests that need a process of their own.

use std::process::Command;
use std::{env, thread};

/// Starts the calling test again with `variables`, and returns what it wrote to standard error.
/// In that second process, runs `body` and returns `None`.
pub fn in_fresh_process(variables: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
    if env::var_os("DIPTYCH_TEST_CHILD").is_some() {
        body();
        return None;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env("DIPTYCH_TEST_CHILD", "1")
        .env_remove("TF_CPP_MIN_LOG_LEVEL")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{}\n{log}", output.status);
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    Some(log)
}
