//! `serve` as a process: its flags, its two outputs and its signals. The crate `serve` tests the routes.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::background::Background;
use crate::sandbox::{BINARY, Run, Sandbox, assert_close, lend_runtime};

/// The server, once it is ready, with its line.
fn start(command: &mut Command) -> (Background, Value) {
    let mut server = Background::start(command.args(["--port", "0"]));
    match serde_json::from_str(&server.wait_for_line()) {
        Ok(ready) => (server, ready),
        Err(_) => panic!("{:?}", server.finish()),
    }
}

/// The status and the body of the reply.
fn post(ready: &Value, path: &str, key: &str, body: &Value) -> (u16, Value) {
    let mut stream =
        TcpStream::connect(ready["url"].as_str().unwrap().trim_start_matches("http://")).unwrap();
    let (body, mut reply) = (body.to_string(), String::new());
    let headers = format!(
        "authorization: Bearer {key}\r\nconnection: close\r\ncontent-length: {}",
        body.len()
    );
    stream
        .write_all(format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes())
        .unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (
        reply[9..12].parse().unwrap(),
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap(),
    )
}

#[test]
fn it_prints_one_line_logs_each_request_without_its_secrets_and_stops_cleanly() {
    let sandbox = Sandbox::new().with_family("bert");
    let mut command = sandbox.command("serve --model reader=model bert", &[]);
    let (server, ready) = start(command.env("DIPTYCH_API_KEY", "the-key"));
    assert!(ready["url"].as_str().unwrap().starts_with("http://127.0.0.1:"));
    assert_eq!(ready["models"], json!(["reader", "bert"]));

    // A spelled-out special token makes the library warn, elsewhere with an excerpt.
    let text = "private [SEP] private";
    let question = json!({"inputs": {"question": text.repeat(40), "context": text}});
    for (path, key, body, status) in [
        ("/models/reader", "the-key", question, 200),
        ("/embed?private", "the-key", json!({"inputs": text}), 200),
        ("/embed", "private-key", json!({"inputs": text}), 401),
        ("/embed", "the-key", json!({"inputs": "a", "dimensions": text}), 422),
        ("/models/private", "the-key", json!({"inputs": text}), 404),
        ("/private", "the-key", json!({}), 404),
    ] {
        assert_eq!(post(&ready, path, key, &body).0, status, "{path}");
    }
    server.signal("TERM");
    let run = server.finish().succeeds();
    assert_eq!(run.stdout.lines().count(), 1);
    assert_eq!(run.stderr.lines().filter(|line| line.starts_with("POST ")).count(), 6, "{run:?}");
    assert!(
        run.stderr.contains("model=reader inputs=1") && run.stderr.contains("truncated=1"),
        "{run:?}"
    );
    assert!(
        !["private", "the-key", "no API key"].iter().any(|it| run.stderr.contains(it)),
        "{run:?}"
    );
}

#[test]
fn it_serves_an_index_as_the_commands_search_it_and_reports_a_bad_update_once() {
    let sandbox = Sandbox::new().with_family("roberta");
    sandbox.write(
        "ferry.md",
        "# Ferry\n\nThe private ferry left oslo.\n\n# Fox\n\nThe fox is in town.\n",
    );
    let index =
        |flags: &str| sandbox.run(&format!("index ferry.md --out index {flags}"), &[]).succeeds();
    index("--embedder roberta");
    let (server, ready) =
        start(&mut sandbox.command("serve --index index --model model --passages 1", &[]));
    assert_eq!(ready["models"], json!(["model"]));

    let (text, line) =
        ("private [SEP] ferry", |run: Run| serde_json::from_str::<Value>(&run.stdout).unwrap());
    let mut hit = line(sandbox.run("search --index index --top-k 1 --query", &[text]).succeeds());
    hit.as_object_mut().unwrap().remove("query_index");
    let answer =
        sandbox.run("answer --index index --model model --passages 1 --json --question", &[text]);
    assert_eq!(
        post(&ready, "/ask", "", &json!({"question": text})),
        (200, line(answer.succeeds()))
    );
    let search_twice = || {
        for _ in 0..2 {
            let reply = post(&ready, "/search", "", &json!({"query": text, "top_k": 1}));
            assert_eq!(reply, (200, json!({"hits": [hit]})));
        }
    };
    search_twice();
    index("--rebuild --embedder model");
    search_twice();
    sandbox.write("index/diptych-index.json", "{");
    search_twice();

    server.signal("TERM");
    let log = server.finish().succeeds().stderr;
    for (phrase, count) in [
        ("POST /search 200", 6),
        ("model=index/roberta inputs=1", 6),
        ("passages=1", 7),
        ("built with another embedder", 1),
        ("the index is damaged", 1),
        ("private", 0),
    ] {
        assert_eq!(log.matches(phrase).count(), count, "{phrase}: {log}");
    }
}

