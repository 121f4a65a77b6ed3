//! Embeddings and tokens, in TEI's formats and OpenAI's.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use diptych_encoder::Embedder;
use diptych_hub::Hub;
use diptych_proptests::{copy_dir, family_dir};
use diptych_serve::{ServeOptions, ServedModel};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Running, heads, tiny};

type Vectors = Vec<Vec<f32>>;

fn embed(embedder: &Embedder, texts: &[&str]) -> Vectors {
    embedder.embed(texts).unwrap().outer_iter().map(|vector| vector.to_vec()).collect()
}

/// A sentence-transformers folder that normalizes, saves a prompt, and leaves that out of its pooling.
fn sentence_model() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let model = dir.path().join("model");
    copy_dir(&family_dir("bert"), &model);
    fs::create_dir(model.join("1_Pooling")).unwrap();
    let module =
        |path, kind| json!({"path": path, "type": format!("sentence_transformers.models.{kind}")});
    for (file, content) in [
        (
            "modules.json",
            json!([
                module("", "Transformer"),
                module("1_Pooling", "Pooling"),
                module("2_Normalize", "Normalize")
            ]),
        ),
        (
            "1_Pooling/config.json",
            json!({"pooling_mode_mean_tokens": true, "include_prompt": false}),
        ),
        ("config_sentence_transformers.json", json!({"prompts": {"query": "the query: "}})),
    ] {
        fs::write(model.join(file), content.to_string()).unwrap();
    }
    Hub::new()
        .cache_dir(dir.path().join("cache"))
        .import(model, None, dir.path().join("imported"))
        .unwrap();
    dir
}

#[test]
fn prompts_and_a_models_own_normalizing_give_the_librarys_bits() {
    let dir = sentence_model();
    let (handle, texts) = (dir.path().join("imported"), ["snow fell", "the ferry left at dawn"]);
    let plain = Embedder::load(&handle).unwrap();
    let model = ServedModel::new(&handle);
    let server = Running::start(
        ServeOptions::new().model(model.clone()).model(model.name("b").prompt("a b ")),
    );

    assert_eq!(
        server.post("/embed", json!({"inputs": texts})).ok::<Vectors>(),
        embed(&plain, &texts)
    );
    for name in ["query", "document"] {
        let reply = server.post("/models/b/embed", json!({"inputs": texts, "prompt_name": name}));
        assert_eq!(
            reply.ok::<Vectors>(),
            embed(&plain.clone().with_prompt_name(name).unwrap(), &texts)
        );
    }
    server
        .post("/embed", json!({"inputs": "a", "prompt_name": "title"}))
        .assert_refused(422, "document, query");

    let expected = embed(&plain.with_prompt("a b ").unwrap(), &texts);
    let reply = server
        .post("/v1/embeddings", json!({"model": "b", "input": texts, "encoding_format": "base64"}));
    for (index, vector) in expected.iter().enumerate() {
        let bytes = Vec::from_iter(vector.iter().flat_map(|value| value.to_le_bytes()));
        let item = json!({"object": "embedding", "index": index, "embedding": BASE64_STANDARD.encode(bytes)});
        assert_eq!(reply.json()["data"][index], item);
    }
    assert_eq!(
        reply.header("x-compute-tokens").unwrap(),
        reply.json()["usage"]["total_tokens"].to_string()
    );
    assert_eq!(
        (reply.header("x-model"), reply.header("x-compute-characters")),
        (Some("b"), Some("31"))
    );
}

#[test]
fn vectors_are_normalized_after_they_are_cut() {
    let (server, embedder) = (Running::start(tiny()), Embedder::load(heads()).unwrap());
    let [whole, other] = <[_; 2]>::try_from(embed(&embedder, &["snow fell", "the fox"])).unwrap();
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let found: Vectors =
        server.post("/embed", json!({"inputs": "snow fell", "dimensions": 5})).ok();
    let length = dot(&whole[..5], &whole[..5]).sqrt();
    assert!(
        found[0].len() == 5
            && found[0].iter().zip(&whole).all(|(a, b)| (a - b / length).abs() < 1e-6)
    );

    let inputs = json!({"source_sentence": "snow fell", "sentences": ["the fox", "snow fell"]});
    let found: Vec<f32> = server.post("/similarity", json!({"inputs": inputs})).ok();
    let cosine = dot(&whole, &other) / (dot(&whole, &whole) * dot(&other, &other)).sqrt();
    assert!((found[0] - cosine).abs() < 1e-6 && found[1] == 1.0, "{found:?}");
}

#[test]
fn truncation_is_reported_or_refused_and_takes_either_end() {
    let model = ServedModel::new(heads()).max_seq_length(8);
    let [cutting, strict] = [true, false]
        .map(|cuts| Running::start(ServeOptions::new().model(model.clone()).auto_truncate(cuts)));
    let long = "a b c d e f g h";
    let vectors = |body: Value| cutting.post("/embed", body).ok::<Vectors>();
    assert_eq!(vectors(json!({"inputs": long})), vectors(json!({"inputs": "a b c d e f"})));
    let from_left = json!({"inputs": long, "truncation_direction": "Left"});
    assert_eq!(vectors(from_left), vectors(json!({"inputs": "c d e f g h"})));

    let labels = |body| cutting.post("/models/heads-v1/labels", body).json();
    assert_eq!(
        labels(json!({"inputs": long, "truncation_direction": "left"})),
        labels(json!({"inputs": "c d e f g h"}))
    );

    let reported = |server: &Running, body| {
        server.post("/embed", body).header("x-truncated-inputs").map(str::to_owned)
    };
    assert_eq!(
        reported(&cutting, json!({"inputs": ["a", long, vec![5; 9]]})).as_deref(),
        Some("2")
    );
    assert_eq!(reported(&cutting, json!({"inputs": "a"})), None);
    assert_eq!(reported(&strict, json!({"inputs": long, "truncate": true})).as_deref(), Some("1"));
    let refusal = "`inputs[1]` has 10 tokens, and the limit is 8";
    cutting
        .post("/embed", json!({"inputs": ["a", long], "truncate": false}))
        .assert_refused(422, refusal);
    strict
        .post("/embed", json!({"inputs": ["a", long], "truncate": null}))
        .assert_refused(422, refusal);
    strict.post("/v1/embeddings", json!({"input": long})).assert_refused(400, "has 10 tokens");
}

#[test]
fn tokens_have_byte_offsets_and_their_ids_embed_and_decode() {
    let server = Running::start(tiny());
    let tokens = server.post("/tokenize", json!({"inputs": "Ä fox"})).json()[0].take();
    assert_eq!(
        tokens[0],
        json!({"id": 2, "text": "[CLS]", "special": true, "start": null, "stop": null})
    );
    assert_eq!(
        (&tokens[1]["text"], &tokens[1]["stop"], &tokens[2]["start"]),
        (&json!("Ä"), &json!(2), &json!(3))
    );
    let bare =
        server.post("/tokenize", json!({"inputs": ["Ä fox"], "add_special_tokens": false})).json();
    assert_eq!(bare[0].as_array().unwrap()[..], tokens.as_array().unwrap()[1..3]);

    let ids = Value::from_iter(tokens.as_array().unwrap().iter().map(|token| token["id"].clone()));
    assert_eq!(
        server.post("/embed", json!({"inputs": ids})).text,
        server.post("/embed", json!({"inputs": "Ä fox"})).text
    );
    assert_eq!(server.post("/decode", json!({"ids": ids})).json(), json!(["a fox"]));
    server
        .post("/v1/embeddings", json!({"input": [ids]}))
        .assert_refused(400, "check_embedding_ctx_length=False");
}
