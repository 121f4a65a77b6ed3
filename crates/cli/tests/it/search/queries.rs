//! What `search` takes and prints.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc::channel;
use std::time::Duration;

use serde_json::{Value, json};

use super::support::{DOCUMENTS, index, indexed, search, slice_of, sources, with_notes};

#[test]
fn every_hit_is_the_slice_of_its_source_that_it_names() {
    let sandbox = indexed("--embedder model");
    for (flags, scores) in [
        ("--lexical-only", [false, false]),
        ("", [true, false]),
        ("--reranker reranker", [true, true]),
    ] {
        let hits = search(&sandbox, flags, "ferry");
        assert_eq!(sources(&hits).len(), DOCUMENTS.len());
        for hit in &hits {
            assert_eq!(hit["text"], slice_of(&sandbox, hit));
            assert_eq!(hit.as_object().unwrap().keys().next().unwrap(), "query_index");
            assert_eq!(["vector_score", "reranker_score"].map(|name| hit[name].is_f64()), scores);
        }
        assert!(hits.is_sorted_by(|a, b| a["score"].as_f64() >= b["score"].as_f64()));
        assert_eq!(search(&sandbox, &format!("{flags} --top-k 2"), "ferry"), hits[..2]);
    }
}

#[test]
fn english_is_stemmed_and_chinese_needs_no_spaces() {
    let sandbox = indexed("");
    let hits = search(&sandbox, "", "Selling a TICKET");
    assert!(hits.len() == 1 && hits[0]["heading"].as_str().unwrap().ends_with("Tickets"));
    assert_eq!(sources(&search(&sandbox, "", "图书馆哪天闭馆？")), ["notes/zh.txt"]);
    let run = sandbox.run("search --index index --query walrus", &[]).succeeds();
    assert!(run.stdout.is_empty() && run.stderr.contains("no passage"), "{run:?}");
}

#[test]
fn query_syntax_is_text() {
    let sandbox = indexed("");
    for query in ["-dawn +oslo", "\"dawn oslo", "dawn NOT oslo", "dawn:(oslo*", "[dawn TO oslo]^9~"]
    {
        let hits = search(&sandbox, "", query);
        assert_eq!(sources(&hits), ["notes/page.html", "notes/plain.txt"], "{query}");
    }
    assert!(search(&sandbox, "", "*").is_empty());
}

#[test]
fn a_file_of_queries_gives_each_query_s_own_hits() {
    let sandbox = indexed("--embedder model");
    let squad = json!({"data": [{"paragraphs": [{"context": "", "qas": [
        {"id": "a", "question": "snow"}, {"id": "b", "question": "dawn"},
    ]}]}]});
    for (name, content, flags, has_ids) in [
        ("lines.txt", "snow\r\n\r\ndawn\r\n", "", false),
        (
            "queries.jsonl",
            "{\"id\": \"a\", \"query\": \"snow\"}\n{\"id\": \"b\", \"query\": \"dawn\"}",
            "",
            true,
        ),
        ("own.csv", "key,asked\na,snow\nb,dawn\n", "--text-column asked --id-column key", true),
        ("bare.tsv", "a\tsnow\nb\tdawn\n", "--id-column 1 --text-column 2", true),
        ("bare.csv", "a,snow\nb,dawn\n", "--id-column 1 --text-column 2 --header=false", true),
        ("named.csv", "id,query\na,snow\nb,dawn\n", "--id-column 1 --text-column 2", true),
        ("squad.json", &squad.to_string(), "", true),
    ] {
        let mut expected = Vec::new();
        for (index, (id, query)) in [("a", "snow"), ("b", "dawn")].into_iter().enumerate() {
            for mut hit in search(&sandbox, "--top-k 2", query) {
                hit["query_index"] = index.into();
                if has_ids {
                    hit["query_id"] = id.into();
                }
                expected.push(hit);
            }
        }
        sandbox.write(name, content);
        let words = format!("search --index index --top-k 2 --input {name} {flags}");
        assert_eq!(sandbox.run(&words, &[]).json(), expected, "{name}");
    }
}

#[test]
fn a_file_of_lines_refuses_a_choice_of_columns() {
    let sandbox = indexed("");
    sandbox.write("in.txt", "snow\n");
    for (command, flag) in [("search", "--id-column"), ("predict --model model", "--label-column")]
    {
        let words = format!("{command} --index index --input in.txt {flag} key");
        sandbox.run(&words, &[]).fails(1, &[flag, "a question on each line"]);
    }
}

#[test]
fn the_reranker_warns_once_of_passages_that_are_too_long() {
    let sandbox = with_notes();
    sandbox.write("notes/long.txt", "The ferry left at dawn and ".repeat(30));
    index(&sandbox, "notes");
    sandbox.write("in.txt", "ferry\n".repeat(70));
    let run = sandbox.run("search --index index --input in.txt --reranker reranker", &[]);
    assert_eq!(run.succeeds().stderr.matches("--passage-words").count(), 1);
}