#[test]
fn an_index_loads_the_default_reader_unless_it_only_searches() {
    let sandbox = Sandbox::new();
    sandbox.write("ferry.txt", "The ferry left oslo.");
    sandbox.run("index ferry.txt --out index", &[]).succeeds();
    let question = json!({"question": "where is the ferry"});
    let (_server, ready) = start(&mut sandbox.command("serve --index index --search-only", &[]));
    assert_eq!(post(&ready, "/ask", "", &question).0, 424);
    let in_int8 = sandbox.run("serve --index index --search-only --port 0 --precision int8", &[]);
    in_int8.fails(2, &["--precision does not apply"]);

    // A folder of the default reader's name stands in for the download.
    diptych_proptests::copy_dir(
        &sandbox.path("model"),
        &sandbox.path(diptych::search::DEFAULT_READER),
    );
    let (_server, ready) = start(&mut sandbox.command("serve --index index", &[]));
    assert_eq!(post(&ready, "/ask", "", &question).1["answer"]["source"], "ferry.txt");
    assert_eq!(
        (&ready["models"], post(&ready, "/embed", "", &json!({"inputs": "a"})).0),
        (&json!([]), 404)
    );
}

#[test]
fn a_log_that_nobody_reads_stalls_neither_requests_nor_a_stop() {
    let mut command = Sandbox::new().command("serve --port 0 --model", &[]);
    command.arg(diptych_proptests::repository_path("artifacts/v1")).current_dir("/");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    // Their lines are more than a pipe holds.
    let ready = serde_json::from_str(&line).unwrap();
    (0..2000).for_each(|_| assert_eq!(post(&ready, "/decode", "", &json!({"ids": [5]})).0, 200));
    // This text makes the library warn.
    assert_eq!(post(&ready, "/embed", "", &json!({"inputs": "a [SEP] b"})).0, 200);
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_compiled_engine_compiles_nothing_once_it_is_ready() {
    let (sandbox, words) = (
        Sandbox::new(),
        "serve --model model --index index --max-seq-length 96 --engine pjrt --verbose",
    );
    sandbox.write("ferry.txt", "The ferry left oslo. ".repeat(60));
    sandbox.run("index ferry.txt --out index --embedder model", &[]).succeeds();
    let mut command = sandbox.command(words, &["--max-batch-tokens", "256"]);
    lend_runtime(&mut command, words);
    let (server, ready) = start(&mut command);
    let (_native, native) =
        start(&mut sandbox.command("serve --model model --max-seq-length 96", &[]));
    for (count, words) in [(1, 1), (1, 40), (1, 200), (9, 30), (300, 1)] {
        let body = json!({"inputs": vec!["snow ".repeat(words); count]});
        for path in ["/embed", "/embed_all"] {
            assert_close(&post(&ready, path, "", &body).1, &post(&native, path, "", &body).1);
        }
        let body =
            json!({"inputs": {"question": "where", "context": "in oslo ".repeat(words * count)}});
        assert_eq!(post(&ready, "/models/model", "", &body).0, 200);
        assert_eq!(post(&ready, "/ask", "", &json!({"question": "snow ".repeat(words)})).0, 200);
    }
    // The first request that allows "no answer" has the reader tested for whether it can abstain.
    let parameters = json!({"handle_impossible_answer": true});
    let body =
        json!({"inputs": {"question": "where", "context": "oslo"}, "parameters": parameters});
    (0..2).for_each(|_| assert_eq!(post(&ready, "/models/model", "", &body).0, 200));
    server.signal("INT");
    let log = server.finish().succeeds().stderr;
    let (before, after) = log.split_once("ready; ").unwrap();
    assert_eq!(after.matches("never trained to abstain").count(), 1, "{log}");
    assert!(before.contains("compil") && !after.contains("compil"), "{log}");
}

#[test]
fn what_cannot_be_served_is_reported_before_the_ready_line() {
    let (sandbox, taken) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    for (arguments, code, phrase) in [
        (&["model", "--port", &port][..], 1, "choose another --port"),
        (&["model", "model"], 2, "two models are called model"),
        (&["a b=model"], 2, "cannot be a model's name"),
        (&["a="], 2, "names no model"),
        (&["model", "--api-key", ""], 2, "the API key is empty"),
        (&["model", "--client-timeout", "0"], 2, "client_timeout"),
        (&["model", "--search-only"], 2, "a server without --index"),
        (&["model", "--reranker"], 2, "a server without --index"),
        (&["model", "--port", "0", "--index", "missing"], 1, "there is no index at"),
        (&["./missing", "--port", "0"], 1, "missing"),
        (&["model", "--port", "0", "--prompt-name", "title"], 1, "no prompt called"),
    ] {
        assert_eq!(sandbox.run("serve --model", arguments).fails(code, &[phrase]).stdout, "");
    }
}

#[test]
#[ignore = "needs `unshare -rn`"]
fn it_warns_if_it_is_open_with_no_key() {
    let sandbox = Sandbox::new();
    for (key, warns) in [(&[][..], true), (&["--api-key", "k"], false)] {
        let mut command = Command::new("unshare");
        command
            .args(["-rn", BINARY, "serve", "--host", "0.0.0.0", "--model"])
            .arg(sandbox.path("model"));
        let (server, ready) = start(command.args(key).env_remove("DIPTYCH_API_KEY"));
        assert!(ready["url"].as_str().unwrap().starts_with("http://127.0.0.1:"));
        server.signal("TERM");
        assert_eq!(server.finish().succeeds().stderr.contains("with no API key"), warns);
    }
}
