//! What TensorFlow does to a whole process. Each test runs its body in a fresh one.
#![cfg(target_os = "linux")]

mod common;

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};

use diptych_graph::conformance::check_primitives;
use diptych_graph::{Array, DType, Executor, Graph, TensorType};
use diptych_proptests::in_fresh_process;
use diptych_runtimes::Runtime;
use diptych_tensorflow::{TensorFlowExecutor, TensorFlowOptions};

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
    in_fresh_process(&[], || {
        let mut executors = Vec::new();
        let [_, with_one, with_seven] = [2, 1, 7].map(|threads| {
            let count = || fs::read_dir("/proc/self/task").unwrap().count();
            let before = count();
            executors.push(common::open(TensorFlowOptions {
                threads: Some(threads),
                ..Default::default()
            }));
            count() - before
        });
        assert_eq!(with_seven - with_one, 6);
    });
}

#[test]
fn later_launches_reuse_the_first_ones_working_memory() {
    in_fresh_process(&[], || {
        let graph = Graph::default();
        let x = graph.input(TensorType::new(DType::F32, [4096, 8]));
        let pairs = x.product(x, [false, true], DType::F32); // 16,384 pages
        let program = graph.finish(&[pairs.product(x, [true, false], DType::F32)], &[]);
        let mut executor = common::open(TensorFlowOptions::new());
        let program = executor.compile(&program).unwrap();
        let [_, before, after] = [(); 3].map(|()| {
            executor.run(program, vec![Array::f32([4096, 8], vec![1.0; 4096 * 8])]).unwrap();
            let status = fs::read_to_string("/proc/self/stat").unwrap();
            let minor_faults = status.rsplit(") ").next().unwrap().split(' ').nth(7).unwrap();
            minor_faults.parse::<u64>().unwrap()
        });
        assert!(after - before < 4096, "{} page faults", after - before);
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
        let opened = TensorFlowExecutor::open(
            &library,
            TensorFlowOptions { gpu: true, ..Default::default() },
        );
        let message = opened.err().unwrap().to_string();
        assert!(message.contains("sees none") && message.contains("tensorflow-cuda"), "{message}");
    });
}
