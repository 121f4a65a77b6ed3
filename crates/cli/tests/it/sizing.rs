//! `train --compile-only`, with the real TPU and CUDA compilers. libtpu gets no network.
#![cfg(target_os = "linux")]

use diptych::hub::Runtime;
use diptych_proptests::{FAMILIES, copy_dir, family_dir, in_own_network};
use serde_json::{Value, json};

use crate::sandbox::{JOB, Run, Sandbox};

/// A job for each family, which share out the heads, the losses and the options that change a step's program.
/// Compiling is all of the time, so each combines what it can. A job is in bf16 unless it says otherwise.
const EVERY_KIND: [(&str, &str); FAMILIES.len()] = [
    ("bert", "qa --train train.jsonl --max-seq-length 32 --precision f32"),
    ("distilbert", "classify --train labels.tsv --adversarial fgm"),
    ("roberta", "classify --train scores.tsv --regression --adversarial pgd --pgd-rounds 2"),
    ("xlm-roberta", "tag --train words.conll --average-decay 0.9 --lookahead-steps 2"),
    ("electra", "tag --train words.conll --crf"),
    ("camembert", "match --train pairs.tsv --centralize-gradients --weight-decay 0.1"),
    ("ernie", "match --train triples.tsv --freeze-layers 1 --num-layers 2"),
    ("albert", "mlm --train texts.txt --recompute"),
    ("mpnet", "match --train similarities.tsv --regression"),
    ("deberta-v2", "qa --train train.jsonl --max-seq-length 32 --allow-no-answer --replicas 2"),
    ("nomic_bert", "classify --train labels.tsv --batch-size 1 --accumulation-steps 2"),
    ("gte", "mlm --train texts.txt --precision f32"),
    // A row of over 1,024 tokens has attention in blocks in the first layer, and in a band in the second.
    ("modernbert", "classify --train long.tsv --max-seq-length 1100 --num-layers 2 --batch-size 1"),
];

/// The losses that are left over when each family has one job.
const FURTHER_KINDS: [(&str, &str); 4] = [
    ("bert", "embed --train triples.tsv --matryoshka-dims 32,8 --lora-rank 2 --lora-dropout 0.1"),
    ("bert", "embed --train similarities.tsv --loss cosent --replicas 2"),
    (
        "bert",
        "classify --train labels.tsv --multi-label --class-weights balanced --label-smoothing 0.1",
    ),
    ("bert", "qa --train train.jsonl --max-seq-length 32 --teacher bert"),
];

/// Compiles each job of [`EVERY_KIND`] and [`FURTHER_KINDS`] for `target`.
fn assert_every_kind_compiles(runtime: Runtime, target: &str) {
    let plugin = runtime.ensure().unwrap();
    in_own_network(|| {
        let (sandbox, long) = (Sandbox::new().with_questions(), "snow ".repeat(1100));
        for (file, text) in [
            ("labels.tsv", "text\tlabel\nsnow\tcold\nsoup\twarm\n"),
            ("long.tsv", &format!("text\tlabel\n{long}\tcold\n{long}\twarm\n")),
            ("scores.tsv", "text\tlabel\nsnow\t0.5\nsoup\t1.5\n"),
            ("pairs.tsv", "text_a\ttext_b\tlabel\nsnow\tice\t1\nsnow\tsoup\t0\n"),
            ("similarities.tsv", "text_a\ttext_b\tlabel\nsnow\tice\t0.8\nsnow\tsoup\t0.1\n"),
            ("triples.tsv", "text_a\ttext_b\ttext_b_neg\nsnow\tice\tsoup\n"),
            ("words.conll", "in O\nOslo B-LOC\n"),
            ("texts.txt", "the ferry left at dawn, and snow fell on the town\n"),
        ] {
            sandbox.write(file, text);
        }
        for (family, job) in EVERY_KIND.into_iter().chain(FURTHER_KINDS) {
            copy_dir(&family_dir(family), &sandbox.path(family));
            // Heads of width 16 reach the fused kernels. ModernBERT keeps its own, to reach the expansion.
            if !["modernbert", "mpnet"].contains(&family) {
                widen_heads(&sandbox, family);
            }
            let usual = "--precision bf16 --num-layers 1 --max-steps 1";
            let words =
                format!("train {usual} {job} --model {family} --compile-only {target} --plugin");
            let sizing = sandbox.run(&words, &[plugin.to_str().unwrap()]).json().remove(0);
            assert!(sizing["fits"] == true && memory(&sizing) > 0, "{family}: {sizing}");
        }
    });
}

fn widen_heads(sandbox: &Sandbox, model: &str) {
    let path = format!("{model}/config.json");
    let mut config = sandbox.json(&path);
    let key = if config.get("n_heads").is_some() { "n_heads" } else { "num_attention_heads" };
    config[key] = 2.into();
    config.as_object_mut().unwrap().remove("head_dim");
    sandbox.write(&path, config.to_string());
}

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
    let usable = sizing["usable_memory_bytes"].as_u64().unwrap();
    assert_eq!(sizing["margin_bytes"], usable / 10);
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

#[test]
#[ignore = "downloads the CUDA compiler, and needs a network namespace"]
fn fused_attention_compiles_for_an_h100_or_says_what_it_lacks() {
    with_compiler(Runtime::PjrtCudaCompiler, |sandbox, train| {
        let run = |family: &str, attention: &str| {
            let flags = "--precision bf16 --num-layers 2 --max-seq-length 33 --compile-only h100";
            train(&format!("--model {family} --attention {attention} {flags}"))
        };
        for family in ["modernbert", "mpnet"] {
            copy_dir(&family_dir(family), &sandbox.path(family));
        }
        run("mpnet", "cudnn").fails(1, &["cuDNN's attention", "relative positions", "auto"]);
        run("modernbert", "flash").fails(1, &["16, 32, 64 or 128", "heads of width 8"]);
        widen_heads(sandbox, "modernbert");
        assert!(memory(&run("modernbert", "flash").json()[0]) > 0);
        assert!(memory(&run("modernbert", "cudnn --dropout 0.1").json()[0]) > 0);
    });
}

#[test]
fn the_jobs_that_are_compiled_have_every_family() {
    assert!(FAMILIES.iter().all(|family| EVERY_KIND.iter().any(|(own, _)| own == family)));
}

#[test]
#[ignore = "downloads the CUDA compiler, and needs a network namespace"]
fn a_step_compiles_for_an_h100_with_every_family_head_and_loss() {
    assert_every_kind_compiles(Runtime::PjrtCudaCompiler, "h100");
}

#[test]
#[ignore = "downloads libtpu, and needs a network namespace"]
fn a_step_compiles_for_tpus_with_every_family_head_and_loss() {
    assert_every_kind_compiles(Runtime::PjrtTpu, "v5e:2x2");
}
