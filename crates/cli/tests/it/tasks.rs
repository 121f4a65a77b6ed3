//! Training and predicting with heads other than the span head.

use serde_json::json;

use crate::sandbox::Sandbox;

const JOB: &str = r#"
model = "model"
out = "run"
max_steps = 0
num_layers = 1

[tasks.same]
task = "match"
train = "pairs.csv"
dev = "pairs.csv"
labels = ["far, off", "near"]
positive_label = "near"
text_column = 2
text_b_column = 3
label_column = 1
header = false

[tasks.names]
task = "tag"
train = "words.conll"
label_map = "tags.json"
crf = true
ratio = 0.5

[tasks.reading]
task = "qa"
train = "train.jsonl"
max_seq_length = 32
auxiliary = true

[tasks.masks]
task = "mlm"
train = "texts.txt"
"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new().with_questions();
    sandbox.write("pairs.csv", "near,the ferry,a ferry\n\"far, off\",the ferry,snow\n");
    sandbox.write("words.conll", "in O\nOslo B-LOC\n");
    sandbox.write("tags.json", r#"{"B-LOC": 1, "O": 0}"#);
    sandbox.write("texts.txt", "the [MASK] left\n");
    sandbox.write("job.toml", JOB);
    sandbox
}

#[test]
fn a_job_file_of_several_tasks_makes_a_model_whose_heads_are_chosen_by_name() {
    let sandbox = sandbox();
    let outcome = sandbox.train("--config job.toml").json().remove(0);
    assert_eq!(sandbox.list("run/model/heads"), ["masks", "names", "reading", "same"]);
    sandbox.train("--config run/job.toml --resume").succeeds();
    sandbox.run("inspect run/model", &[]).succeeds();

    let predict =
        |flags: &str| sandbox.run(&format!("predict --model run/model --out out {flags}"), &[]);
    predict("--input texts.txt")
        .fails(1, &["several heads: masks, names, reading, same", "--head"]);
    let scores =
        predict("--head same --input pairs.csv --text-column 2 --text-b-column 3 --label-column 1")
            .json();
    assert_eq!(
        [&scores[0]["accuracy"], &sandbox.json("out/metrics.json")["accuracy"]],
        [&outcome["dev"]["same"]["accuracy"]; 2]
    );
    assert_eq!(predict("--head names --input words.conll").json()[0]["support"], 1);
    assert_eq!(sandbox.json("out/predictions.jsonl")["words"], json!(["in", "Oslo"]));
    predict("--head masks --input texts.txt --top-k 3").succeeds();
    assert_eq!(sandbox.json("out/predictions.jsonl")["masks"][0].as_array().unwrap().len(), 3);
    assert_eq!(sandbox.list("out"), ["predictions.jsonl"]);
    assert_eq!(predict("--head reading --input train.jsonl").json()[0]["total"], 24);
    predict("--head names --input texts.txt --doc-stride 4")
        .fails(2, &["--doc-stride does not apply to a token head"]);

    let ranking =
        sandbox.run("rank --model run/model --query ferry --top-k 2 snow dawn soup", &[]).json();
    assert!(
        ranking.len() == 2 && ranking[0]["score"].as_f64() >= ranking[1]["score"].as_f64(),
        "{ranking:?}"
    );
}

#[test]
fn a_model_that_answers_questions_starts_a_classifier_whose_saved_job_runs_again() {
    let sandbox = sandbox();
    let run = sandbox.train("classify --model model --train pairs.csv --text-column 3 --label-column 1 --head mood --max-steps 0 --out run");
    assert!(run.succeeds().stderr.contains("the head \"qa\" will not be in the trained model"));
    sandbox.train("--config run/job.toml --out again").succeeds();
    for file in ["encoder/weights.safetensors", "heads/mood/manifest.json"] {
        assert!(
            sandbox.read(&format!("run/model/{file}"))
                == sandbox.read(&format!("again/model/{file}"))
        );
    }
    assert!(
        sandbox.read("run/model/encoder/weights.safetensors")
            == sandbox.read("model/encoder/weights.safetensors")
    );
}

#[test]
fn labels_are_scored_before_an_order_and_can_be_ignored() {
    let sandbox = sandbox();
    sandbox
        .write("a.csv", "text_a,text_b,negative,label\nferry,ferry,snow,yes\nferry,dog,soup,no\n");
    sandbox.train("classify --model model --train a.csv --max-steps 0 --out first").succeeds();
    let weights = |run| sandbox.read(&format!("{run}/model/heads/classify/weights.safetensors"));
    sandbox.train("classify --model first/model --train a.csv --labels NO,YES --max-steps 0 --seed 1 --out run").succeeds();
    assert!(weights("run") == weights("first"));

    let predict =
        |flags: &str| sandbox.run(&format!("predict --model run/model --out out {flags}"), &[]);
    assert!(predict("--input a.csv").json()[0]["macro_f1"].is_number());
    sandbox.write("b.csv", "text_a,text_b,score\nferry,snow,12.7\n");
    predict("--input b.csv").fails(1, &["12.7"]);
    assert!(predict("--input b.csv --no-labels").json().is_empty());
}

#[test]
fn flags_and_keys_of_other_tasks_are_refused() {
    let sandbox = sandbox();
    let train = |words: &str| sandbox.train(&format!("{words} --model model --out run"));
    train("classify --train pairs.csv --crf")
        .fails(2, &["--crf does not apply to the task classify"]);
    train("tag --train words.conll --doc-stride 4")
        .fails(2, &["--doc-stride does not apply to the task tag"]);
    train("qa --train train.jsonl --pgd-rounds 5").fails(2, &["has no effect"]);
    train("qa --train train.jsonl --labels a,b").fails(2, &["--labels does not apply"]);
    train("--config job.toml --train pairs.csv")
        .fails(2, &["--train does not apply", "[tasks.NAME]"]);
    sandbox.write("job.toml", JOB.replace("ratio = 0.5", "epochs = 2"));
    train("--config job.toml").fails(2, &["job.toml, line 23", "no setting `epochs`"]);
}
