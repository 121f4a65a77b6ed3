//! Job files, and Hugging Face's spellings of the training flags.

use std::fs;

use diptych::ErrorKind;
use diptych::encoder::EncoderOptions;
use diptych::trainer::{JobFile, TrainingOptions};

use crate::sandbox::{JOB, Run, Sandbox, lend_tensorflow};

fn job(sandbox: &Sandbox, folder: &str) -> toml::Table {
    let mut job: toml::Table =
        toml::from_slice(&sandbox.read(&format!("{folder}/job.toml"))).unwrap();
    job.remove("out");
    job
}

#[test]
fn every_flag_is_saved_under_its_name_and_the_saved_job_runs_again() {
    let sandbox = Sandbox::new().with_questions();
    let expected = toml::toml! {
        metric = "cmrc" max_steps = 0 batch_size = 3 accumulation_steps = 2 shuffle = false seed = 7
        learning_rate = 0.002 schedule = "triangular" warmup_steps = 4 weight_decay = 0.01
        adam_beta1 = 0.8 adam_beta2 = 0.9 adam_epsilon = 1e-6 max_grad_norm = 2.0 centralize_gradients = true
        lookahead_steps = 6 lookahead_share = 0.4 average_decay = 0.99
        adversarial = "pgd" adversarial_radius = 0.5 pgd_step = 0.1 pgd_rounds = 2
        dropout = 0.2 num_layers = 1 freeze_layers = 0 new_head = true split_special_tokens = true replicas = 2 recompute = true
        log_ratio = 0.5 save_steps = 9 keep_checkpoints = 5
        max_seq_length = 40 doc_overlap = 3 max_query_length = 11 max_answer_length = 12 n_best_size = 13
        allow_no_answer = true null_score_diff_threshold = -1.5 use_title = true precision = "bf16"
    };
    let flag = |(key, value): (&String, &toml::Value)| {
        format!("--{}={}", key.replace('_', "-"), value.to_string().trim_matches('"'))
    };
    let flags = Vec::from_iter(expected.iter().map(flag)).join(" ");
    sandbox.train(&format!("qa --model model --train train.jsonl --out run {flags}")).succeeds();
    let saved = job(&sandbox, "run");
    for (key, value) in &expected {
        assert_eq!(saved.get(key), Some(value), "{key}");
    }

    assert_eq!(
        sandbox.json("run/model/preprocessor/manifest.json")["config"]["split_special_tokens"],
        true
    );

    // The file's replicas need TensorFlow.
    for words in ["--config run/job.toml --resume", "--config run/job.toml --out again"] {
        Run::of(lend_tensorflow(&mut sandbox.train_command(words))).succeeds();
    }
    assert_eq!(job(&sandbox, "again"), saved);
}

#[test]
fn hugging_face_flags_make_the_same_job() {
    let sandbox = Sandbox::new().with_questions();
    let ours = "--model model --train train.jsonl --out ours --epochs 0.1 --batch-size 2 --accumulation-steps 2 \
                --learning-rate 1e-3 --max-seq-length 32 --allow-no-answer --centralize-gradients --adversarial fgm \
                --log-ratio 0.5 --keep-checkpoints 1 --num-layers 1 --recompute";
    let theirs = "--model_name_or_path model --data_dir . --train_file train.jsonl --output_dir theirs --do_train \
                  --num_train_epochs 0.1 --max_steps -1 --per_gpu_train_batch_size 2 --gradient_accumulation_steps 2 \
                  --learning_rate 1e-3 --max_seq_length 32 --version_2_with_negative --gc --do_fgm --no_cuda \
                  --logging_ratio 0.5 --save-total-limit 1 --overwrite_output_dir --num_layers 1 \
                  --gradient_checkpointing";
    for flags in [ours, theirs] {
        sandbox.train(&format!("qa {flags}")).succeeds();
    }
    assert_eq!(job(&sandbox, "ours"), job(&sandbox, "theirs"));
    assert_eq!(sandbox.log("ours"), sandbox.log("theirs"));
    assert!(!sandbox.log("ours").is_empty());

    // Their batch size is that of one replica.
    let shared = "qa --model model --train train.jsonl --max-steps 0 --replicas 2";
    sandbox.train(&format!("{shared} --batch-size 2 --out whole")).succeeds();
    sandbox.train(&format!("{shared} --per_gpu_train_batch_size 1 --out each")).succeeds();
    assert_eq!(job(&sandbox, "whole"), job(&sandbox, "each"));
}

