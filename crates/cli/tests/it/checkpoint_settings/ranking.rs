//! `rank` with an embedding model, against the embeddings that sentence-transformers gave.

use serde_json::{Value, json};

use super::recorded::{Case, add_members};
use crate::sandbox::{Sandbox, assert_close, numbers};

/// The recorded embeddings of one model's texts, under the prompt of this `case`. They have length 1.
fn embeddings(case: &str) -> Vec<Vec<f64>> {
    Case::new(case).recorded["expected"].as_array().unwrap().iter().map(numbers).collect()
}

/// Each text's score against the first, in the order of the texts.
fn scores(sandbox: &Sandbox, flags: &[&str]) -> Value {
    let arguments = [&["--query", "Snow fell."], flags].concat();
    let mut lines = sandbox.run("rank --model checkpoint --input texts.jsonl", &arguments).json();
    assert!(lines.is_sorted_by(|a, b| a["score"].as_f64() >= b["score"].as_f64()));
    lines.sort_by_key(|line| line["index"].as_u64());
    lines.iter().map(|line| line["score"].clone()).collect()
}

fn sums(query: &[f64], texts: &[Vec<f64>], term: fn((&f64, &f64)) -> f64) -> Vec<f64> {
    texts.iter().map(|text| query.iter().zip(text).map(term).sum()).collect()
}

#[test]
fn the_query_and_the_texts_get_their_own_prompts_and_the_models_similarity() {
    let [queries, passages] = ["default prompt", "named prompt"].map(embeddings);
    let sandbox = &Case::new("named prompt").sandbox;
    let cosines = |query, texts| json!(sums(query, texts, |(a, b)| a * b));
    assert_close(&scores(sandbox, &[]), &cosines(&queries[0], &passages));
    let flags = ["--query-prompt", "town ", "--document-prompt", "the question: "];
    assert_close(&scores(sandbox, &flags), &cosines(&passages[0], &queries));

    let squares = sums(&queries[0], &passages, |(a, b)| (a - b).powi(2));
    for (name, expected) in [
        ("euclidean", squares.iter().map(|sum| -sum.sqrt()).collect()),
        ("manhattan", sums(&queries[0], &passages, |(a, b)| -(a - b).abs())),
    ] {
        let config = json!({"similarity_fn_name": name});
        add_members(sandbox, "checkpoint/config_sentence_transformers.json", &config);
        assert_close(&scores(sandbox, &[]), &json!(expected));
    }
}

#[test]
fn the_best_few_are_kept_and_no_setting_or_head_is_passed_over_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", String::from_iter((0..700).map(|number| format!("fox {number}\n"))));
    let rank = |flags: &[&str]| sandbox.run("rank --model model --query fox --input in.txt", flags);
    let all = rank(&[]);
    assert!(all.stderr.contains("only qa, so it ranks by embeddings"), "{all:?}");
    assert_eq!(rank(&["--top-k", "40"]).json(), all.json()[..40]);
    assert!(rank(&["--max-seq-length", "3"]).stderr.contains("700 of 700 texts were cut"));
    rank(&["--head", "qa"]).fails(1, &["span"]);

    let heads = diptych_proptests::repository_path("artifacts/heads-v1");
    let words = "rank --head ranking --query fox snow --query-prompt q --model";
    sandbox.run(words, &[heads.to_str().unwrap()]).fails(2, &["--query-prompt", "cross-encoder"]);
}
