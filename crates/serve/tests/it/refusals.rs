//! Bodies as clients really send them, and the statuses of those that cannot be used.

use serde_json::json;

use crate::support::{Running, tiny};

#[test]
fn a_body_as_tools_send_it_gives_the_usual_reply_or_names_the_cause() {
    let server = Running::start(tiny());
    let send = |header, body: &[u8]| server.send("POST", "/embed", &[header], body);
    let (clean, json) = (r#"{"inputs": "é"}"#, ("content-type", "Application/JSON; charset=utf-8"));
    let usual = send(json, clean.as_bytes()).json();
    assert_eq!(send(json, format!("\u{feff}{clean}\r\n").as_bytes()).json(), usual);
    assert_eq!(
        send(("content-type", "application/x-www-form-urlencoded"), clean.as_bytes()).json(),
        usual
    );
    assert_eq!(
        send(json, br#"{"inputs": "\u00e9", "dimensions": null, "later": 1}"#).json(),
        usual
    );

    send(json, b"{\"inputs\": \"\xe9\"}").assert_refused(400, "not UTF-8 at byte 12");
    send(json, &Vec::from_iter(r#"{"inputs": "a"}"#.bytes().flat_map(|byte| [byte, 0])))
        .assert_refused(400, "UTF-16");
    send(json, br#"{"inputs": "\ud83d"}"#).assert_refused(400, "half of a surrogate pair");
    send(json, b"").assert_refused(400, "not valid JSON");
    send(json, format!("{clean}\n{clean}").as_bytes()).assert_refused(400, "line 2");
    send(json, "[".repeat(9999).as_bytes()).assert_refused(422, "the body");
    send(("content-type", "text/plain"), clean.as_bytes()).assert_refused(415, "application/json");
    send(("content-encoding", "gzip"), clean.as_bytes()).assert_refused(415, "compressed");
}

#[test]
fn each_cause_has_teis_status() {
    let server = Running::start(tiny().max_inputs(600));
    for (path, body, status, phrase) in [
        ("/embed", json!({"inputs": []}), 400, r#""error_type":"Empty""#),
        ("/embed", json!({"inputs": ["a", ""]}), 400, "`inputs[1]` is empty"),
        ("/embed", json!({"inputs": [[5], []]}), 400, "`inputs[1]` is empty"),
        ("/embed", json!({"inputs": 3}), 422, "`inputs`: invalid type: integer"),
        ("/embed", json!({"inputs": ["a", null]}), 422, "`inputs[1]`: expected a string"),
        ("/embed", json!({"inputs": ["a", 2024]}), 422, "from `inputs[1]` on"),
        ("/embed", json!({"inputs": "a", "dimensions": -1}), 422, "expected a whole number"),
        (
            "/embed",
            json!({"inputs": "a", "parameters": {"normalize": false}}),
            422,
            "beside `inputs`",
        ),
        ("/rerank", json!({"query": "a", "documents": ["b"], "top_n": 0}), 422, "`top_n`"),
        ("/embed", json!({"inputs": "a", "dimensions": 0}), 422, "ask for 1 to 32"),
        ("/embed", json!({"inputs": "a", "dimensions": 33}), 422, "ask for 1 to 32"),
        ("/embed", json!({"inputs": "a", "prompt_name": "query"}), 422, "it saves none"),
        ("/embed", json!({"inputs": vec!["a"; 601]}), 422, "takes 600 in a request"),
        (
            "/similarity",
            json!({"inputs": {"source_sentence": "", "sentences": ["a"]}}),
            400,
            "`inputs.source_sentence` is",
        ),
        ("/tokenize", json!({"inputs": "a ".repeat(600_000)}), 422, "the limit is 4194304"),
        ("/decode", json!({"ids": [99_999]}), 422, "99999"),
        ("/preprocess", json!({"inputs": "a", "seq_length": 513}), 422, "limit of 512"),
        (
            "/models/tiny/tags/rerank",
            json!({"query": "a", "texts": ["b"]}),
            424,
            "the head tags cannot rank",
        ),
        ("/health", json!({}), 405, "use GET"),
        ("/nope", json!({}), 404, "no such route"),
    ] {
        server.post(path, body).assert_refused(status, phrase);
    }
}

#[test]
fn a_request_in_windows_is_refused_exactly_when_its_rows_would_not_fit() {
    let text = "the fox left oslo [MASK] at dawn ".repeat(40);
    let usual = Running::start(tiny());
    for (head, inputs) in [
        ("reading", json!({"question": "where", "context": text})),
        ("tags", json!(text)),
        ("words", json!(text)),
    ] {
        let post =
            |to: &Running| to.post(&format!("/models/tiny/{head}"), json!({"inputs": inputs}));
        let tokens: usize = post(&usual).header("x-compute-tokens").unwrap().parse().unwrap();
        let serving = |most: usize| {
            let queued = (most..).find(|queued| queued - queued / 4 == most).unwrap();
            Running::start(tiny().max_queued_tokens(queued))
        };
        assert_eq!(post(&serving(tokens)).status, 200, "{head}");
        post(&serving(tokens - 1)).assert_refused(400, &format!("needs {tokens} tokens"));
    }
}
