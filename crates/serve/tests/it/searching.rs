//! `/search` and `/ask`, beside the library's own results.

use diptych_qa::QaOptions;
use diptych_search::{IndexAnswerer, MAX_QUERY_BYTES, SearchOptions, Searcher};
use diptych_serve::{ServeOptions, ServedModel};
use serde::Serialize;
use serde_json::{Value, json};

use crate::collection::Collection;
use crate::gate::Gate;
use crate::support::{Reply, Running, heads, rest_of, tiny, with_heads};

/// Some would mean something to a parser of queries, and the last matches no term.
const QUERIES: [&str; 6] = [
    "where is the ferry",
    "quick fox",
    "北京",
    "snow AND -town title:\"dawn",
    "(fox* OR [a TO z])^2",
    "?!",
];

/// The same text has the same bits in every number.
#[track_caller]
fn assert_same_json(reply: &Reply, expected: &impl Serialize) {
    assert_eq!(reply.text, serde_json::to_string(expected).unwrap());
}

#[track_caller]
fn assert_same_hits(server: &Running, mut body: Value, searcher: &Searcher, query: &str) {
    body["query"] = query.into();
    let hits = searcher.search(query, body["top_k"].as_u64().unwrap_or(10) as usize).unwrap();
    let expected = format!(r#"{{"hits":{}}}"#, serde_json::to_string(&hits).unwrap());
    assert_eq!(server.post("/search", body).text, expected);
}

#[test]
fn hits_and_answers_of_clients_at_once_are_the_librarys_to_the_bit() {
    let collection = Collection::with_vectors();
    let index = collection.served().reranker(&collection.reranker).rerank_depth(4);
    let server = &Running::start(tiny().index(index));
    let open = |options: SearchOptions| options.open(collection.index()).unwrap();
    let reranking = || SearchOptions::new().reranker(&collection.reranker).rerank_depth(4);
    let searchers = &[
        (json!({}), open(reranking())),
        (json!({"top_k": 2}), open(reranking())),
        (json!({"rerank": false, "top_k": 3}), open(SearchOptions::new())),
        (json!({"lexical_only": true}), open(reranking().lexical_only(true))),
    ];
    let answerer = |options: QaOptions| {
        IndexAnswerer::new(open(reranking()), options.load(heads()).unwrap()).unwrap()
    };
    let answerers = &[
        (json!({}), answerer(QaOptions::new())),
        (
            json!({"passages": 2, "allow_no_answer": false, "max_answer_length": 2, "show_hits": true}),
            answerer(QaOptions::new().allow_no_answer(false).max_answer_length(2))
                .passages(2)
                .show_hits(true),
        ),
        (
            json!({"null_score_diff_threshold": -1e3, "top_k": 30, "model": "tiny/reading"}),
            answerer(QaOptions::new().null_score_diff_threshold(-1e3).n_best_size(30)),
        ),
    ];
    std::thread::scope(|scope| {
        for query in QUERIES {
            scope.spawn(move || {
                for (body, searcher) in searchers {
                    assert_same_hits(server, body.clone(), searcher, query);
                }
                for (mut body, answerer) in answerers.iter().map(|(body, it)| (body.clone(), it)) {
                    body["question"] = query.into();
                    assert_same_json(&server.post("/ask", body), &answerer.answer(query).unwrap());
                }
            });
        }
    });

    let ask = |top_k: Value| server.post("/ask", json!({"question": "fox", "top_k": top_k})).json();
    let (all, best) = (ask(Value::Null), ask(json!(2)));
    assert_eq!(best["answer"], all["answer"]);
    assert_eq!(best["n_best"], json!(all["n_best"].as_array().unwrap()[..2]));
}

#[test]
fn a_request_replaces_the_servers_own_settings_for_questions() {
    let collection = Collection::lexical();
    let index = collection.served().passages(2).null_score_diff_threshold(-1e3);
    let server = Running::start(tiny().index(index));
    for (mut body, passages, answers) in [
        (json!({}), 2, false),
        (json!({"passages": 3, "null_score_diff_threshold": 1e3}), 3, true),
        (json!({"allow_no_answer": false}), 2, true),
    ] {
        (body["question"], body["show_hits"]) = ("the fox in town".into(), true.into());
        let reply = server.post("/ask", body).json();
        assert_eq!(reply["hits"].as_array().unwrap().len(), passages);
        assert_eq!(reply["answer"].is_object(), answers);
    }
    let reply = server.post("/ask", json!({"question": "zebra"})).json();
    assert_eq!((&reply["answer"], &reply["n_best"]), (&Value::Null, &json!([])));
}

#[test]
fn the_document_describes_every_field_of_hits_and_answers() {
    let collection = Collection::with_vectors();
    let server = Running::start(tiny().index(collection.served().reranker(&collection.reranker)));
    std::fs::remove_file(collection.file("notes.jsonl")).unwrap();
    let body = json!({"question": "fox", "passages": 9, "top_k": 100, "show_hits": true, "allow_no_answer": true});
    let (reply, document) = (server.post("/ask", body).json(), server.get("/openapi.json").json());
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let spans = items(&reply["n_best"]);
    for (name, objects) in [
        ("Hit", items(&reply["hits"])),
        ("Sentence", spans.iter().map(|span| span["sentence"].clone()).collect()),
        ("Place", spans.iter().flat_map(|span| items(&span["also_in"])).collect()),
        ("SourcedSpan", spans),
        ("IndexPrediction", vec![reply]),
    ] {
        assert!(!objects.is_empty(), "{name}");
        for field in objects.iter().flat_map(|object| object.as_object().unwrap().keys()) {
            let schema = &document["components"]["schemas"][name]["properties"][field];
            assert!(schema.is_object(), "{name} lacks {field}");
        }
    }
}

#[test]
fn an_index_uses_served_models_and_its_own_answer_no_other_route() {
    let (collection, reader) = (Collection::with_vectors(), with_heads(&[("reading", "qa")]));
    let index = || collection.served().reranker(&collection.reranker);
    let names = |server: &Running| {
        let index = server.get("/index").json();
        ["embedder", "reranker", "reader"].map(|it| index[it]["name"].as_str().unwrap().to_owned())
    };

    // This lone model has another encoder, and no name.
    let other = diptych_proptests::repository_path("artifacts/v1");
    let server = Running::start(ServeOptions::new().model(ServedModel::new(other)).index(index()));
    let [embedder, reranker, own] = names(&server);
    assert!(embedder.starts_with("index/") && reranker.starts_with("index/") && own == "v1");
    assert_eq!(server.get("/models").json()["models"].as_array().unwrap().len(), 1);
    let embedded = server.post("/v1/embeddings", json!({"input": "a", "model": "any"}));
    assert_eq!(embedded.header("x-model"), Some("v1"));
    server.post("/rerank", json!({"query": "a", "texts": ["b"]})).assert_refused(424, "can rank");
    assert_eq!(server.post("/ask", json!({"question": "fox"})).header("x-model"), Some("v1"));
    for model in [embedder, reranker, own] {
        assert!(server.metric(&format!(r#"te_batch_next_size_count{{model="{model}"}}"#)) > 0.0);
    }

    // The first has the embedder's weights in another folder, and a prompt of its own that is not for queries.
    let models = [
        ServedModel::new(&collection.reranker).name("ranker").prompt("the old "),
        ServedModel::new(&reader).name("first"),
        ServedModel::new(&reader).name("second"),
    ];
    let server = Running::start(
        models.into_iter().fold(ServeOptions::new(), ServeOptions::model).index(index()),
    );
    assert_eq!(names(&server), ["ranker", "ranker", "first"]);
    let searcher = SearchOptions::new().reranker(&collection.reranker).open(collection.index());
    assert_same_hits(&server, json!({}), &searcher.unwrap(), QUERIES[0]);
    let ask = |model| server.post("/ask", json!({"question": "fox", "model": model}));
    assert_eq!(ask("second").header("x-model"), Some("second"));
    ask("ranker").assert_refused(424, "no head that can answer");
    ask("third").assert_refused(404, "choose one of ranker, first, second");
}

#[test]
fn a_server_with_only_an_index_refuses_the_models_routes_and_keeps_its_own_behind_the_key() {
    let collection = Collection::lexical();
    let server = Running::start(collection.search_only().api_key("secret"));
    let (document, mut served) = (server.get("/openapi.json").json(), Vec::new());
    for (template, operations) in document["paths"].as_object().unwrap() {
        let path = template.replace("{version}", "1").replace(['{', '}'], "");
        for (method, operation) in operations.as_object().unwrap() {
            let (method, body) = (method.to_uppercase(), br#"{"query": "fox", "question": "fox"}"#);
            if operation.get("security").is_some() {
                assert_eq!(server.send(&method, &path, &[], body).status, 401, "{path}");
            }
            match server.send(&method, &path, &[("authorization", "Bearer secret")], body) {
                reply if reply.status == 200 => {
                    served.push((path.clone(), operation.get("security").is_some()))
                }
                reply if path == "/ask" => reply.assert_refused(424, "only searches"),
                reply => reply.assert_refused(404, "--model"),
            }
        }
    }
    let keyed = Vec::from_iter(served.iter().filter(|(_, has_key)| *has_key).map(|(path, _)| path));
    assert_eq!(keyed, ["/v1/models", "/search", "/index", "/models"]);
    assert_eq!(server.get("/health").status, 200);
    assert_eq!(Running::start(tiny()).post("/search", json!({"query": "fox"})).status, 404);
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let collection = Collection::with_vectors();
    // The second reader's window is too short for a long question.
    let roomy = ServedModel::new(heads()).name("roomy").max_seq_length(96);
    let options = ServeOptions::new().model(roomy).model(ServedModel::new(heads()).name("tiny"));
    let server = Running::start(options.index(collection.served()));
    let (long, huge) = ("fox ".repeat(600), "a".repeat(MAX_QUERY_BYTES + 1));
    for (path, body, status, phrase) in [
        ("/search", json!({"query": " \n"}), 400, "`query` is empty"),
        ("/search", json!({"question": "a"}), 422, "missing field `query`"),
        ("/search", json!({"query": huge}), 422, "the limit is 16384"),
        ("/search", json!({"query": "a", "top_k": 0}), 422, "from 1 to 1000"),
        ("/search", json!({"query": "a", "rerank": true}), 422, "--reranker"),
        ("/search", json!({"query": long, "truncate": false}), 422, "`query` has"),
        ("/ask", json!({"question": ""}), 400, "`question` is empty"),
        ("/ask", json!({"question": "a", "passages": 1001}), 422, "`passages` is 1001"),
        ("/ask", json!({"question": "a", "top_k": 101}), 422, "`top_k` is 101"),
        (
            "/ask",
            json!({"question": "a", "allow_no_answer": false, "null_score_diff_threshold": 1}),
            422,
            "null_score_diff_threshold",
        ),
        ("/ask", json!({"question": long, "model": "tiny"}), 422, "`question` leaves too little"),
        (
            "/ask",
            json!({"question": long, "truncate": false, "lexical_only": true}),
            422,
            "`question` has",
        ),
    ] {
        server.post(path, body).assert_refused(status, phrase);
    }
    let cut = server.post("/search", json!({"query": long}));
    assert_eq!((cut.status, cut.header("x-truncated-inputs")), (200, Some("1")));
}

#[test]
fn an_index_that_cannot_be_served_is_refused_with_its_cause() {
    let (lexical, collection) = (Collection::lexical(), Collection::with_vectors());
    let other = diptych_proptests::repository_path("artifacts/v1");
    for (index, phrase) in [
        (collection.served().embedder(&other), "embedder"),
        (collection.served().embedder(&other).lexical_only(true), "lexical_only"),
        (lexical.served().embedder(&other), "has no vectors"),
        (lexical.served().reranker(&other), "no head that ranks"),
        (lexical.served().rerank_depth(3), "there is no reranker"),
        (lexical.served().passages(0), "passages is 0"),
        (lexical.served().passages(1).search_only(true), "search_only"),
        (diptych_serve::ServedIndex::new(lexical.file("")), "index"),
    ] {
        let error = tiny().index(index).load().unwrap_err().to_string();
        assert!(error.contains(phrase) && error.contains("\nhelp: "), "{error}");
    }

    let (moved, searcher) = (with_heads(&[]), Searcher::open(collection.index()).unwrap());
    std::fs::remove_dir_all(&collection.embedder).unwrap();
    assert!(collection.search_only().load().is_err());
    let index = collection.served().search_only(true).embedder(&moved);
    assert_same_hits(
        &Running::start(ServeOptions::new().index(index)),
        json!({}),
        &searcher,
        "fox",
    );
}

#[test]
fn searches_wait_in_their_models_queue_and_end_with_their_clients() {
    let gate = Gate::new(4);
    let collection = Collection::indexed(|_| {
        diptych_search::IndexOptions::new().embedder(&gate.model).encoder(gate.encoder())
    });
    let index = collection.served().search_only(true).encoder(gate.encoder());
    let server = Running::start(ServeOptions::new().index(index).max_concurrent_requests(2));
    let (shut, body) = (gate.shut(), || json!({"query": "fox"}));
    let first = server.begin("/search", body());
    server.wait_for_metric("te_batch_next_size_count", 1.0);
    let lexical = || server.post("/search", json!({"query": "fox", "lexical_only": true}));
    assert_eq!(lexical().status, 200);

    let second = server.begin("/search", body());
    server.wait_for_metric("te_queue_size", 1.0);
    lexical().assert_refused(429, "the index is overloaded");
    drop(second);
    server.wait_for_metric(r#"te_request_failure{err="client_gone"}"#, 1.0);
    assert_eq!(server.metric("te_queue_size"), 0.0);
    drop(shut);
    assert!(rest_of(first).starts_with("HTTP/1.1 200"));
    assert_eq!(server.metric("diptych_retrieval_duration_count"), 2.0);
}
