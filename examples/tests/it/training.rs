//! Runs the training examples on a tiny model and made-up questions.

use std::path::Path;
use std::process::Command;

use diptych::qa::QuestionAnswerer;
use diptych_proptests::repository_path;

/// Runs `command` with an empty cache and no other environment, so that it can find no runtime.
fn printed_by(command: &mut Command, scratch: &Path) -> String {
    let output = command.env_clear().env("DIPTYCH_CACHE", scratch.join("cache")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs `program` on the model, `files` copies of the questions' path, and the folder `out` in `scratch`.
fn train(program: &str, files: usize, scratch: &Path) -> String {
    let mut command = Command::new(program);
    command.arg(repository_path("artifacts/v1")).args(vec![
        repository_path(
            "artifacts/job-v1/train.jsonl"
        );
        files
    ]);
    command.arg(scratch.join("out"));
    printed_by(&mut command, scratch)
}

#[test]
fn fine_tune_trains_and_answers_and_has_nothing_left_to_do_a_second_time() {
    let scratch = tempfile::tempdir().unwrap();
    let [first, second] =
        [(); 2].map(|()| train(env!("CARGO_BIN_EXE_fine_tune"), 2, scratch.path()));
    assert!(first.contains("step 2 of 2: loss ") && first.contains("\nanswer: "), "{first}");
    assert!(second.starts_with("dev F1 ") && first.ends_with(&second), "{second}");
}

#[test]
fn own_training_loop_saves_a_model_that_gets_its_question_right() {
    let scratch = tempfile::tempdir().unwrap();
    let printed = train(env!("CARGO_BIN_EXE_own_training_loop"), 1, scratch.path());
    assert!(printed.starts_with("training 26 of 33 variables\n"), "{printed}");
    let answerer = QuestionAnswerer::load(scratch.path().join("out")).unwrap();
    let prediction = answerer
        .answer("Where is the ferry?", "The ferry is at oslo. Snow fell early. It was cold.")
        .unwrap();
    assert_eq!(prediction.answer().unwrap().text(), "oslo", "{printed}");
}

/// Trains `program`'s own backbone to tell travel from weather, and then gives it `texts`.
fn train_backbone(program: &str, texts: &[&str]) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("train.csv");
    let rows = "The ferry left at dawn.,travel\nWhere is the ferry?,travel\nSnow fell early.,weather\nIt was cold.,weather\n";
    std::fs::write(&file, format!("text,label\n{rows}")).unwrap();
    let mut command = Command::new(program);
    command.args([repository_path("artifacts/v1"), file, scratch.path().join("out")]).args(texts);
    printed_by(&mut command, scratch.path())
}

#[test]
fn pre_norm_backbone_learns_embeddings_that_tell_the_classes_apart() {
    let texts = ["Snow fell early.", "It was cold.", "Where is the ferry?"];
    let printed = train_backbone(env!("CARGO_BIN_EXE_pre_norm_backbone"), &texts);
    let cosine = |line: &str| line.split(' ').next().unwrap().parse::<f32>().unwrap();
    let cosines = Vec::from_iter(printed.lines().map(cosine));
    assert!(cosines.len() == 2 && cosines[0] > 0.8 && cosines[1] < 0.0, "{printed}");
}

#[test]
fn own_backbone_learns_its_classes_with_its_own_optimizer() {
    for (text, label) in [("Snow fell early.", "weather\n"), ("Where is the ferry?", "travel\n")] {
        assert_eq!(train_backbone(env!("CARGO_BIN_EXE_own_backbone"), &[text]), label);
    }
}

#[test]
fn own_head_gives_each_text_its_topics() {
    let scratch = tempfile::tempdir().unwrap();
    let printed = train(env!("CARGO_BIN_EXE_own_head"), 0, scratch.path());
    let topics = Vec::from_iter(printed.lines().map(|line| line.split_once(". ").unwrap().1));
    assert_eq!(topics, [r#"["travel"]"#, r#"["weather"]"#, r#"["travel", "weather"]"#, "[]"]);
}
