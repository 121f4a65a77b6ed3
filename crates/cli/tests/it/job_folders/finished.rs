//! Resuming a job that has finished, and making it longer.

use std::fs;

use serde_json::{Value, json};

use super::HEAD_ONLY;
use crate::sandbox::Sandbox;

#[test]
fn a_finished_job_without_a_checkpoint_says_so_and_keeps_its_results() {
    let sandbox = Sandbox::new().with_questions();
    let train = |flags: &str| {
        sandbox
            .train(&format!("{HEAD_ONLY} --max-steps 2 --save-steps 0 --out run --resume {flags}"))
    };
    let outcome = train("").json();
    let results = || {
        ["run/log.jsonl", "run/model/heads/qa/weights.safetensors"].map(|name| sandbox.read(name))
    };
    let before = results();
    for is_released in [false, true] {
        if is_released {
            fs::remove_file(sandbox.path("run/status.json")).unwrap();
        }
        let run = train("").succeeds();
        assert!(run.stderr.contains("already finished, after 2 steps"), "{run:?}");
        assert!(!run.stderr.contains("saved"), "{run:?}");
        assert_eq!(run.json(), outcome);
    }
    train("--max-steps 4").fails(1, &["cannot be extended", "--model run/model"]);
    train("--max-steps 1").fails(1, &["max_steps was 2 and is now 1", "not shorter"]);

    // The test data is predicted by the saved model, and not by the one that the job started from.
    train("--test train.jsonl").succeeds();
    sandbox.run("predict --model run/model --input train.jsonl --out again", &[]).succeeds();
    let odds = |dir| {
        let all = sandbox.json(&format!("{dir}/null_odds.json"));
        Value::from_iter(all.as_object().unwrap().values().cloned())
    };
    crate::sandbox::assert_close(&odds("run/test"), &odds("again"));
    assert!(results() == before);

    sandbox.write("run/model/heads/qa/weights.safetensors", "torn");
    train("").fails(1, &["is finished and has no checkpoint", "damaged", "--overwrite"]);
    assert_eq!(sandbox.read("run/log.jsonl"), before[0]);
}

#[test]
fn an_extended_job_at_a_constant_rate_equals_one_that_was_as_long_from_the_start() {
    let sandbox = Sandbox::new().with_questions();
    let job = format!("{HEAD_ONLY} --schedule constant --warmup-steps 2 --log-steps 1");
    sandbox.train(&format!("{job} --epochs 0.5 --out run")).succeeds();
    sandbox.write("run/model/README.md", "mine");
    let run = sandbox.train("--config run/job.toml --resume --epochs 1.5").succeeds();
    assert!(run.stderr.contains("extending the job from 3 to 9 steps"), "{run:?}");

    sandbox.train(&format!("{job} --epochs 1.5 --out long")).succeeds();
    assert_eq!(sandbox.log("run"), sandbox.log("long"));
    let head = |job| sandbox.read(&format!("{job}/model/heads/qa/weights.safetensors"));
    assert!(head("run") == head("long"));
    assert_eq!(sandbox.read("run/model/README.md"), b"mine");
    sandbox.train(&format!("{job} --epochs 1 --out run --resume")).fails(1, &["not shorter"]);
}

#[test]
fn extending_says_what_becomes_of_the_rate_and_each_task_keeps_its_place_in_its_data() {
    let sandbox = Sandbox::new().with_questions();
    let task = "task = 'qa'\ntrain = 'train.jsonl'\nmax_seq_length = 32";
    let top = "model = 'model'\nout = 'run'\nnum_layers = 1\nfreeze_encoder = true\nbatch_size = 4";
    sandbox.write("job.toml", format!("{top}\n[tasks.a]\n{task}\n[tasks.b]\n{task}\n"));
    let job = "--config job.toml --learning-rate 1e-2 --warmup-steps 0 --log-steps 1 --resume";
    let train = |steps| {
        let run =
            sandbox.train(&format!("{job} --max-steps {steps} --write-batches batches.jsonl"));
        let stderr = run.succeeds().stderr;
        let batches = serde_json::Deserializer::from_slice(&sandbox.read("batches.jsonl"))
            .into_iter::<Value>()
            .collect::<Result<Vec<_>, _>>();
        (stderr, batches.unwrap())
    };
    let ((_, first), (stderr, all)) = (train(4), train(10));
    // A straight line from 1e-2 to 0, over 4 steps and then over 10.
    let rates = "it was 2.50e-3 at step 4, is 6.00e-3 at the next and ends at 1.00e-3";
    assert!(stderr.contains("warning: extending the job from 4 to 10 steps"), "{stderr}");
    assert!(stderr.contains(rates), "{stderr}");
    assert_eq!((&all[..4], all.len()), (&first[..], 10));
    for (batch, entry) in all.iter().zip(sandbox.log("run")) {
        assert_eq!(batch["learning_rate"], entry["learning_rate"]);
        assert_eq!(entry["tasks"][batch["task"].as_str().unwrap()]["steps"], json!(1));
    }
}