#[test]
fn a_bad_query_is_named_after_the_hits_before_it() {
    let sandbox = indexed("");
    for bad in [json!({"id": 2}), json!({"query": " "}), json!({"query": "snow ".repeat(4000)})] {
        let good = json!({"query": "dawn"});
        sandbox.write("in.jsonl", format!("{good}\n{bad}\n{good}\n"));
        let words = "search --index index --input in.jsonl";
        assert_eq!(
            sandbox.run(words, &[]).fails(1, &["in.jsonl", "line 2"]).stdout.lines().count(),
            1
        );
        let hits = sandbox.run(words, &["--skip-invalid"]).json();
        assert_eq!(
            json!(Vec::from_iter(hits.iter().map(|hit| &hit["query_index"]))),
            json!([0, 2])
        );
    }
}

#[test]
fn a_pipe_is_answered_line_by_line_and_a_closed_one_ends_quietly() {
    let sandbox = indexed("");
    for (words, index) in [
        ("search --top-k 1", "query_index"),
        ("predict --model model --allow-no-answer=false", "index"),
    ] {
        let mut command = sandbox.command(&format!("{words} --quiet --index index --input -"), &[]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (child.stdout.take().unwrap(), channel());
        std::thread::spawn(move || {
            BufReader::new(output).lines().try_for_each(|line| sender.send(line).ok())
        });
        let mut input = child.stdin.take().unwrap();
        for number in 0..3 {
            input.write_all(b"Where is the ferry?\n").unwrap();
            let line = lines.recv_timeout(Duration::from_secs(120)).expect(words).unwrap();
            assert_eq!(serde_json::from_str::<Value>(&line).unwrap()[index], number);
        }
        drop(input);
        assert!(child.wait().unwrap().success(), "{words}");

        sandbox.write("in.txt", "Where is the ferry?\n");
        let (_, closed) = std::io::pipe().unwrap();
        let mut command =
            sandbox.command(&format!("{words} --quiet --index index --input in.txt"), &[]);
        let output = command.stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{words}");
    }
}

#[test]
fn a_flag_that_would_do_nothing_is_wrong_usage() {
    let sandbox = indexed("");
    sandbox.write("in.txt", "Where?\n");
    let (search, answer) =
        ("search --index index --query snow", "answer --model model --question Where?");
    let (from_index, predict) =
        (&format!("{answer} --index index"), "predict --model model --input in.txt");
    for (command, flags) in [
        ("index --out other notes", "--passage-words 0"),
        ("index --out other notes", "--glob {a"),
        ("index --out index", "--precision int8"),
        ("index --out index --rebuild", "--precision int8"),
        ("serve --index index --search-only --port 0", "--max-batch-tokens 64"),
        ("search --index index", "--query="),
        (search, "--input in.txt"),
        (search, "--top-k 0"),
        (search, "--top-k 1001"),
        (search, "--rerank-depth 5"),
        (search, "--lexical-only --embedder model"),
        (search, "--text-column body"),
        (search, "--skip-invalid"),
        (search, "--precision int8"),
        (answer, "--passages 3 --context Snow"),
        (answer, "--reranker --context Snow"),
        (answer, "--lexical-only --context Snow"),
        (answer, "--top-k 2 --context Snow"),
        (from_index, "--context Snow"),
        (from_index, "--context-file in.txt"),
        (from_index, "--encoding gb18030"),
        (from_index, "--show-hits"),
        (from_index, "--top-k 2 --json"),
        (predict, "--show-hits"),
        (predict, "--embedder model"),
        (predict, "--top-k 2 --index index"),
        (predict, "--text-b-column context --index index"),
        (predict, "--tag-scheme iob2 --index index"),
        ("predict --model model Where? Oslo", "--pairs --index index"),
    ] {
        let flag = flags.split([' ', '=']).next().unwrap();
        assert_eq!(sandbox.run(&format!("{command} {flags}"), &[]).fails(2, &[flag]).stdout, "");
    }
}

#[test]
fn a_mistyped_index_or_file_is_reported_before_a_model_is_sought() {
    let sandbox = indexed("");
    for (words, mistake) in [
        ("search --query snow --reranker --index idnex", "idnex"),
        ("search --query snow --reranker --index notes", "notes"),
        ("search --reranker --index index --input qeuries.txt", "qeuries.txt"),
        ("answer --question Where? --index idnex", "idnex"),
        ("predict Where? --index idnex", "idnex"),
        ("predict --index index --input qeuries.txt", "qeuries.txt"),
        // The sandbox is offline, so these name the default models.
        ("search --query snow --index index --reranker", diptych::search::DEFAULT_RERANKER),
        ("answer --question Where? --index index", diptych::search::DEFAULT_READER),
        ("predict Where? --index index", diptych::search::DEFAULT_READER),
    ] {
        sandbox.run(words, &[]).fails(1, &[mistake]);
    }
}
