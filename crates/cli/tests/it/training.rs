//! `train`: its outputs, its refusals, and `predict` with what it saves.

use std::fs;

use diptych_native::NativeExecutor;
use diptych_proptests::{copy_dir, relative_error, repository_path};
use serde_json::{Value, json};

use crate::sandbox::{JOB, Run, STEADY, Sandbox};

#[test]
fn a_job_learns_and_leaves_a_model_that_predict_scores_the_same() {
    let sandbox = Sandbox::new().with_questions();
    let files = "--dev train.jsonl --test train.jsonl --out run --write-batches batches.jsonl";
    let flags = "--epochs 20 --dropout 0 --eval-steps 60 --log-steps 50 --save-steps 40 --keep-checkpoints 2";
    let outcome = sandbox.train(&format!("{JOB} {files} {flags}")).json().remove(0);
    assert_eq!(
        json!([outcome["model"], outcome["steps"], outcome["dev"]["f1"]]),
        json!(["run/model", 120, 100.0])
    );
    assert_eq!(sandbox.list("run/checkpoints"), ["step-120", "step-80"]);

    let log = sandbox.log("run");
    let column = |name| Value::from_iter(log.iter().map(|entry| entry[name].clone()));
    assert_eq!(column("step"), json!([50, 60, 100, 120]));
    assert!(log[3]["loss"].as_f64() < log[0]["loss"].as_f64());
    assert_eq!((&log[0]["dev"], &log[3]["dev"]["f1"]), (&Value::Null, &json!(100.0)));
    assert!(String::from_utf8(sandbox.read("run/chart.svg")).unwrap().contains("Dev scores"));
    assert_eq!(sandbox.list("run/tensorboard").len(), 1);

    let batches = String::from_utf8(sandbox.read("batches.jsonl")).unwrap();
    let batch: Value = serde_json::from_str(batches.lines().nth(49).unwrap()).unwrap();
    assert_eq!((batches.lines().count(), &batch["learning_rate"]), (120, &log[0]["learning_rate"]));
    assert_eq!(batch["start_position"], batch["end_position"]);

    let report = sandbox
        .run("predict --model run/model --input train.jsonl --out again", &[])
        .json()
        .remove(0);
    assert_eq!(sandbox.json("run/test/metrics.json"), report);
    for mut dev in [outcome["dev"].clone(), sandbox.json("run/metrics.json")] {
        let loss = dev.as_object_mut().unwrap().shift_remove("loss").unwrap();
        assert!(dev == report && loss.as_f64().unwrap() < 0.1, "{dev}");
    }
    assert_eq!(sandbox.read("run/test/predictions.json"), sandbox.read("again/predictions.json"));
    let head = sandbox.json("run/model/heads/qa/manifest.json");
    let encoder = &sandbox.json("run/model/encoder/manifest.json")["config"];
    assert_eq!(
        json!([head["config"]["max_seq_length"], encoder["num_layers"], encoder["hidden_dropout"]]),
        json!([32, 1, 0.1])
    );
}

#[test]
fn a_released_job_resumes_on_every_engine() {
    // Version 2 of the format changed no checkpoint.
    let job = "artifacts/job-v1";
    for engine in ["native", "tensorflow", "pjrt"] {
        let sandbox = Sandbox::new();
        copy_dir(&repository_path("artifacts"), &sandbox.path("artifacts"));
        fs::rename(sandbox.path(job).join("expected.jsonl"), sandbox.path("log.jsonl")).unwrap();
        let mut command =
            sandbox.train_command(&format!("--config {job}/job.toml --resume --engine {engine}"));
        // Here each engine compiles as it does for users.
        let run = Run::of(command.env_remove("XLA_FLAGS")).succeeds();
        assert!(run.stderr.contains("resuming after step 8"), "{run:?}");

        let [found, expected] = [&format!("{job}/run"), "."].map(|job| {
            let values = |entry: &Value| {
                ["step", "loss", "gradient_norm"].map(|name| entry[name].as_f64().unwrap() as f32)
            };
            Vec::from_iter(sandbox.log(job).iter().flat_map(values))
        });
        assert!(relative_error(&found, &expected) < 1e-4, "{found:?}\n{expected:?}");
    }
}

