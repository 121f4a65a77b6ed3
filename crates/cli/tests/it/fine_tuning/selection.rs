//! The dev data, and the choice of the best model.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{QUICK, dev_scores, number, sandbox, write_scenes};
use crate::sandbox::assert_close;

#[test]
fn a_dev_share_has_each_label_and_follows_the_seed() {
    let sandbox = sandbox();
    let trained_on = |seed: u32| {
        let job = format!(
            "classify --train topics.tsv --dev-share 0.25 --epochs 1 --batch-size 16 --seed {seed}"
        );
        let dev = dev_scores(&sandbox, &format!("{job} --write-batches batches.jsonl"));
        assert!(
            dev["labels"]
                .as_object()
                .unwrap()
                .values()
                .map(|label| &label["support"])
                .eq([&json!(1); 4]),
            "{dev}"
        );
        HashSet::<_>::from_iter(
            sandbox.json("batches.jsonl")["input_word_ids"].as_array().unwrap().clone(),
        )
    };
    let first = trained_on(1);
    assert!(first.len() == 12 && first == trained_on(1) && first != trained_on(2));
    for (task, file) in [("tag", "words.conll"), ("mlm", "texts.txt"), ("embed", "pairs.csv")] {
        assert!(
            number(
                &dev_scores(
                    &sandbox,
                    &format!("{task} --train {file} --dev-share 0.25 --max-steps 1")
                )["loss"]
            ) > 0.0
        );
    }
    let job = format!("classify {QUICK} --train topics.tsv");
    sandbox.train(&format!("{job} --dev-share 1")).fails(1, &["dev_share"]);
    sandbox.train(&format!("{job} --dev-share 0.1 --dev topics.tsv")).fails(2, &["dev"]);
}

#[test]
fn a_passage_is_on_one_side_of_a_dev_share_and_shared_records_are_counted() {
    let sandbox = sandbox();
    write_scenes(
        &sandbox,
        "questions.jsonl",
        "",
        |thing, place| json!({"question": format!("where is the {thing}"), "context": format!("it is in {place}"), "answer": place}),
    );
    let job = "qa --train questions.jsonl --max-seq-length 32 --epochs 1 --batch-size 16";
    let dev = dev_scores(&sandbox, &format!("{job} --dev-share 0.3 --write-batches batches.jsonl"));
    let rows = sandbox.json("batches.jsonl")["input_word_ids"].take();
    let last_words =
        rows.as_array().unwrap().iter().map(|row| row.as_array().unwrap().iter().nth_back(1));
    assert_eq!((&dev["total"], HashSet::<_>::from_iter(last_words).len()), (&json!(4), 3));

    for job in
        [&format!("{job} --dev questions.jsonl"), "classify --train topics.tsv --dev topics.tsv"]
    {
        let run = sandbox.train(&format!("{job} {QUICK} --max-steps 0")).succeeds();
        assert!(run.stderr.contains("16 of the 16 records"), "{run:?}");
    }
}

#[test]
fn any_reported_score_selects_the_model_and_a_loss_does_so_by_being_least() {
    let sandbox = sandbox();
    // The dev file contradicts the training file, so its loss rises.
    write_scenes(&sandbox, "wrong.tsv", "text\tlabel\n", |thing, place| {
        format!("a {thing} in {place}\t{}", if thing == "fox" { "dog" } else { "fox" })
    });
    for (score, sign) in [("loss", -1.0), ("labels/dog/recall", 1.0)] {
        let job = format!(
            "classify {QUICK} --train topics.tsv --dev wrong.tsv --epochs 8 --select-by {score}"
        );
        let outcome = sandbox.train(&job).json().remove(0);
        let evaluated = sandbox.log("run").into_iter().filter(|line| line["dev"].is_object());
        let rank = |line: &Value| sign * number(&line["dev"][score]);
        assert_eq!(
            outcome["model_step"],
            evaluated.max_by(|a, b| rank(a).total_cmp(&rank(b))).unwrap()["step"]
        );
    }
    let job = format!("classify {QUICK} --train topics.tsv --select-by f2");
    sandbox.train(&format!("{job} --dev topics.tsv")).fails(1, &["f2", "macro_f1"]);
    assert_eq!(sandbox.log_length("run"), 0);
    sandbox.train(&job).fails(2, &["dev"]);
}

#[test]
fn the_dev_loss_is_that_of_a_step_on_the_same_records() {
    let sandbox = sandbox();
    for job in [
        "classify --train topics.tsv --dev topics.tsv",
        "tag --train words.conll --dev words.conll",
        "qa --train train.jsonl --dev train.jsonl",
        "embed --train pairs.csv --dev pairs.csv",
    ] {
        // The first update has a rate of 0.
        let dev = dev_scores(
            &sandbox,
            &format!("{job} --max-steps 1 --warmup-steps 1 --batch-size 32 --dropout 0"),
        );
        let log = String::from_utf8(sandbox.read("run/log.jsonl")).unwrap();
        assert_close(
            &dev["loss"],
            &serde_json::from_str::<Value>(log.lines().last().unwrap()).unwrap()["loss"],
        );
    }
}

#[test]
fn a_class_that_is_never_predicted_draws_a_warning_and_a_weight_brings_it_back() {
    let sandbox = sandbox();
    write_scenes(&sandbox, "rare.tsv", "text\tlabel\n", |thing, place| {
        format!(
            "the same text\t{}",
            if (thing, place) == ("fox", "oslo") { "rare" } else { "usual" }
        )
    });
    let job = format!(
        "classify {QUICK} --train rare.tsv --dev rare.tsv --batch-size 16 --epochs 20 --eval-steps 0"
    );
    for (flags, missed) in [("", "rare"), ("--class-weights rare=100", "usual")] {
        let messages = sandbox.train(&format!("{job} {flags}")).succeeds().stderr;
        assert!(
            messages.lines().any(|line| line.contains("never") && line.contains(missed)),
            "{messages}"
        );
    }
    sandbox.train(&format!("{job} --class-weights rar=2")).fails(1, &["rar=2", "rare, usual"]);
    sandbox.train(&format!("{job} --class-weights heavy")).fails(2, &["balanced"]);
}
