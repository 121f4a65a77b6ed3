//! Runs the training examples on a tiny model and made-up questions.

use std::path::Path;
use std::process::Command;

use diptych::hub::Runtime;
use diptych::qa::QuestionAnswerer;
use diptych_proptests::repository_path;

/// Runs `program` on the model, `files` copies of the questions' path, and the folder `out` in `scratch`.
fn train(program: &str, files: usize, scratch: &Path) -> String {
    let mut command = Command::new(program);
    command.arg(repository_path("artifacts/v1")).args(vec![
        repository_path(
            "artifacts/job-v1/train.jsonl"
        );
        files
    ]);
    run(command.arg(scratch.join("out")), scratch)
}

fn run(command: &mut Command, scratch: &Path) -> String {
    let output = command
        .env("DIPTYCH_CACHE", scratch.join("cache"))
        .env("TENSORFLOW_DIR", Runtime::TensorFlow.ensure().unwrap().parent().unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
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

#[test]
fn own_head_learns_its_topics_and_predicts_from_the_saved_model() {
    let scratch = tempfile::tempdir().unwrap();
    let printed = train(env!("CARGO_BIN_EXE_own_head"), 0, scratch.path());
    let topics = Vec::from_iter(printed.lines().map(|line| line.split_once(". ").unwrap().1));
    assert_eq!(topics, [r#"["travel"]"#, r#"["weather"]"#, r#"["travel", "weather"]"#, "[]"]);
}

#[test]
fn own_backbone_trains_a_classifier_with_its_own_optimizer() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("train.tsv");
    let rows =
        "the ferry left\tsea\nsnow fell\tland\nthe ferry is at oslo\tsea\nit was cold\tland\n";
    std::fs::write(&file, format!("text\tlabel\n{rows}")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_own_backbone"));
    command.arg(repository_path("artifacts/v1")).arg(file).arg(scratch.path().join("out"));
    assert_eq!(run(command.arg("ferry"), scratch.path()), "sea\n");
}