#[test]
fn the_number_of_threads_changes_no_bit_of_a_job() {
    let sandbox = Sandbox::new().with_questions();
    sandbox.train(&format!("{JOB} --epochs 1 --log-steps 1 --threads 1 --out one")).succeeds();
    sandbox.train(&format!("{JOB} --epochs 1 --log-steps 1 --out all")).succeeds();
    assert_eq!(sandbox.log("one"), sandbox.log("all"));
    let weights = |job| sandbox.read(&format!("{job}/model/encoder/weights.safetensors"));
    assert!(weights("one") == weights("all"));
}

#[test]
fn bf16_trains_close_to_f32_or_is_refused_by_a_processor_without_it() {
    let sandbox = Sandbox::new().with_questions();
    let train = |precision| {
        let flags = format!("--engine native --precision {precision} --out {precision}");
        sandbox.train(&format!("{JOB} {STEADY} {flags}"))
    };
    if NativeExecutor::has_bf16() {
        let [rounded, exact] = ["bf16", "f32"].map(|precision| {
            train(precision).succeeds();
            let log = sandbox.log(precision);
            Vec::from_iter(log.iter().map(|entry| entry["loss"].as_f64().unwrap() as f32))
        });
        let error = relative_error(&rounded, &exact);
        assert!(error > 0.0 && error < 0.02, "{rounded:?}\n{exact:?}");
    } else {
        train("bf16").fails(2, &["AVX512-BF16", "f32"]);
        assert!(!sandbox.path("bf16").exists());
    }
}

#[test]
fn replicas_share_a_job_and_may_change_when_it_resumes() {
    let sandbox = Sandbox::new().with_questions();
    let train = |flags: &str| {
        sandbox
            .train(&format!("{JOB} {STEADY} --dev train.jsonl --save-steps 3 {flags}"))
            .succeeds()
    };
    train("--out alone");
    assert!(train("--out shared --replicas 4 --engine pjrt").stderr.contains("4 × cpu"));
    sandbox.assert_same_job("shared", "alone");

    fs::remove_dir_all(sandbox.path("shared/checkpoints/step-6")).unwrap();
    let resumed = train("--out shared --replicas 2 --recompute --resume").stderr;
    assert!(resumed.contains("2 × CPU") && resumed.contains("resuming after step 3"), "{resumed}");
    sandbox.assert_same_job("shared", "alone");
}

#[test]
fn a_folder_that_holds_something_is_never_overwritten_unasked() {
    let sandbox = Sandbox::new().with_questions();
    let train = |flags: &str| sandbox.train(&format!("{JOB} --max-steps 0 {flags}"));
    fs::create_dir(sandbox.path("run")).unwrap();
    sandbox.write("run/notes.txt", "mine");
    train("--out run").fails(1, &["run is not empty", "--overwrite"]);
    train("--out run --resume").fails(1, &["none to resume"]);
    assert_eq!(sandbox.list("run"), ["notes.txt"]);

    train("--out run --overwrite --dev train.jsonl").succeeds();
    train("--out run").fails(1, &["--resume", "--overwrite"]);
    train("--out run --overwrite --model run/model")
        .fails(1, &["would replace its input run/model"]);
    train("--out other --write-batches train.jsonl")
        .fails(1, &["would replace its input train.jsonl"]);
    train("--out run --overwrite --train absent.json").fails(1, &["absent.json"]);
    assert!(sandbox.path("run/metrics.json").exists() && !sandbox.path("other").exists());

    train("--out run --overwrite").succeeds();
    assert!(!sandbox.path("run/metrics.json").exists() && !sandbox.path("run/best").exists());
    assert_eq!(sandbox.read("run/notes.txt"), b"mine");
    train("--out . --overwrite")
        .fails(1, &["model already exists, and is not from a training job"]);
}

