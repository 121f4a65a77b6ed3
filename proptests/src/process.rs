//! Tests that need a process of their own.

use std::process::Command;
use std::{env, thread};

/// Starts the calling test again with `variables`, and returns what it wrote to standard error.
/// In that second process, runs `body` and returns `None`.
pub fn in_fresh_process(variables: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
    restart(Command::new(env::current_exe().unwrap()), variables, body)
}

/// Runs `body` in a process that has a network of its own, with loopback alone. It needs Linux's
/// `unshare`, and the right to make user namespaces.
pub fn in_own_network(body: impl FnOnce()) {
    // SIOCSIFFLAGS sets IFF_UP. Python does it, because a machine may lack `ip`.
    const START_LOOPBACK: &str = "import fcntl, os, socket, struct, sys\n\
        fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))\n\
        os.execv(sys.argv[1], sys.argv[1:])";
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--net", "python3", "-c", START_LOOPBACK])
        .arg(env::current_exe().unwrap());
    restart(command, &[], body);
}

fn restart(
    mut test_binary: Command,
    variables: &[(&str, &str)],
    body: impl FnOnce(),
) -> Option<String> {
    if env::var_os("DIPTYCH_TEST_CHILD").is_some() {
        body();
        return None;
    }
    let output = test_binary
        .args(["--exact", "--include-ignored", "--nocapture", thread::current().name().unwrap()])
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
