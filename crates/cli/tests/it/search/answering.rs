//! `answer --index` and `predict --index`.

use std::fs;

use serde_json::{Value, json};

use super::support::{DOCUMENTS, index, indexed, search, slice_of, sources, with_notes};
use crate::sandbox::Sandbox;

const READER: &str = "--model model --allow-no-answer=false --index index";
const QUESTION: &str = "Where is the ferry?";

fn answer(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.run(&format!("answer {READER} {flags} --question"), &[QUESTION]).succeeds().stdout
}

fn prediction(sandbox: &Sandbox, flags: &str) -> Value {
    serde_json::from_str(&answer(sandbox, &format!("--json {flags}"))).unwrap()
}

#[test]
fn every_answer_is_the_slice_of_its_source_that_it_names() {
    let sandbox = with_notes();
    for (name, text) in DOCUMENTS {
        let source = format!("notes/{name}");
        index(&sandbox, &source);
        let found = prediction(&sandbox, "--n-best-size 200");
        let spans = found["n_best"].as_array().unwrap();
        assert_eq!((sources(spans), &found["answer"]), (vec![&*source], &spans[0]));
        spans.iter().for_each(|span| assert_eq!(span["text"], slice_of(&sandbox, span)));
        let has_crlf = spans.iter().any(|span| span["text"].as_str().unwrap().contains("\r\n"));
        assert_eq!(has_crlf, text.contains("\r\n"), "{name}");
    }
}

#[test]
fn the_range_of_an_answer_covers_the_markup_inside_it() {
    let sandbox = Sandbox::new();
    sandbox.write("page.html", "<p>Café: the <b>old</b> ferry &amp; the <i>snow</i>.</p>");
    sandbox.write("page.md", "Café: the **new** ferry \\& the [town](town.md).");
    for (file, text, markup) in [
        ("page.html", "old ferry & the", "old</b> ferry &amp; the"),
        ("page.md", "new ferry & the", "new** ferry \\& the"),
    ] {
        index(&sandbox, file);
        let found = prediction(&sandbox, "--n-best-size 200");
        let span = found["n_best"].as_array().unwrap().iter().find(|span| span["text"] == text);
        assert!(slice_of(&sandbox, span.expect(text)).contains(markup), "{span:?}");
    }
}

#[test]
fn a_person_sees_the_answer_its_place_and_its_sentence() {
    let sandbox = Sandbox::new();
    sandbox.write("guide.md", "# Boats\n\nSnow fell.\nThe ferry left at dawn.\n");
    index(&sandbox, "guide.md");
    let found = prediction(&sandbox, "");
    let shown = |rank: usize| {
        let span = &found["n_best"][rank];
        let text = span["text"].as_str().unwrap().replace('\n', " ");
        (format!("guide.md:{}  Boats", span["line"]), format!("[{text}]"), text)
    };
    let output = answer(&sandbox, "--top-k 2");
    let (lines, best, next) = (Vec::from_iter(output.lines()), shown(0), shown(1));
    assert_eq!((lines.len(), &lines[..3]), (10, &[&best.2, "", &best.0][..]), "{output}");
    assert_eq!(lines[6..8], [format!("2. {}", next.2), next.0]);
    assert!(lines[3].contains(&best.1) && lines[8].contains(&next.1), "{output}");
    assert_eq!(Vec::from_iter(answer(&sandbox, "").lines()), lines[..5]);

    // More than the usual n-best list, though some of the 40 spans merge.
    assert!(answer(&sandbox, "--top-k 40").contains("\n21. "));
    let unmatched = sandbox.run("answer --model model --index index --question Walrus?", &[]);
    assert!(unmatched.succeeds().stdout.starts_with("(no answer)\n"));
}

