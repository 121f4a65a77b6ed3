//! `train --compile-only`, with the real TPU and CUDA compilers. libtpu gets no network.
#![cfg(target_os = "linux")]

use diptych::hub::Runtime;
use diptych_proptests::in_own_network;
use serde_json::{Value, json};

use crate::sandbox::{JOB, Run, Sandbox};

fn with_compiler(runtime: Runtime, body: impl FnOnce(&Sandbox, &dyn Fn(&str) -> Run)) {
    let plugin = runtime.ensure().unwrap();
    in_own_network(|| {
        let sandbox = Sandbox::new().with_questions();
        body(&sandbox, &|flags| {
            sandbox.run(&format!("train {JOB} {flags} --plugin"), &[plugin.to_str().unwrap()])
        });
    });
}

fn memory(sizing: &Value) -> u64 {
    sizing["device_memory_bytes"].as_u64().unwrap()
}

/// Four replicas in bf16 compile, and hold more than the weights with their two moments.
fn assert_sized(sandbox: &Sandbox, train: &dyn Fn(&str) -> Run, flags: &str) {
    let sizing = train(&format!("{flags} --precision bf16 --replicas 4 --batch-size 8 --out run"))
        .json()
        .remove(0);
    assert_eq!(
        json!([sizing["fits"], sizing["replicas"], sizing["tokens_per_device"]]),
        json!([true, 4, 64])
    );
    assert!(
        memory(&sizing) > 2 * sandbox.read("model/encoder/weights.safetensors").len() as u64,
        "{sizing}"
    );
    assert!(!sandbox.path("run").exists());
}

#[test]
#[ignore = "downloads libtpu, and needs a network namespace"]
fn a_step_compiles_for_tpus() {
    with_compiler(Runtime::PjrtTpu, |sandbox, train| {
        assert_sized(sandbox, train, "--device tpu --compile-only v5e:2x2");
        assert_sized(sandbox, train, "--device tpu --compile-only v6e:2x2");

        // libtpu refuses to compile this step, which is an answer and no error.
        let long = json!({"question": "Where?", "context": format!("Oslo {}", "snow ".repeat(480)), "answer": "Oslo"});
        sandbox.write("train.jsonl", format!("{long}\n").repeat(4000));
        let sizing =
            train("--compile-only v5e:1x1 --max-seq-length 512 --batch-size 4000 --epochs 1")
                .json()
                .remove(0);
        assert!(sizing["fits"] == false && memory(&sizing) > 16 << 30, "{sizing}");
        train("--compile-only v5e:2x2 --replicas 8").fails(1, &["has 4 devices"]);
        train("--device tpu --out run").fails(1, &["use a TPU", "has none"]);
    });
}

#[test]
#[ignore = "downloads the CUDA compiler, and needs a network namespace"]
fn a_step_compiles_for_an_h100_and_recomputing_saves_memory() {
    with_compiler(Runtime::PjrtCudaCompiler, |sandbox, train| {
        assert_sized(sandbox, train, "--device gpu --compile-only h100");
        let [kept, recomputed] = ["", "--recompute"].map(|flag| {
            memory(
                &train(&format!(
                    "--compile-only h100 --num-layers 2 --max-seq-length 512 --batch-size 24 {flag}"
                ))
                .json()[0],
            )
        });
        assert!(recomputed < kept, "{recomputed} bytes, and {kept} without recomputing");
    });
}
