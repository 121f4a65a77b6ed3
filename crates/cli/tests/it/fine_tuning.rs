//! Embedders, several labels, teachers, adapters and reports. `scripts/training_check` holds their losses to PyTorch's.

mod adapters;
mod embedders;
mod label_lists;
mod reports;
mod selection;
mod teachers;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const THINGS: [&str; 4] = ["ferry", "fox", "dog", "soup"];
const PLACES: [&str; 4] = ["oslo", "the harbour", "the library", "the old town"];

/// A job on the tiny model that learns in a few steps.
const QUICK: &str =
    "--model model --num-layers 1 --batch-size 8 --learning-rate 1e-2 --overwrite --out run";

/// Writes a line for each thing in each place, after the `header`.
fn write_scenes<T: ToString>(
    sandbox: &Sandbox,
    name: &str,
    header: &str,
    line: impl Fn(&str, &str) -> T,
) {
    let lines = THINGS
        .into_iter()
        .flat_map(|thing| PLACES.map(|place| line(thing, place).to_string() + "\n"));
    sandbox.write(name, header.to_owned() + &String::from_iter(lines));
}

/// A sandbox with 16 records of each kind.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new().with_questions();
    let pair = |thing: &str, place: &str| {
        [format!("which {thing} of {place}"), format!("a {thing} in {place}")]
    };
    write_scenes(&sandbox, "pairs.csv", "anchor,positive\n", |thing, place| {
        pair(thing, place).join(",")
    });
    write_scenes(&sandbox, "triplets.jsonl", "", |thing, place| {
        let [query, positive] = pair(thing, place);
        json!({"query": query, "positive": positive, "negative": format!("snow on {place} {thing}")})
    });
    write_scenes(&sandbox, "scored.csv", "sentence1,sentence2,score\n", |thing, place| {
        format!("a {thing},{place},{}.5", place.len() % 4)
    });
    write_scenes(&sandbox, "topics.tsv", "text\tlabel\n", |thing, place| {
        format!("a {thing} in {place}\t{thing}")
    });
    write_scenes(&sandbox, "texts.txt", "", |thing, place| format!("the {thing} left {place}"));
    write_scenes(&sandbox, "words.conll", "", |thing, place| {
        format!("{thing} O\nin O\n{} B-LOC\n", place.rsplit(' ').next().unwrap())
    });
    sandbox
}

/// The dev scores of a quick job.
#[track_caller]
fn dev_scores(sandbox: &Sandbox, words: &str) -> Value {
    sandbox.train(&format!("{QUICK} {words}")).json().remove(0)["dev"].take()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[test]
fn each_kind_of_job_resumes_from_its_own_file_to_the_same_bytes() {
    let sandbox = sandbox();
    sandbox.train(&format!("classify {QUICK} --train topics.tsv --out teacher")).succeeds();
    write_scenes(&sandbox, "lists.csv", "text,labels\n", |thing, place| {
        format!("a {thing} in {place},{thing};{place}")
    });
    for job in [
        "embed --train train.jsonl --max-seq-length 32 --launch-tokens 64 --matryoshka-dims 8,4 --query-prompt which",
        "embed --train pairs.csv --mine-negatives 2 --pooling cls --scale 10",
        "embed --train scored.csv --loss cosent --lora-rank 2 --lora-dropout 0.1",
        "embed --train texts.txt --teacher model --spread-layers",
        "classify --train lists.csv --multi-label --label-separator ; --class-weights balanced",
        "classify --train topics.tsv --teacher teacher/model --teacher teacher/model --unlabelled texts.txt --temperature 3",
        "tag --train words.conll --class-weights O=0.5 --label-smoothing 0.1 --lora-rank 2 --lora-targets all",
    ] {
        let job = format!("{job} {QUICK} --batch-size 3 --schedule constant --warmup-steps 2");
        sandbox.train(&format!("{job} --max-steps 11 --out whole")).succeeds();
        sandbox.train(&format!("{job} --max-steps 4")).succeeds();
        let run = sandbox.train("--config run/job.toml --resume --max-steps 11").succeeds();
        assert!(run.stderr.contains("resuming after step 4"), "{job}: {run:?}");
        let [resumed, whole] = ["run", "whole"]
            .map(|out| sandbox.read(&format!("{out}/model/encoder/weights.safetensors")));
        assert!(resumed == whole, "{job}");
    }
}