#[test]
fn a_source_that_changed_is_reported() {
    let sandbox = indexed("");
    index(&sandbox, "notes/plain.txt");
    let report = || {
        let (hit, span) = (search(&sandbox, "", QUESTION).remove(0), prediction(&sandbox, ""));
        assert_eq!(hit["stale"], span["answer"]["stale"]);
        let note =
            answer(&sandbox, "").lines().find(|line| line.starts_with("note:")).map(String::from);
        (hit["stale"].clone(), note.unwrap_or_default())
    };
    // A file that was only saved again has not changed.
    sandbox.write("notes/plain.txt", sandbox.read("notes/plain.txt"));
    assert_eq!(report(), (Value::Null, String::new()));
    sandbox.write("notes/plain.txt", "The ferry sank.");
    let (stale, note) = report();
    assert!(stale == "changed" && note.contains("notes/plain.txt has changed"), "{stale} {note}");
    fs::remove_file(sandbox.path("notes/plain.txt")).unwrap();
    let (stale, note) = report();
    assert!(stale == "missing" && note.contains("notes/plain.txt is gone"), "{stale} {note}");
}

#[cfg(unix)]
#[test]
fn control_characters_in_a_document_or_its_name_never_reach_the_terminal() {
    let (sandbox, steering) = (Sandbox::new(), "\u{1b}[2J\u{9b}31m\u{202e}");
    fs::create_dir(sandbox.path("notes")).unwrap();
    let record =
        json!({"id": steering, "title": steering, "text": format!("The ferry{steering} left.")});
    sandbox.write(&format!("notes/a\nb{steering}.jsonl"), record.to_string());
    index(&sandbox, "notes");
    let hits = sandbox.run("search --index index --query ferry", &[]).succeeds().stdout;
    for output in [hits, answer(&sandbox, "--top-k 9"), answer(&sandbox, "--json --show-hits")] {
        assert!(output.contains("notes/a\\nb"), "{output:?}");
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
    }
}

#[test]
fn the_reader_reads_the_hits_that_search_lists() {
    let sandbox = indexed("--embedder model");
    for flags in ["", "--lexical-only", "--reranker reranker --rerank-depth 3"] {
        let mut hits = search(&sandbox, &format!("{flags} --top-k 2"), QUESTION);
        hits.iter_mut().for_each(|hit| drop(hit.as_object_mut().unwrap().remove("query_index")));
        let found = prediction(&sandbox, &format!("{flags} --passages 2 --show-hits"));
        assert_eq!(found["hits"], json!(hits), "{flags}");
    }
}

#[test]
fn predict_answers_as_answer_does_and_scores_the_retrieval_too() {
    let sandbox = indexed("");
    let expected = prediction(&sandbox, "");
    let best = &expected["answer"]["text"];
    let questions = [("right", best), ("wrong", &json!("walrus"))]
        .map(|(id, answer)| json!({"id": id, "question": QUESTION, "answer": answer}).to_string());
    sandbox.write("questions.jsonl", questions.join("\n"));

    let from_file = sandbox.run(&format!("predict {READER} --input questions.jsonl"), &[]).json();
    let from_arguments = sandbox.run(&format!("predict {READER}"), &[QUESTION, QUESTION]).json();
    for lines in [&from_file, &from_arguments] {
        assert_eq!((lines.len(), &lines[1]["index"]), (2, &json!(1)));
        assert_eq!(lines[1]["n_best"], expected["n_best"]);
    }
    assert_eq!(from_file[1]["id"], "wrong");

    let words = format!("predict {READER} --input questions.jsonl --out out --show-hits");
    let printed = sandbox.run(&words, &[]).json();
    assert_eq!(printed, [sandbox.json("out/metrics.json")]);
    assert_eq!(printed[0]["recall_at_k"], 50.0);
    assert_eq!(sandbox.json("out/predictions.json"), json!({"right": best, "wrong": best}));
    assert_eq!(sandbox.json("out/hits.json")["right"].as_array().unwrap().len(), 5);
    sandbox
        .run(&format!("predict {READER} --input out/hits.json --out out"), &[])
        .fails(2, &["would destroy"]);
}
