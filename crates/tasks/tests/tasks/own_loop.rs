//! Records from memory, and a loop of one's own, against a job on a file.

use diptych_data::DataSource;
use diptych_encoder::EncoderOptions;
use diptych_proptests::repository_path;
use diptych_qa::QaTask;
use diptych_tasks::{ClassifyTask, EmbedTask, MaskedLmTask, MatchTask, TagTask};
use diptych_trainer::{Schedule, Task, TaskTrainer};
use serde_json::{Value, json};

use crate::support::{Scratch, scenes};

#[track_caller]
fn trains_alike<T: Task>(record: fn(&str, &str) -> Value, task: fn(DataSource) -> T) {
    let scratch = Scratch::new();
    let file = scratch.scenes("records.jsonl", "", |thing, place| record(thing, place).to_string());
    let options = scratch
        .options()
        .max_steps(3)
        .warmup_steps(0)
        .schedule(Schedule::Constant)
        .shuffle(false)
        .eval_steps(0);
    let outcome =
        scratch.job("run", options.clone()).task("head", task(file.into())).run().unwrap();

    let records =
        DataSource::records("scenes", scenes().map(|(thing, place)| record(thing, place))).unwrap();
    let start = repository_path("artifacts/v1");
    let mut model =
        TaskTrainer::load(start, "head", &task(records), &EncoderOptions::new(), &options).unwrap();
    for batch in model.examples().clone().batches(16, None, 0..3).unwrap() {
        model.trainer_mut().step(&batch.unwrap(), 1e-2).unwrap();
    }
    let evaluation = model.evaluate().unwrap().unwrap();
    let scores = ["accuracy", "f1", "spearman", "ndcg@10"];
    assert_eq!(scores.map(|name| evaluation.get(name)), scores.map(|name| outcome.dev_score(name)));
    model.save(scratch.path("own")).unwrap();
    let weights = |model: &str| {
        std::fs::read(scratch.path(model).join("encoder/weights.safetensors")).unwrap()
    };
    assert!(weights("own") == weights("run/model"));
}

#[test]
fn every_task_trains_from_memory_in_a_loop_of_ones_own_as_it_does_in_a_job() {
    trains_alike(
        |thing, place| json!({"text": place, "label": thing}),
        |data| ClassifyTask::new(data.clone()).dev(data),
    );
    trains_alike(
        |thing, place| json!({"text_a": thing, "text_b": place, "label": place.len() as f64 / 8.0}),
        |data| MatchTask::new(data.clone()).dev(data),
    );
    trains_alike(
        |thing, place| json!({"tokens": [thing, "in", &place[..3]], "tags": ["O", "O", "B-LOC"]}),
        |data| TagTask::new(data.clone()).dev(data),
    );
    trains_alike(
        |thing, place| json!({"text": format!("a {thing} in {place}")}),
        |data| MaskedLmTask::new(data.clone()).dev(data),
    );
    trains_alike(
        |thing, place| json!({"anchor": thing, "positive": place}),
        |data| EmbedTask::new(data.clone()).dev(data),
    );
    trains_alike(
        |thing, place| json!({"question": format!("where is the {thing}"), "context": format!("in {place}"), "answer": place}),
        |data| QaTask::new(data.clone()).dev(data),
    );
}

#[test]
fn a_bad_record_in_memory_is_named_by_its_number() {
    let scratch = Scratch::new();
    let records = [json!({"text": "snow", "label": "cold"}), json!({"label": "warm"})];
    let task = ClassifyTask::new(DataSource::records("tickets", records).unwrap());
    let error = scratch.job("run", scratch.options()).task("head", task).run().unwrap_err();
    assert!(error.to_string().contains("tickets (in memory), line 2"), "{error}");
}