#[test]
fn a_saved_jobs_native_engine_gives_way_to_replicas_unless_a_flag_names_it() {
    let sandbox = Sandbox::new().with_questions();
    sandbox.train(&format!("{JOB} --max-steps 0 --out run")).succeeds();
    assert_eq!(job(&sandbox, "run")["engine"].as_str(), Some("native"));
    let again = "--config run/job.toml --replicas 2";
    let run = sandbox.train(&format!("{again} --out two")).succeeds();
    assert!(run.stderr.contains("engine: tensorflow"), "{run:?}");
    sandbox.train(&format!("{again} --engine native --out refused")).fails(2, &["tensorflow"]);
}

#[test]
fn paths_start_from_the_file_and_flags_override_it() {
    let sandbox = Sandbox::new().with_questions();
    fs::create_dir(sandbox.path("jobs")).unwrap();
    let lines = [
        "\u{feff}task = 'qa'  # saved on Windows",
        "model = '../model'",
        "train_file = '../train.jsonl'",
        "out = 'run'",
        "max-steps = 0",
        "seed = 1",
        "use_title = true",
        "doc_stride = 16",
    ];
    sandbox.write("jobs/job.toml", lines.join("\r\n"));
    sandbox.train("--config jobs/job.toml --seed 2 --use-title=false --doc-overlap 8").succeeds();
    let saved = job(&sandbox, "jobs/run");
    assert_eq!(
        [&saved["seed"], &saved["use_title"], &saved["doc_overlap"]],
        [&2.into(), &false.into(), &8.into()]
    );
    assert!(!saved.contains_key("doc_stride"));
}

#[test]
fn a_fault_in_a_job_file_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    for (line, phrases) in [
        ("learning_rat = 0.1", &["line 2", "did you mean `learning_rate`"][..]),
        ("batch_size = 2.5", &["line 2", "2.5", "batch-size"]),
        ("schedule = 'cosine'", &["line 2", "linear, triangular, constant"]),
        ("model = bert-base", &["line 2", "quotes"]),
        ("[optimizer]\nweight_decay = 0.1", &["line 2", "only [tasks.NAME] a section"]),
        ("epochs = 1\nnum_train_epochs = 2", &["line 3", "twice"]),
        ("doc_stride = 8\ndoc_overlap = 8", &["job.toml", "doc-stride", "doc-overlap"]),
        ("config = 'job.toml'", &["no setting `config`"]),
        ("", &["no `model`"]),
    ] {
        sandbox.write("job.toml", format!("task = 'qa'\n{line}"));
        sandbox.run("train --config job.toml", &[]).fails(2, phrases);
    }
    sandbox.run("train --config absent.toml", &[]).fails(1, &["absent.toml"]);
}

#[test]
fn a_rust_program_runs_the_job_file_that_a_job_saved() {
    let sandbox = Sandbox::new().with_questions();
    sandbox.train(&format!("{JOB} --max-steps 0 --seed 5 --new-head --out run")).succeeds();
    let file = JobFile::read(sandbox.path("run/job.toml")).unwrap();
    let file = file.set("output-dir", sandbox.path("again")).unwrap();
    let training = TrainingOptions::new().example_cache(sandbox.path("cache"));
    file.job_with(EncoderOptions::new(), training).unwrap().run().unwrap();
    assert_eq!(job(&sandbox, "again"), job(&sandbox, "run"));
    let head = |run| sandbox.read(&format!("{run}/model/heads/qa/weights.safetensors"));
    assert!(head("again") == head("run"));

    // A task's own error keeps its kind inside the trainer's.
    let file =
        file.set("overwrite", "true").unwrap().set("train", sandbox.path("bad.json")).unwrap();
    let kind = || file.job().unwrap().run().unwrap_err().kind();
    assert_eq!(kind(), ErrorKind::Io);
    sandbox.write("bad.json", "{");
    assert_eq!(kind(), ErrorKind::BadInput);
    assert_eq!(file.set("epochs", "many").unwrap_err().kind(), ErrorKind::BadSetting);
}

#[test]
fn each_tasks_help_shows_only_its_own_options() {
    let sandbox = Sandbox::new();
    let flags = ["--doc-stride", "--regression", "--margin", "--crf", "--mask-ratio", "--labels"];
    for (task, own) in [
        ("qa", &["--doc-stride"][..]),
        ("classify", &["--regression", "--labels"]),
        ("match", &["--regression", "--margin", "--labels"]),
        ("tag", &["--crf", "--labels"]),
        ("mlm", &["--mask-ratio"]),
        ("", &flags),
    ] {
        let help = sandbox.run(format!("train {task} --help").as_str(), &[]).succeeds().stdout;
        assert_eq!(Vec::from_iter(flags.into_iter().filter(|flag| help.contains(flag))), own);
        assert!(help.contains("--learning-rate") && !help.contains("--do-eval"), "{help}");
    }
}
