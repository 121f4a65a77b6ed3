use serde_json::json;

use super::{QUICK, dev_scores, number, sandbox, write_scenes};

const LABELS: [&str; 3] = ["animal", "city", "wet"];

fn labels(thing: &str, place: &str) -> [bool; 3] {
    [
        matches!(thing, "fox" | "dog"),
        place == "oslo",
        matches!(thing, "ferry") || place == "the harbour",
    ]
}

fn names(thing: &str, place: &str) -> Vec<&'static str> {
    LABELS
        .into_iter()
        .zip(labels(thing, place))
        .filter_map(|(name, has)| has.then_some(name))
        .collect()
}

#[test]
fn lists_delimited_cells_and_columns_train_the_same_model() {
    let sandbox = sandbox();
    let text = |thing: &str, place: &str| format!("a {thing} in {place}");
    write_scenes(
        &sandbox,
        "lists.jsonl",
        "",
        |a, b| json!({"text": text(a, b), "labels": names(a, b)}),
    );
    write_scenes(&sandbox, "cells.csv", "text,labels\n", |a, b| {
        format!("{},\"{}\"", text(a, b), names(a, b).join(", "))
    });
    write_scenes(&sandbox, "pandas.tsv", "text\tlabels\n", |a, b| {
        format!("{}\t{:?}", text(a, b), names(a, b)).replace('"', "'")
    });
    write_scenes(&sandbox, "slashes.csv", "text,label\n", |a, b| {
        format!("{},{}", text(a, b), names(a, b).join("/"))
    });
    write_scenes(&sandbox, "columns.csv", "text,animal,city,wet\n", |a, b| {
        format!("{},{}", text(a, b), labels(a, b).map(|has| u8::from(has).to_string()).join(","))
    });
    write_scenes(&sandbox, "tuples.tsv", "text\tlabels\n", |a, b| {
        format!(
            "{}\t({})",
            text(a, b),
            String::from_iter(names(a, b).iter().map(|name| format!("'{name}',")))
        )
    });
    let files = [
        "lists.jsonl",
        "cells.csv",
        "pandas.tsv",
        "tuples.tsv",
        "slashes.csv --label-separator /",
        "columns.csv",
    ];
    let heads = files.map(|file| {
        sandbox
            .train(&format!("classify {QUICK} --multi-label --max-steps 2 --train {file}"))
            .succeeds();
        assert_eq!(
            sandbox.json("run/model/heads/classify/manifest.json")["config"]["output"]["labels"],
            json!(LABELS),
            "{file}"
        );
        sandbox.read("run/model/heads/classify/weights.safetensors")
    });
    assert!(heads.iter().all(|head| *head == heads[0]));
    sandbox.train(&format!("classify {QUICK} --train lists.jsonl")).fails(1, &["--multi-label"]);
}

#[test]
fn a_doubtful_label_or_a_column_that_is_passed_over_draws_a_warning() {
    let sandbox = sandbox();
    for (content, warning) in [
        ("text,a,b,c\nsnow,n/a,1,0\nsoup,1,0,1\n", "`a` is not taken as a label"),
        ("text,a,b,notes\nsnow,1,0,\nsoup,0,1,\n", "no record has the label \"notes\""),
        ("text,labels\nsnow,cold\nsoup,hot\nfox,cold hot\n", "--label-separator"),
    ] {
        sandbox.write("file.csv", content);
        let run = sandbox
            .train(&format!("classify {QUICK} --multi-label --max-steps 0 --train file.csv"))
            .succeeds();
        assert!(run.stderr.contains(warning), "{run:?}");
    }
}

#[test]
fn tuned_thresholds_are_saved_and_every_way_of_scoring_agrees() {
    let sandbox = sandbox();
    write_scenes(
        &sandbox,
        "lists.jsonl",
        "",
        |a, b| json!({"text": format!("a {a} in {b}"), "labels": names(a, b)}),
    );
    let dev = dev_scores(
        &sandbox,
        "classify --multi-label --train lists.jsonl --dev lists.jsonl --max-steps 3",
    );
    let output = sandbox.json("run/model/heads/classify/manifest.json")["config"]["output"].take();
    let thresholds = Vec::from_iter(output["thresholds"].as_array().unwrap().iter().map(number));
    assert!(thresholds.iter().any(|&threshold| threshold != 0.5), "{output}");

    for line in sandbox.run("predict --model run/model --input lists.jsonl", &[]).json() {
        let above = LABELS
            .iter()
            .zip(&thresholds)
            .filter(|&(label, &least)| number(&line["probabilities"][label]) > least);
        assert_eq!(line["labels"], json!(Vec::from_iter(above.map(|(label, _)| label))));
    }
    for command in [
        "predict --model run/model --out out",
        "evaluate --model run/model",
        "evaluate --predictions out/predictions.jsonl",
    ] {
        let scores = sandbox.run(&format!("{command} --input lists.jsonl"), &[]).json().remove(0);
        assert_eq!(
            [&scores["micro_f1"], &scores["macro_f1"]],
            [&dev["micro_f1"], &dev["macro_f1"]],
            "{command}"
        );
    }
    sandbox.write("other.jsonl", r#"{"text": "snow", "labels": ["city", "cold"]}"#);
    sandbox
        .run("evaluate --model run/model --input other.jsonl", &[])
        .fails(1, &["line 1", "cold"]);
}
