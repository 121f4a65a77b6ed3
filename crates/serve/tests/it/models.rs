//! Which model and which head a request goes to, in a server of its own or mounted in another.

use std::sync::atomic::Ordering;
use std::time::Duration;

use diptych_error::ErrorKind;
use diptych_proptests::repository_path;
use diptych_serve::axum::{self, Router, routing::get};
use diptych_serve::{ServeOptions, ServedModel};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Running, heads, tiny, with_heads};

#[test]
fn a_route_at_the_root_goes_to_the_model_that_suits_it() {
    let models = [
        ("ranker", &[("ranking", "a")][..]),
        ("reviews", &[("labels", "a")]),
        ("reader", &[("reading", "a")]),
        ("plain", &[]),
    ];
    let models = models.map(|(name, heads)| (name, with_heads(heads)));
    let serving = |models: &[(&str, TempDir)]| {
        let served = models.iter().map(|(name, dir)| ServedModel::new(dir).name(*name));
        Running::start(served.fold(ServeOptions::new(), ServeOptions::model))
    };
    let server = serving(&models);
    let question = json!({"inputs": {"question": "where", "context": "in oslo"}});
    for (path, body, model) in [
        ("/embed", json!({"inputs": "a"}), "plain"),
        ("/predict", json!({"inputs": "a"}), "reviews"),
        ("/rerank", json!({"query": "a", "texts": ["b"]}), "ranker"),
        ("/tokenize", json!({"inputs": "a"}), "ranker"),
        ("/", json!({"query": "a", "texts": ["b"]}), "ranker"),
        ("/invocations", question, "reader"),
        ("/models/plain/", json!({"inputs": "a"}), "plain"),
        ("/models/reviews/embed", json!({"inputs": "a"}), "reviews"),
        ("/v1/embeddings", json!({"input": "a", "model": "reader"}), "reader"),
    ] {
        assert_eq!(server.post(path, body).header("x-model"), Some(model), "{path}");
    }
    assert!(server.get("/info").json()["model_type"]["reranker"].is_object());
    assert_eq!(
        server.get("/models/reviews/info").json()["model_type"]["classifier"]["label2id"]["yes"],
        1
    );
    assert_eq!(server.get("/v1/models").json()["data"][3]["id"], "plain");

    let classifiers = serving(&models[..2]);
    classifiers.post("/embed", json!({"inputs": "a"})).assert_refused(424, "no embedding model");
    classifiers
        .post("/models/reviews/rerank", json!({"query": "a", "texts": ["b"]}))
        .assert_refused(424, "can rank");
}

#[test]
fn a_request_can_only_choose_among_the_served_models() {
    let (named, other) = (Running::start(tiny()), repository_path("artifacts/v2"));
    for model in
        [other.to_str().unwrap(), "http://127.0.0.1:1/model.tar.gz", "tiny/../tiny", "tiny/nope"]
    {
        assert_eq!(named.post("/v1/embeddings", json!({"input": "a", "model": model})).status, 404);
    }
    named.post("/models/..%2Fv2", json!({"inputs": "a"})).assert_refused(404, "choose one of tiny");
    named.post("/models/tiny", json!({"inputs": "a"})).assert_refused(400, "tiny/crf, tiny/labels");

    // A lone model that was given no name answers to any, and says who it is.
    let unnamed = Running::start(ServeOptions::new().model(ServedModel::new(heads())));
    let reply = unnamed.post("/v1/embeddings", json!({"input": "a", "model": other})).json();
    assert_eq!(reply["model"], "heads-v1");
    assert_eq!(reply["data"], named.post("/v1/embeddings", json!({"input": "a"})).json()["data"]);
}

#[test]
fn a_masked_lms_url_embeds_unless_the_body_asks_for_masks() {
    let model = with_heads(&[("words", "words")]);
    let server = Running::start(ServeOptions::new().model(ServedModel::new(&model).name("m")));
    for (body, fills) in [
        (json!({"inputs": "a [MASK]"}), true),
        (json!({"inputs": "a"}), false),
        (json!({"inputs": [2, 5, 3]}), false),
        (json!({"inputs": ["a", "a [MASK]"]}), false),
        (json!({"inputs": "a [MASK]", "normalize": true}), false),
    ] {
        assert_eq!(server.post("/models/m", body).json()[0].is_object(), fills);
    }
    server
        .post("/models/m", json!({"inputs": "a", "parameters": {}}))
        .assert_refused(400, "[MASK]");
}

#[test]
fn a_head_may_have_the_name_of_a_route() {
    let model = with_heads(&[("labels", "health"), ("tags", "embed")]);
    let server = Running::start(ServeOptions::new().model(ServedModel::new(&model).name("m")));
    let usual = Running::start(tiny());
    for (name, head) in [("health", "labels"), ("embed", "tags")] {
        let body = json!({"inputs": "the fox left oslo"});
        assert_eq!(
            server.post(&format!("/models/m/{name}"), body.clone()).json(),
            usual.post(&format!("/models/tiny/{head}"), body).json()
        );
    }
    assert_eq!(server.get("/models/m/health").status, 200);
}

#[test]
fn the_router_mounts_under_a_prefix_and_beside_an_applications_routes() {
    let models = tiny().api_key("secret").load().unwrap();
    let application =
        Router::new().route("/own", get(async || "own")).fallback(async || "fallback");
    let application = application.nest("/tenants/{model}", models.router()).merge(models.router());
    let server = Running::with_listener(|listener, stop| {
        listener.set_nonblocking(true).unwrap();
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
            async {
                tokio::spawn(
                    axum::serve(tokio::net::TcpListener::try_from(listener).unwrap(), application)
                        .into_future(),
                );
                while !stop.load(Ordering::Relaxed) {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            },
        );
    });
    assert_eq!([server.get("/own").text, server.get("/other").text], ["own", "fallback"]);
    let body = json!({"inputs": "snow ".repeat(5000)}).to_string();
    let replies = ["/embed", "/tenants/a/embed", "/tenants/a/models/tiny/embed"].map(|path| {
        assert_eq!(server.send("POST", path, &[], b"{}").status, 401);
        server.send("POST", path, &[("authorization", "Bearer secret")], body.as_bytes()).json()
    });
    assert!(replies.iter().all(|reply| *reply == replies[0]));
    assert_eq!(
        server.get("/tenants/a/ui/").header("content-type"),
        Some("text/html; charset=utf-8")
    );
}

#[test]
fn options_that_cannot_work_are_refused_before_loading() {
    let missing = || ServedModel::new("./no/such/model");
    let serving = || ServeOptions::new().model(missing());
    for (options, phrase) in [
        (ServeOptions::new(), "no model to serve"),
        (serving().model(missing()), "two models are called model"),
        (ServeOptions::new().model(missing().name("a/b")), "cannot be a model's name"),
        (serving().api_key(""), "the API key is empty"),
        (serving().cors_allow_origin("example.org"), "not an origin"),
        (serving().cors_allow_origin("https://example.org/page"), "not an origin"),
        (serving().max_inputs(0), "max_inputs is 0"),
        (serving().client_timeout(Duration::MAX), "at most a day"),
    ] {
        let error = options.load().unwrap_err();
        assert!(
            error.kind() == ErrorKind::BadSetting && error.to_string().contains(phrase),
            "{error}"
        );
    }
    assert_eq!(serving().load().unwrap_err().kind(), ErrorKind::MissingModel);
    assert!(!format!("{:?}", serving().api_key("secret")).contains("secret"));
}
