//! `runtime`, and the engines that need one.

use std::process::Command;

use diptych_proptests::repository_path;

use crate::sandbox::{BINARY, Run, Sandbox, assert_close, lend_tensorflow};

#[test]
fn a_missing_runtime_is_named_with_its_remedy() {
    let sandbox = Sandbox::new();
    for (engine, runtime) in [("tensorflow", "tensorflow"), ("pjrt", "pjrt-cpu")] {
        let encode = |flags: &[&str]| {
            sandbox.run(&format!("encode --model model snow --engine {engine}"), flags)
        };
        encode(&["--offline"])
            .fails(1, &["not installed", &format!("diptych runtime install {runtime}")]);
        // It sets about installing, and then finds no pip.
        encode(&[]).fails(1, &["note: ", "pip", "--from"]);
    }
    sandbox.run("encode --model model snow --plugin ./nowhere.so", &[]).fails(1, &["nowhere.so"]);

    let status = sandbox.run("runtime status", &[]).succeeds().stdout;
    assert!(
        status.contains("runtime install tensorflow") && status.contains("pjrt-tpu"),
        "{status}"
    );
    let mut misled = sandbox.command("runtime status", &[]);
    Run::of(misled.env("TENSORFLOW_DIR", sandbox.path("model"))).fails(1, &["TENSORFLOW_DIR"]);
}

#[test]
fn status_lists_the_devices_that_each_engine_sees() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("runtime status", &[]);
    let status = Run::of(lend_tensorflow(&mut command)).succeeds().stdout;
    assert!(status.contains("CPU cores") && status.contains("sees CPU:0"), "{status}");
}

#[test]
fn a_bad_wheel_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("broken.whl", "not a wheel");
    sandbox.run("runtime install --from broken.whl", &[]).fails(1, &["broken.whl"]);
    sandbox.run("runtime install --offline", &[]).fails(2, &["--from"]);
}

/// This uses the user's own cache, so that each runtime is installed only once.
#[test]
fn the_compiled_engines_agree_with_native_and_need_no_library_path() {
    let encode = |engine| {
        let mut command = Command::new(BINARY);
        command
            .args(["encode", "Snow fell.", "--engine", engine, "--model"])
            .arg(repository_path("artifacts/v1"));
        Run::of(command.env_remove("LD_LIBRARY_PATH")).json().remove(0)
    };
    let native = encode("native");
    for engine in ["tensorflow", "pjrt"] {
        assert_close(&encode(engine)["default"], &native["default"]);
    }
}
