use std::collections::HashSet;

use serde_json::{Value, json};

use super::{QUICK, dev_scores, number, sandbox, write_scenes};
use crate::sandbox::{Sandbox, assert_close};

fn batches(sandbox: &Sandbox) -> Vec<Value> {
    let text = String::from_utf8(sandbox.read("batches.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn training_raises_the_score_that_is_given_before_it_and_that_evaluate_repeats() {
    let sandbox = sandbox();
    for (file, flags, score) in [
        ("pairs.csv", "--document-prompt text", "ndcg@10"),
        ("triplets.jsonl", "", "ndcg@10"),
        ("scored.csv", "", "spearman"),
        ("scored.csv", "--loss cosent --query-prompt text", "spearman"),
    ] {
        let job = format!("embed --train {file} --dev {file} --test {file} {flags}");
        let untrained = dev_scores(&sandbox, &format!("{job} --max-steps 0"));
        let dev =
            dev_scores(&sandbox, &format!("{job} --epochs 15 --dropout 0 --learning-rate 3e-3"));
        assert_eq!(dev["before_training"][score], untrained[score]);
        assert!(number(&dev[score]) > number(&untrained[score]), "{job}: {dev}");
        let again = sandbox.run(&format!("evaluate --model run/model --input {file}"), &[]).json();
        assert_close(&again[0][score], &dev[score]);
        assert_close(&sandbox.json("run/test/metrics.json")[score], &dev[score]);
        assert!(!sandbox.path("run/model/heads").exists());
    }
}

#[test]
fn columns_go_by_their_names_before_their_order_and_one_that_is_not_read_is_named() {
    let sandbox = sandbox();
    let train = |header: &str, row: &str, flags: &str| {
        write_scenes(&sandbox, "file.csv", &format!("{header}\n"), |thing, place| {
            row.replace('Q', &format!("which {thing} {place}"))
                .replace('A', &format!("a {thing} in {place}"))
        });
        sandbox.train(&format!(
            "embed {QUICK} --train file.csv --max-steps 1 --write-batches batches.jsonl {flags}"
        ))
    };
    train("anchor,positive", "Q,A", "").succeeds();
    let expected = batches(&sandbox);
    for (header, row, flags, is_doubted) in [
        ("reply,query", "A,Q", "", false),
        ("passage,title", "A,Q", "", false),
        ("anchor,positive", "Q,A", "--text-column anchor", false),
        ("question,answer,label", "Q,A,billing", "--no-labels", false),
        ("query,document,grade", "Q,A,1", "", true),
    ] {
        let run = train(header, row, flags).succeeds();
        assert!(
            batches(&sandbox) == expected && run.stderr.contains("is not read") == is_doubted,
            "{header}: {run:?}"
        );
        sandbox.train("--config run/job.toml --resume").succeeds();
    }
    train("anchor,positive,negative", "Q,A,1984", "").succeeds();
    assert_eq!(sandbox.json("run/data_report.json")["shape"], "triplets");
    train("category,question,reply", "billing,Q,A", "")
        .fails(1, &["`category`, `reply`", "--text-b-column"]);
    train("question,answer,label", "Q,A,billing", "").fails(1, &["--no-labels"]);
}

#[test]
fn a_dev_share_has_no_query_and_no_passage_of_the_training_data() {
    let sandbox = sandbox();
    write_scenes(&sandbox, "file.csv", "query,positive\n", |thing, place| {
        format!("{thing},a {thing} in {place}")
    });
    let dev = dev_scores(&sandbox, "embed --train file.csv --dev-share 0.5 --max-steps 0");
    assert_eq!([&dev["total"], &dev["documents"]], [&json!(2), &json!(8)]);
}

#[test]
fn several_tasks_train_one_embedder_and_so_cannot_pool_in_two_ways() {
    let sandbox = sandbox();
    let train = |second: &str| {
        let task = |name| format!("[tasks.{name}]\ntask = 'embed'\ntrain = '{name}.csv'\n");
        sandbox.write(
            "job.toml",
            format!("{}pooling = 'max'\n{}{second}", task("pairs"), task("scored")),
        );
        sandbox.train(&format!("--config job.toml {QUICK} --max-steps 2"))
    };
    train("").succeeds();
    assert_eq!(
        sandbox.json("run/model/encoder/manifest.json")["config"]["default_output"]["pooling"],
        "max"
    );
    train("pooling = 'cls'").fails(1, &["another in scored"]);
}

#[test]
fn no_batch_holds_a_text_twice_and_an_epoch_holds_every_pair() {
    let sandbox = sandbox();
    write_scenes(&sandbox, "shared.csv", "question,context\n", |thing, place| {
        format!("where is {thing} {place},in {place}")
    });
    sandbox
        .train(&format!(
            "embed {QUICK} --train shared.csv --epochs 1 --write-batches batches.jsonl"
        ))
        .succeeds();
    let mut anchors = HashSet::new();
    for batch in batches(&sandbox) {
        let positives = batch["second_word_ids"].as_array().unwrap();
        assert_eq!((positives.len(), HashSet::<_>::from_iter(positives).len()), (4, 4));
        anchors.extend(batch["input_word_ids"].as_array().unwrap().clone());
    }
    assert_eq!(anchors.len(), 16);
}

#[test]
fn the_cached_form_has_the_same_dropout_as_one_launch_also_on_two_replicas() {
    let sandbox = sandbox();
    let job = format!(
        "embed {QUICK} --train triplets.jsonl --max-seq-length 16 --max-steps 3 --adam-epsilon 1e-4 --log-steps 1"
    );
    sandbox.train(&format!("{job} --out whole")).succeeds();
    for way in ["--launch-tokens 48", "--launch-tokens 96 --engine tensorflow --replicas 2"] {
        sandbox.train(&format!("{job} {way}")).succeeds();
        sandbox.assert_same_job("run", "whole");
    }
}

#[test]
fn mined_negatives_are_other_records_positives_and_are_cached() {
    let sandbox = sandbox();
    let job = format!(
        "embed {QUICK} --train pairs.csv --mine-negatives 1 --miner model --epochs 1 --write-batches batches.jsonl"
    );
    assert!(sandbox.train(&job).succeeds().stderr.contains("to mine negatives"));
    assert_eq!(sandbox.json("run/data_report.json")["texts_in_an_example"], json!(3));
    let first = batches(&sandbox);
    assert!(!sandbox.train(&job).succeeds().stderr.contains("to mine negatives"));
    assert_eq!(first, batches(&sandbox));
    sandbox.train(&format!("{job} --mine-negatives 16")).fails(1, &["only 16 different documents"]);
}

#[test]
fn a_file_of_the_wrong_shape_or_a_setting_without_effect_is_refused_before_the_first_step() {
    let sandbox = sandbox();
    sandbox.write("mixed.jsonl", "{\"anchor\": \"a\", \"positive\": \"b\"}\n{\"anchor\": \"c\", \"positive\": \"d\", \"negative\": \"e\"}\n");
    sandbox.write("flat.csv", "text_a,text_b,score\na,b,1\nc,d,1\n");
    for (flags, phrase) in [
        ("--train pairs.csv --loss cosine", "it has pairs, and the loss cosine takes scored pairs"),
        ("--train triplets.jsonl --loss cosent", "it has triplets"),
        ("--train scored.csv --loss in-batch", "it has scored pairs"),
        ("--train texts.txt", "it has single texts"),
        ("--train mixed.jsonl", "mixed.jsonl, line 2"),
        ("--train flat.csv", "every pair has the same score"),
        ("--train pairs.csv --loss mse", "there is no teacher"),
        ("--train pairs.csv --matryoshka-dims 4096,8", "matryoshka_dims"),
        ("--train scored.csv --scale 5", "scale"),
        ("--train scored.csv --mine-negatives 1", "mine_negatives"),
        ("--train pairs.csv --miner model", "miner"),
        ("--train pairs.csv --batch-size 1", "batch"),
        ("--train pairs.csv --accumulation-steps 2", "raise batch_size"),
    ] {
        sandbox.train(&format!("embed {QUICK} {flags}")).fails(1, &[phrase]);
        assert_eq!(sandbox.log_length("run"), 0);
    }
    sandbox
        .train(&format!("classify {QUICK} --train topics.tsv --loss cosine"))
        .fails(2, &["--loss does not apply"]);
}
