use serde_json::json;

use super::{QUICK, dev_scores, number, sandbox};
use crate::sandbox::Sandbox;

const COMPUTING: &str = "computing the teacher's outputs";

fn train_teacher(sandbox: &Sandbox, job: &str) {
    sandbox.train(&format!("{QUICK} --epochs 20 --dropout 0 {job} --out teacher")).succeeds();
}

#[test]
fn a_student_learns_from_unlabelled_text_and_the_teacher_runs_once() {
    let sandbox = sandbox();
    for (task, labelled, score) in
        [("classify", "topics.tsv", "accuracy"), ("tag", "words.conll", "f1")]
    {
        train_teacher(&sandbox, &format!("{task} --train {labelled}"));
        super::write_scenes(&sandbox, "plain.txt", "", |thing, place| match task {
            "tag" => format!("{thing} in {}", place.rsplit(' ').next().unwrap()),
            _ => format!("a {thing} in {place}"),
        });
        let job = format!("{task} --train plain.txt --dev {labelled} --teacher teacher/model");
        assert!(
            sandbox
                .train(&format!("{job} {QUICK} --max-steps 0"))
                .succeeds()
                .stderr
                .contains(COMPUTING)
        );
        let run = sandbox.train(&format!("{job} {QUICK} --epochs 25 --dropout 0 --temperature 1"));
        assert!(!run.stderr.contains(COMPUTING), "{run:?}");
        assert_eq!(run.json()[0]["dev"][score], 100.0, "{task}");
    }
}

#[test]
fn questions_need_no_answers_and_an_embedder_no_pairs() {
    let sandbox = sandbox();
    sandbox.write(
        "open.jsonl",
        json!({"question": "who left", "context": "the ferry left at dawn"}).to_string(),
    );
    let job = "qa --train train.jsonl --unlabelled open.jsonl --teacher model --max-seq-length 32";
    sandbox
        .train(&format!("{job} {QUICK} --epochs 1 --batch-size 32 --write-batches batches.jsonl"))
        .succeeds();
    assert_eq!(sandbox.json("batches.jsonl")["input_word_ids"].as_array().unwrap().len(), 25);

    train_teacher(&sandbox, "embed --train pairs.csv");
    let dev = dev_scores(
        &sandbox,
        "embed --train texts.txt --dev texts.txt --teacher teacher/model --epochs 10",
    );
    assert!(
        number(&dev["teacher_cosine"]) > number(&dev["before_training"]["teacher_cosine"]),
        "{dev}"
    );
}

#[test]
fn spread_layers_are_evenly_spaced_ones_of_the_starting_model() {
    let sandbox = sandbox().with_family("bert");
    // A third layer, which is a copy of the first.
    let file = sandbox.read("bert/model.safetensors");
    let mut tensors = safetensors::SafeTensors::deserialize(&file).unwrap().tensors();
    let first = tensors.iter().filter(|(name, _)| name.contains("layer.0."));
    tensors.extend(Vec::from_iter(
        first.map(|(name, it)| (name.replace("layer.0.", "layer.2."), it.clone())),
    ));
    sandbox.write("bert/model.safetensors", safetensors::serialize(tensors, None).unwrap());
    let mut config = sandbox.json("bert/config.json");
    config["num_hidden_layers"] = json!(3);
    sandbox.write("bert/config.json", config.to_string());
    let layer = |model: &str, index: usize| {
        let file = sandbox.read(&format!("{model}/encoder/weights.safetensors"));
        let tensors = safetensors::SafeTensors::deserialize(&file).unwrap();
        tensors.tensor(&format!("layers.{index}.attention.qkv.weight")).unwrap().data().to_vec()
    };
    sandbox.run("import bert --out whole", &[]).succeeds();
    let job =
        format!("classify {QUICK} --model whole --train topics.tsv --max-steps 0 --num-layers 2");
    for (flag, second) in [("", 1), ("--spread-layers", 2)] {
        sandbox.train(&format!("{job} {flag}")).succeeds();
        assert!(
            [layer("run/model", 0), layer("run/model", 1)]
                == [layer("whole", 0), layer("whole", second)]
        );
    }
}

#[test]
fn a_teacher_that_does_not_fit_is_refused_before_the_first_step() {
    let sandbox = sandbox().with_family("roberta");
    sandbox.write("moods.tsv", "text\tlabel\na fine day\tgood\nsnow\tbad\n");
    sandbox.train("classify --model model --train moods.tsv --max-steps 0 --out moods").succeeds();
    sandbox
        .train("tag --model roberta --train words.conll --max-steps 0 --out other-tokens")
        .succeeds();
    for (job, phrase) in [
        ("classify --train topics.tsv --teacher moods/model", "label"),
        ("classify --train scored.csv --teacher moods/model", "the teacher moods/model"),
        ("classify --train topics.tsv --teacher model", "no head of the kind"),
        ("tag --train words.conll --teacher other-tokens/model", "other tokens"),
        ("qa --train train.jsonl --teacher roberta", "other tokens"),
        (
            "embed --train triplets.jsonl --teacher model --loss margin-mse",
            "no head that scores a pair",
        ),
        ("classify --train moods.tsv --teacher moods/model --teacher-weight 2", "teacher_weight"),
    ] {
        sandbox.train(&format!("{job} {QUICK}")).fails(1, &[phrase]);
        assert_eq!(sandbox.log_length("run"), 0);
    }
    sandbox
        .train(&format!("classify {QUICK} --train moods.tsv --temperature 2"))
        .fails(2, &["there is no teacher"]);
}
