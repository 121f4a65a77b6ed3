//! The settings of TEI's and Cohere's routes for classifying and ranking.

use diptych_tasks::{Classifier, HeadOptions};
use serde_json::{Value, json};

use crate::support::{Running, float, heads, tiny};

fn head(name: &str) -> Classifier {
    HeadOptions::new().head(name).load_classifier(heads()).unwrap()
}

#[test]
fn two_strings_are_a_pair_and_lists_are_a_batch() {
    let server = Running::start(tiny());
    let predict =
        |head: &str, body: Value| server.post(&format!("/models/tiny/{head}/predict"), body);
    let one = predict("labels", json!({"inputs": "snow"})).json();
    assert_eq!(predict("labels", json!({"inputs": ["snow"]})).json(), one);
    assert_eq!(
        predict("labels", json!({"inputs": [["snow"], ["snow"]]})).json(),
        json!([one, one])
    );
    predict("labels", json!({"inputs": ["snow", "fox"]}))
        .assert_refused(424, "cannot classify pairs");
    predict("labels", json!({"inputs": [["a"], ["b", "c"]]}))
        .assert_refused(422, "only single texts");
    predict("labels", json!({"inputs": ["a", "b", "c"]})).assert_refused(422, "a list of lists");

    let logit = head("scores").classify_pairs(&[("snow", "fox")]).unwrap()[0].logits()[0];
    let score = |raw| {
        float(
            &predict("scores", json!({"inputs": ["snow", "fox"], "raw_scores": raw})).json()[0]["score"],
        )
    };
    assert_eq!(score(true), logit);
    assert!((score(false) - 1.0 / (1.0 + (-logit).exp())).abs() < 1e-6);
}

#[test]
fn coheres_documents_may_be_objects_and_come_back() {
    let server = Running::start(tiny());
    let documents = json!([{"title": "snow", "text": "the fox"}, "old town"]);
    let body = json!({"query": "fox", "documents": documents, "rank_fields": ["title", "text"], "return_documents": true});
    let expected =
        head("ranking").rank("fox", &["title: snow\ntext: the fox", "old town"]).unwrap();
    for path in ["/v1/rerank", "/rerank"] {
        let reply = server.post(path, body.clone()).json();
        for (found, expected) in reply["results"].as_array().unwrap().iter().zip(&expected) {
            assert_eq!(
                (&found["index"], float(&found["relevance_score"])),
                (&json!(expected.index), expected.score)
            );
            assert_eq!(
                found["document"],
                [documents[0].clone(), json!({"text": "old town"})][expected.index]
            );
        }
    }
    let reply = server
        .post("/v2/rerank", json!({"query": "fox", "documents": ["a", "b", "c"], "top_n": 2}))
        .json();
    assert_eq!(reply["results"].as_array().unwrap().len(), 2);
    let reply = server.post("/v1/rerank", json!({"query": "fox", "documents": [{"body": "a"}]}));
    reply.assert_refused(400, r#"{"message":"`documents[0]` has no string called \"text\""#);
}

#[test]
fn a_long_document_is_cut_or_scored_by_its_best_chunk() {
    let (server, ranker) = (Running::start(tiny()), head("ranking"));
    let room = ranker.row_length() - 4;
    let chunks = ["snow ".repeat(room), "fox ".repeat(room), "town ".repeat(3)];
    let rerank = |settings: Value| {
        let mut body = json!({"query": "fox", "documents": [chunks.concat()]});
        body.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let reply = server.post("/v1/rerank", body);
        assert_eq!(reply.json()["results"].as_array().unwrap().len(), 1);
        (
            float(&reply.json()["results"][0]["relevance_score"]),
            reply.header("x-truncated-inputs") == Some("1"),
        )
    };
    let best = |chunks: &[String]| ranker.rank("fox", chunks).unwrap()[0].score;
    assert_eq!(rerank(json!({})), (best(&chunks[..1]), true));
    assert_eq!(
        rerank(json!({"max_tokens_per_doc": 2, "truncate": false})),
        (best(&["snow snow".into()]), true)
    );
    assert_eq!(rerank(json!({"max_tokens_per_doc": room + 9})), (best(&chunks[..1]), true));
    assert_eq!(rerank(json!({"max_chunks_per_doc": 2})), (best(&chunks[..2]), true));
    assert_eq!(rerank(json!({"max_chunks_per_doc": 9})), (best(&chunks), false));
}
