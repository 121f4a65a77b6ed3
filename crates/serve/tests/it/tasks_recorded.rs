//! The task routes, against what transformers' pipelines gave in `scripts/record_task_pipelines.py`.

use std::fs;

use diptych_encoder::EncoderOptions;
use diptych_hub::Hub;
use diptych_proptests::{repository_path, write_with_head};
use diptych_serve::{ServeOptions, ServedModel};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::support::Running;

#[derive(Deserialize)]
struct Recording {
    family: String,
    task: String,
    architecture: String,
    labels: Vec<String>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    body: Value,
    reply: Value,
}

impl Recording {
    fn all() -> Vec<Self> {
        let lines = fs::read_to_string(repository_path("fixtures/tasks/pipelines.jsonl")).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Serves its checkpoint as `m`, whose head is named after the task.
    fn serve(&self, scratch: &TempDir) -> Running {
        let head = format!("{}-{}", self.family, self.task);
        let (dir, labels) = (scratch.path().join(&head), self.labels.iter().enumerate());
        let labels = Map::from_iter(labels.map(|(id, label)| (id.to_string(), json!(label))));
        let settings = [("architectures", json!([self.architecture])), ("id2label", labels.into())];
        write_with_head(&dir, &self.family, &head, &settings);
        let encoder =
            EncoderOptions::new().with_hub(Hub::new().cache_dir(scratch.path().join("cache")));
        Running::start(ServeOptions::new().model(ServedModel::new(dir).name("m").encoder(encoder)))
    }
}

fn agrees(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| agrees(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            // The pipeline decodes a group's tokens, where the server slices the text.
            let is_slice = |key: &str| key == "word" && ours.contains_key("entity_group");
            let field_agrees = |(key, theirs): (&String, _)| {
                ours.get(key).is_some_and(|ours| is_slice(key) || agrees(ours, theirs))
            };
            ours.len() == theirs.len() && theirs.iter().all(field_agrees)
        }
        (Value::Number(a), Value::Number(b)) => {
            (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 2e-5
        }
        _ => ours == theirs,
    }
}

#[test]
fn replies_are_those_of_transformers_pipelines() {
    let (scratch, mut count) = (tempfile::tempdir().unwrap(), 0);
    for recording in Recording::all() {
        let server = recording.serve(&scratch);
        for Case { body, reply } in recording.cases {
            let ours = server.post(&format!("/models/m/{}", recording.task), body.clone()).json();
            assert!(agrees(&ours, &reply), "{}: {body}\n{ours}\n{reply}", recording.family);
            count += 1;
        }
    }
    assert_eq!(count, 27);
}

#[test]
fn zero_shot_cuts_only_the_text_and_refuses_a_bad_hypothesis() {
    let scratch = tempfile::tempdir().unwrap();
    let server = Recording::all().iter().find(|it| it.task == "classify").unwrap().serve(&scratch);
    let ask = |inputs: Value, mut parameters: Value| {
        if parameters["candidate_labels"].is_null() {
            parameters["candidate_labels"] = json!("fox, soup");
        }
        server.post("/models/m/classify", json!({"inputs": inputs, "parameters": parameters}))
    };
    let long = "a ".repeat(1000);
    let both = ask(json!(["a fox", long]), json!({}));
    assert_eq!(both.header("x-truncated-inputs"), Some("1"));
    let both = both.json();
    assert_eq!(both[0], ask(json!("a fox"), json!({})).json());
    assert_ne!(both[1][0]["score"], both[1][1]["score"], "the labels were cut off");

    for (inputs, parameters, phrase) in [
        (json!(long), json!({"truncate": false}), "has 1000 tokens"),
        (json!("a"), json!({"hypothesis_template": "{} {}"}), "put {} in it once"),
        (json!("a"), json!({"candidate_labels": []}), "is empty"),
        (json!("a"), json!({"candidate_labels": vec![&long; 99]}), "bytes together"),
        (json!("a"), json!({"candidate_labels": [long[..1500]]}), " tokens; shorten the label"),
        (json!(vec!["a"; 1025]), json!({}), "has 2050 inputs"),
        (json!({"text": "a", "text_pair": "b"}), json!({}), "leave out `text_pair`"),
        (json!("a"), json!({"function_to_apply": "none"}), "does not apply"),
    ] {
        ask(inputs, parameters).assert_refused(400, phrase);
    }
}
