//! `evaluate`, `report.html`, and tables on a terminal.

use serde_json::json;

use super::{QUICK, dev_scores, sandbox, write_scenes};
use crate::sandbox::Sandbox;

fn page(sandbox: &Sandbox, folder: &str) -> String {
    String::from_utf8(sandbox.read(&format!("{folder}/report.html"))).unwrap()
}

#[test]
fn evaluate_gives_each_tasks_dev_score_from_its_model_and_from_its_predictions() {
    let sandbox = sandbox();
    for (task, file, score, predictions) in [
        ("qa", "train.jsonl", "f1", Some("predictions.json")),
        ("classify", "topics.tsv", "macro_f1", Some("predictions.jsonl")),
        ("match", "scored.csv", "spearman", Some("predictions.jsonl")),
        ("tag", "words.conll", "f1", Some("predictions.jsonl")),
        ("mlm", "texts.txt", "perplexity", None),
    ] {
        let dev =
            dev_scores(&sandbox, &format!("{task} --train {file} --dev {file} --max-steps 3"));
        let saved = predictions.map(|name| format!("--predictions out/{name} --out again"));
        for scored in ["--model run/model --out out".to_owned()].into_iter().chain(saved) {
            let scores =
                sandbox.run(&format!("evaluate --input {file} {scored}"), &[]).json().remove(0);
            crate::sandbox::assert_close(&scores[score], &dev[score]);
            assert!(page(&sandbox, scored.rsplit(' ').next().unwrap()).contains(score), "{task}");
        }
    }
    let evaluate = |flags: &str| sandbox.run(&format!("evaluate --input topics.tsv {flags}"), &[]);
    sandbox.write("few.jsonl", "{\"label\": \"fox\"}\n");
    evaluate("--predictions few.jsonl").fails(1, &["few.jsonl", "16"]);
    evaluate("--predictions few.jsonl --precision int8").fails(2, &["--precision does not apply"]);
    evaluate("").fails(2, &["--predictions", "--model"]);
}

#[test]
fn a_report_shows_the_errors_and_keeps_markup_as_text() {
    let sandbox = sandbox();
    write_scenes(
        &sandbox,
        "marked.jsonl",
        "",
        |thing, place| json!({"id": format!("<i>{thing} {place}"), "text": format!("<script>{place}</script>"), "label": format!("<b>{thing}")}),
    );
    sandbox
        .train(&format!("classify {QUICK} --train marked.jsonl --dev marked.jsonl --epochs 2"))
        .succeeds();
    sandbox.run("predict --model run/model --input marked.jsonl --out out", &[]).succeeds();
    assert!(page(&sandbox, "run").contains("<svg") && !page(&sandbox, "out").contains("<svg"));
    for page in ["run", "out"].map(|folder| page(&sandbox, folder)) {
        for shown in
            ["&lt;script&gt;oslo&lt;/script&gt;", "&lt;i&gt;", "&lt;b&gt;ferry", "onfusion"]
        {
            assert!(page.contains(shown), "{shown} in {page}");
        }
        assert!(
            ["<script", "<i>", "<b>", "src=", "href="].iter().all(|markup| !page.contains(markup)),
            "{page}"
        );
    }
    // Predictions without labels leave no earlier report behind.
    sandbox.run("predict --model run/model --input texts.txt --out out", &[]).succeeds();
    assert_eq!(sandbox.list("out"), ["predictions.jsonl"]);
}

#[cfg(target_os = "linux")]
#[test]
fn scores_are_a_table_on_a_terminal() {
    let sandbox = sandbox();
    let job = format!(
        "{} train classify {QUICK} --train topics.tsv --dev topics.tsv --max-steps 0",
        crate::sandbox::BINARY
    );
    let mut script = std::process::Command::new("script");
    script
        .args(["--quiet", "--return", "--command", &job, "/dev/null"])
        .current_dir(sandbox.path(""));
    let shown = crate::sandbox::Run::of(script.env("DIPTYCH_CACHE", sandbox.path("cache")))
        .succeeds()
        .stdout;
    let rows = Vec::from_iter(shown.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert!(
        rows.contains(&vec!["dev/labels", "precision", "recall", "f1", "support"])
            && !shown.contains('{'),
        "{shown}"
    );
}
