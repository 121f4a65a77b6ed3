//! Numbers of steps and booleans, as transformers' `TrainingArguments` takes them.

use serde_json::{Value, json};

use super::HEAD_ONLY;
use crate::sandbox::Sandbox;

#[test]
fn steps_below_one_are_a_share_of_the_job_rounded_up() {
    let sandbox = Sandbox::new().with_questions();
    let flags = "--warmup_steps 0.1 --logging_steps 0.25 --eval_steps 0.6 --save_steps 0.4";
    sandbox
        .train(&format!("{HEAD_ONLY} --dev train.jsonl --max_steps 11 {flags} --out run"))
        .succeeds();
    let log = sandbox.log("run");
    assert_eq!(
        Value::from_iter(log.iter().map(|entry| entry["step"].clone())),
        json!([3, 6, 7, 9, 11])
    );
    // The third update is the first after a warm-up of two.
    assert_eq!(log[0]["learning_rate"], 3e-3);
    assert_eq!(sandbox.list("run/checkpoints"), ["step-10", "step-11", "step-5"]);

    let run = sandbox.train("--config run/job.toml --resume --logging_steps 2.0").succeeds();
    assert!(run.stderr.contains("2 of warm-up"), "{run:?}");
    sandbox.train("--config run/job.toml --save_steps 1.5").fails(2, &["1.5", "whole number"]);
}

#[test]
fn a_boolean_has_every_spelling_in_flags_and_in_job_files() {
    let sandbox = Sandbox::new();
    let job = "task = 'qa'\nmodel = './absent'\ntrain = 'train.json'\nout = 'run'";
    let spellings =
        [["True", "TRUE", "t", "yes", "Y", "1"], ["False", "FALSE", "f", "no", "N", "0"]];
    // A job that is accepted gets as far as its model, and one with no training is refused.
    for (spellings, (code, phrase)) in spellings.iter().zip([(1, "absent"), (2, "disagrees")]) {
        for text in spellings {
            sandbox.write("job.toml", job);
            for flag in [format!("--do_train {text}"), format!("--do-train={text}")] {
                sandbox.run(&format!("train {flag} --config job.toml"), &[]).fails(code, &[phrase]);
            }
            sandbox.write("job.toml", format!("{job}\ndo_train = '{text}'"));
            sandbox.run("train --config job.toml", &[]).fails(code, &[phrase]);
        }
    }
    let files = "--model ./absent --train train.json --out run";
    sandbox.run(&format!("train --do_train qa {files}"), &[]).fails(1, &["absent"]);
    sandbox.run(&format!("train qa --do_train maybe {files}"), &[]).fails(2, &["true or false"]);
}
