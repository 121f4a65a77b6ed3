//! What TensorFlow does to a whole process. Each test runs its body in a fresh one.
#![cfg(target_os = "linux")]

mod common;

use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Command;
use std::{env, thread};

use diptych_graph::conformance::check_primitives;
use diptych_hub::runtime::Runtime;
use diptych_tensorflow::{TensorFlowExecutor, TensorFlowOptions};

/// Starts the calling test again with `variables`, and returns what it wrote to standard error.
/// In that second process, runs `body` and returns `None`.
fn in_fresh_process(variables: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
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

fn run_programs() {
    check_primitives(&mut common::open(TensorFlowOptions::new()));
}

#[test]
fn xla_compiles_the_programs() {
    if let Some(log) = in_fresh_process(&[("TF_CPP_MIN_LOG_LEVEL", "0")], run_programs) {
        assert!(log.contains("Compiled cluster using XLA!"), "{log}");
    }
}

#[test]
fn standard_error_and_the_environment_are_left_alone() {
    let body = || {
        let before: Vec<_> = env::vars_os().collect();
        run_programs();
        assert_eq!(env::vars_os().collect::<Vec<_>>(), before);
    };
    if let Some(log) = in_fresh_process(&[], body) {
        assert_eq!(log, "");
    }
}

#[test]
fn each_executor_has_the_threads_that_it_asked_for() {
    let workers = || {
        let tasks = fs::read_dir("/proc/self/task").unwrap();
        let names =
            tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("comm")).ok());
        names.filter(|name| name.starts_with("tf_") && name.contains("Eige")).count()
    };
    in_fresh_process(&[], || {
        let _first = common::open(TensorFlowOptions::new().threads(1));
        let before = workers();
        let _second = common::open(TensorFlowOptions::new().threads(7));
        assert_eq!(workers() - before, 7);
    });
}

#[test]
fn a_wrong_library_is_an_error_and_the_right_one_still_opens() {
    in_fresh_process(&[], || {
        let real = Runtime::TensorFlow.ensure().unwrap();
        let dir = tempfile::tempdir().unwrap();
        let [absent, text, cut] = ["absent", "text", "cut"].map(|name| dir.path().join(name));
        fs::write(&text, "not a library ".repeat(10)).unwrap();
        let mut start = File::open(&real).unwrap().take(1 << 20);
        io::copy(&mut start, &mut File::create(&cut).unwrap()).unwrap();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let libc = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap().into();

        for (library, cause) in [
            (&absent, "No such file"),
            (&text, "invalid ELF header"),
            (&cut, "cut short"),
            (&libc, "no TF_Version"),
        ] {
            let error = TensorFlowExecutor::open(library, TensorFlowOptions::new()).err().unwrap();
            let message = error.to_string();
            assert!(message.contains(cause), "{message}");
            assert!(message.contains("\nhelp: run `diptych runtime install"), "{message}");
        }
        run_programs();
        let error = TensorFlowExecutor::open(&text, TensorFlowOptions::new()).err().unwrap();
        assert!(error.to_string().contains("already uses"), "{error}");
    });
}

#[test]
fn a_missing_gpu_is_an_error() {
    in_fresh_process(&[("CUDA_VISIBLE_DEVICES", "-1")], || {
        let library = Runtime::TensorFlow.ensure().unwrap();
        let opened = TensorFlowExecutor::open(&library, TensorFlowOptions::new().gpu(true));
        let message = opened.err().unwrap().to_string();
        assert!(message.contains("sees none") && message.contains("and-cuda"), "{message}");
    });
}
