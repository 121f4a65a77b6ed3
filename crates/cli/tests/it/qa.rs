//! `answer`, `predict` and `evaluate`.

use std::process::Command;

use serde_json::json;

use crate::sandbox::{BINARY, Run, Sandbox, numbers};

#[test]
fn the_answer_is_the_span_that_transformers_logits_favour() {
    let sandbox = Sandbox::new().with_family("bert");
    let (question, context) = ("药店在哪里？", "药店在邮局对面。");
    let recorded = sandbox.json("bert/expected.json");
    let case =
        recorded["cases"].as_array().unwrap().iter().find(|case| case["text"] == question).unwrap();
    // Each character is a token, and the context follows [CLS], the question and [SEP].
    let [starts, ends] =
        ["start_logits", "end_logits"].map(|name| numbers(&case[name]).split_off(8));
    let spans = (0..8).flat_map(|start| (start..8).map(move |last| (start, last)));
    let (start, last) = spans
        .max_by(|a, b| (starts[a.0] + ends[a.1]).total_cmp(&(starts[b.0] + ends[b.1])))
        .unwrap();
    let part = |from, to| context.chars().take(to).skip(from).collect::<String>();
    let text = part(start, last + 1);

    let arguments = ["--question", question, "--context", context];
    let result = &sandbox.run("answer --model bert --json --n-best-size 5", &arguments).json()[0];
    let answer = &result["answer"];
    assert_eq!(
        json!([answer["text"], answer["start"], answer["end"]]),
        json!([text, start, last + 1])
    );
    assert_eq!((&result["n_best"][0], result["n_best"].as_array().unwrap().len()), (answer, 5));

    let shown = sandbox.run("answer --model bert", &arguments).succeeds().stdout;
    let expected =
        format!("{text}\n\n{}[{text}]{}\nprobability 0.", part(0, start), part(last + 1, 8));
    assert!(shown.starts_with(&expected), "{shown}");
}

#[test]
fn a_long_context_comes_from_a_file_and_windows_are_checked() {
    let sandbox = Sandbox::new();
    let context = "Snow fell on the café.\r\n".repeat(100);
    sandbox.write("story.txt", &context);
    let answer = |rest| {
        sandbox.run("answer --model model --question Where? --context-file story.txt --json", rest)
    };
    for span in answer(&["--max-seq-length=32"]).json()[0]["n_best"].as_array().unwrap() {
        let [start, end] = ["start", "end"].map(|name| span[name].as_u64().unwrap() as usize);
        assert_eq!(span["text"], context.chars().take(end).skip(start).collect::<String>());
    }
    answer(&["--max-seq-length=32", "--doc-stride=28"]).fails(1, &["28", "27"]);
    answer(&["--max-seq-length=600"]).fails(1, &["512"]);
    assert!(answer(&["--null-score-diff-threshold", "-1000"]).json()[0]["answer"].is_null());
    assert!(answer(&["--allow-no-answer"]).json()[0]["no_answer_probability"].is_number());
}

#[test]
fn predict_writes_its_files_and_evaluate_agrees() {
    let sandbox = Sandbox::new();
    // A context of one token leaves even a random model no choice.
    sandbox.write(
        "dev.csv",
        "id,question,context,answer\nright,Where?,Oslo,Oslo\nwrong,When?,dawn,Tuesday\n",
    );
    let printed = sandbox
        .run("predict --model model --input dev.csv --out run --max-answer-length 1", &[])
        .json();
    assert_eq!(sandbox.json("run/predictions.json"), json!({"right": "Oslo", "wrong": "dawn"}));
    assert_eq!(sandbox.json("run/nbest_predictions.json")["right"][0]["text"], "Oslo");
    assert!(sandbox.json("run/null_odds.json")["wrong"].is_number());
    assert_eq!(printed, [sandbox.json("run/metrics.json")]);

    let evaluate = |rest| {
        sandbox.run("evaluate --input dev.csv --predictions run/predictions.json", rest).json()
    };
    let report = &evaluate(&[])[0];
    assert_eq!(report, &printed[0]);
    assert_eq!(
        json!([report["exact_match"], report["f1"], report["total"]]),
        json!([50.0, 50.0, 2])
    );
    assert_eq!(evaluate(&["--metric=cmrc"])[0]["metric"], "cmrc");
}

#[test]
fn unlabelled_questions_get_answers_and_no_metrics() {
    let sandbox = Sandbox::new();
    sandbox.write("ask.jsonl", r#"{"id": 7, "question": "Where?", "context": "Oslo"}"#);
    assert_eq!(
        sandbox.run("predict --model model --input ask.jsonl --out run", &[]).succeeds().stdout,
        ""
    );
    assert_eq!(sandbox.json("run/predictions.json"), json!({"7": "Oslo"}));
    assert!(!sandbox.path("run/metrics.json").exists());
    sandbox
        .run("evaluate --input ask.jsonl --predictions run/predictions.json", &[])
        .fails(1, &["ask.jsonl"]);
}

#[test]
#[ignore = "needs the default model from huggingface.co"]
fn the_default_model_answers_with_no_set_up() {
    let context =
        "It snowed all night. The ferry to Bergen leaves at dawn. Tickets are sold on board.";
    let mut command = Command::new(BINARY);
    command.args(["answer", "--question", "Where are tickets sold?", "--context", context]);
    let shown = Run::of(&mut command).succeeds().stdout;
    assert!(shown.starts_with("on board\n\nTickets are sold [on board].\n"), "{shown}");
}

#[test]
fn allowing_no_answer_without_unanswerable_questions_draws_a_warning_in_training() {
    let sandbox = Sandbox::new().with_questions();
    let warns = |flags| {
        let run =
            sandbox.train(&format!("qa --model model --train train.jsonl --max-steps 1 {flags}"));
        run.succeeds().stderr.contains("not trained to abstain")
    };
    assert!(warns("--out on --allow-no-answer") && !warns("--out off"));
}
