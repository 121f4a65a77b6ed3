//! A running server, while its index and the documents change.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use diptych_proptests::repository_path;
use diptych_search::IndexOptions;
use serde_json::{Value, json};

use crate::collection::Collection;
use crate::support::{Running, tiny, wait_until};

fn hits(server: &Running, query: &str) -> Vec<Value> {
    let reply = server.post("/search", json!({"query": query, "lexical_only": true})).json();
    reply["hits"].as_array().unwrap().clone()
}

#[test]
fn a_changed_source_is_reported_until_the_next_request_sees_the_update() {
    let collection = Collection::with_vectors();
    let server = Running::start(tiny().index(collection.served()));
    assert_eq!(hits(&server, "北京")[0].get("stale"), None);
    fs::write(collection.file("town.txt"), "A zebra is in 北京.").unwrap();
    fs::remove_file(collection.file("notes.jsonl")).unwrap();
    assert_eq!(hits(&server, "北京")[0]["stale"], "changed");
    assert!(hits(&server, "oslo").iter().any(|hit| hit["stale"] == "missing"));
    let body = json!({"question": "北京", "lexical_only": true, "allow_no_answer": false});
    assert_eq!(server.post("/ask", body).json()["answer"]["stale"], "changed");
    assert!(hits(&server, "zebra").is_empty());

    collection.build(IndexOptions::new());
    let [zebra] = &hits(&server, "zebra")[..] else { panic!("one passage has the word") };
    assert_eq!((&zebra["text"], zebra.get("stale")), (&json!("A zebra is in 北京."), None));
    let index = server.get("/index").json();
    assert_eq!((&index["files"], &index["outdated"]), (&json!(3), &json!(false)));
    assert_eq!(index["passages"].as_f64(), Some(server.metric("diptych_index_passages")));
    assert_eq!(server.metric("diptych_index_updates"), 1.0);
}

#[test]
fn an_update_that_cannot_be_served_leaves_the_old_index_in_use() {
    let collection = Collection::with_vectors();
    let server = Running::start(collection.search_only());
    let search = || server.post("/search", json!({"query": "zebra ferry"})).json();
    let (before, rebuild) = (search(), || IndexOptions::new().rebuild(true));
    let assert_as_before = || {
        assert_eq!(search(), before);
        let index = server.get("/index");
        assert_eq!(index.json()["outdated"], true);
        assert!(
            !index.text.contains(collection.embedder.path().to_str().unwrap()),
            "{}",
            index.text
        );
        assert_eq!(server.metric("diptych_index_outdated"), 1.0);
    };
    fs::write(collection.file("zebra.txt"), "A zebra.").unwrap();
    collection.build(rebuild().embedder(repository_path("artifacts/v1")));
    assert_as_before();
    fs::write(collection.index().join("diptych-index.json"), "{").unwrap();
    assert_as_before();
    fs::remove_dir_all(collection.index()).unwrap();
    assert_as_before();

    collection.build(rebuild().embedder(&collection.embedder).query_prompt("where is "));
    wait_until(|| hits(&server, "zebra").len() == 1);
    assert_eq!(server.metric("diptych_index_outdated"), 0.0);
    // An index without vectors needs no embedder.
    collection.build(rebuild());
    assert_eq!(search()["hits"][0].get("vector_score"), None);
    assert_eq!(server.get("/index").json()["embedder"], Value::Null);
}

#[test]
fn a_record_with_only_a_title_is_found_and_has_no_answer() {
    let collection = Collection::lexical();
    let server = Running::start(tiny().index(collection.served().reranker(&collection.reranker)));
    fs::write(collection.file("more.jsonl"), r#"{"title": "Zebra", "text": ""}"#).unwrap();
    collection.build(IndexOptions::new());
    let reply = server.post("/ask", json!({"question": "zebra", "show_hits": true})).json();
    assert_eq!((&reply["hits"][0]["title"], &reply["answer"]), (&json!("Zebra"), &Value::Null));
}

#[test]
fn every_reply_during_updates_comes_from_one_whole_index() {
    let collection = Collection::lexical();
    let (server, is_done) = (Running::start(collection.search_only()), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                // The count bounds the test if an update fails.
                for _ in (0..2000).take_while(|_| !is_done.load(Relaxed)) {
                    let found = hits(&server, "zebra");
                    let is_whole = found.len() == 2 && found[0]["text"] == found[1]["text"];
                    assert!(found.is_empty() || is_whole, "{found:?}");
                }
            });
        }
        for round in 1..=4 {
            for name in ["a.txt", "b.txt"] {
                fs::write(collection.file(name), "zebra ".repeat(round)).unwrap();
            }
            collection.build(IndexOptions::new());
        }
        is_done.store(true, Relaxed);
    });
    assert_eq!(hits(&server, "zebra")[0]["text"].as_str().unwrap().matches("zebra").count(), 4);
}