#[test]
fn resuming_names_what_has_changed() {
    let sandbox = Sandbox::new().with_questions().with_family("roberta");
    let resume =
        |flags: &str| sandbox.train(&format!("{JOB} --max-steps 0 --out run --resume {flags}"));
    resume("").succeeds();
    resume("--learning-rate 1e-4 --doc-stride 8").fails(
        1,
        &["learning_rate was 0.003 and is now 0.0001", "doc_stride was 128 and is now 8"],
    );
    resume("--freeze-layers 1 --dev train.jsonl")
        .fails(1, &["freeze_layers was unset", "dev was not given"]);
    resume("--model roberta").fails(1, &["model (", "other content"]);

    let questions = String::from_utf8(sandbox.read("train.jsonl")).unwrap();
    sandbox.write("moved.jsonl", questions.replace('\n', "\r\n"));
    resume("--train moved.jsonl --log-steps 3 --keep-checkpoints 1 --engine pjrt").succeeds();
    sandbox.write("train.jsonl", questions.replacen("cold", "warm", 1));
    resume("").fails(1, &["train (", "other content"]);
}

#[test]
fn what_would_fail_later_is_refused_before_any_output() {
    let sandbox = Sandbox::new().with_questions();
    sandbox.write("unlabelled.csv", "id,question,context\nlone,Where?,Oslo\n");
    sandbox.write("long.csv", format!("id,question,context\nwordy,{},Oslo\n", "why ".repeat(40)));
    for (flags, code, phrase) in [
        ("--engine native --replicas 2", 2, "tensorflow"),
        ("--learning-rate -1", 2, "learning_rate is -1"),
        ("--epochs nan", 2, "epochs is NaN"),
        ("--batch-size 0", 2, "batch_size is 0"),
        ("--replicas 0", 2, "replicas is 0"),
        ("--compile-only rtx", 1, "h100"),
        ("--compile-only v5e:16x16", 1, "one TPU host"),
        ("--compile-only v5p:2x2x2", 1, "one TPU host"),
        ("--compile-only h100 --device tpu", 1, "another kind"),
        ("--compile-only h100 --engine tensorflow", 1, "choose the engine pjrt"),
        ("--dropout 1", 2, "dropout is 1"),
        ("--patience 2", 2, "no dev file"),
        ("--do_eval", 2, "--dev"),
        ("--resume --overwrite", 2, "resume"),
        ("--epochs 1e12", 1, "epochs is"),
        ("--num-layers 3", 1, "at most 2"),
        ("--freeze-layers 2", 1, "at most 1"),
        ("--max-seq-length 600", 1, "512"),
        ("--doc-stride 30", 1, "room for 24"),
        ("--dev unlabelled.csv", 1, "\"lone\""),
        ("--train unlabelled.csv", 1, "none of its questions"),
        ("--test long.csv", 1, "\"wordy\""),
    ] {
        sandbox.train(&format!("{JOB} --out run {flags}")).fails(code, &[phrase]);
        assert!(!sandbox.path("run").exists(), "{flags}");
    }
    for flags in ["--engine tensorflow", "--replicas 2"] {
        sandbox
            .run(&format!("train {JOB} --out run --offline {flags}"), &[])
            .fails(1, &["runtime install tensorflow"]);
        assert!(!sandbox.path("run").exists());
    }
}

#[test]
fn several_models_answer_by_the_mean_of_their_logits() {
    let sandbox = Sandbox::new().with_questions().with_family("roberta");
    sandbox.train(&format!("{JOB} --max-steps 0 --new-head --out run")).succeeds();
    sandbox.write("ask.csv", "id,question,context\nq,Where?,Oslo\n");
    let predict =
        |flags: &str| sandbox.run(&format!("predict --input ask.csv --out out {flags}"), &[]);
    let logits = |models: &str| {
        predict(&format!("{models} --max-seq-length 32")).succeeds();
        let best = &sandbox.json("out/nbest_predictions.json")["q"][0];
        ["start_logit", "end_logit"].map(|name| best[name].as_f64().unwrap())
    };
    let [first, second, both] =
        ["--model model", "--model run/model", "--model model --model run/model"].map(logits);
    for index in 0..2 {
        assert!((first[index] - second[index]).abs() > 1e-2);
        assert!((both[index] - first[index].midpoint(second[index])).abs() < 1e-6);
    }
    predict("--model model --model run/model").fails(1, &["different values of max_seq_length"]);
    predict("--model model --model roberta").fails(1, &["different tokens"]);
}
