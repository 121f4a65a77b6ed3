//! Indexes that earlier releases saved.

use std::fs;

use diptych_proptests::{copy_dir, repository_path};
use diptych_search::{IndexOptions, Searcher};
use serde_json::{Value, json};

use crate::support::tiny_model;

/// An index of each format that has been released.
const SAVED: &[&str] = &["artifacts/index-v1"];

/// Checks that a search finds each saved hit. How the scores are combined and ordered may improve.
fn assert_finds(searcher: &Searcher, saved: &str) {
    let found = searcher.search("Which ferries leave the café? 渡轮", 100).unwrap();
    assert_eq!(found.len(), saved.lines().count());
    for line in saved.lines() {
        let saved: Value = serde_json::from_str(line).unwrap();
        let is_it =
            |hit: &Value| ["source", "line", "start"].iter().all(|key| hit[key] == saved[key]);
        let hit = found.iter().map(|hit| json!(hit)).find(is_it).expect(line);
        assert_eq!(hit["stale"], Value::Null);
        for (key, value) in saved.as_object().unwrap() {
            match key.as_str() {
                "query_index" | "score" => {}
                "lexical_score" | "vector_score" => {
                    assert!(
                        (hit[key].as_f64().unwrap() - value.as_f64().unwrap()).abs() < 1e-4,
                        "{line}"
                    )
                }
                _ => assert_eq!(&hit[key], value, "{key}"),
            }
        }
    }
}

#[test]
fn a_saved_index_gives_its_hits_and_takes_updates() {
    for name in SAVED {
        // The index names its embedder as `../v1`, beside its own folder.
        let temporary = tempfile::tempdir().unwrap();
        let dir = temporary.path().join("saved");
        copy_dir(&repository_path(name), &dir);
        copy_dir(&tiny_model(), &temporary.path().join("v1"));
        let (index, saved) =
            (dir.join("index"), fs::read_to_string(dir.join("hits.jsonl")).unwrap());
        assert_finds(&Searcher::open(&index).unwrap(), &saved);

        let update = || IndexOptions::new().build([""; 0], &index).unwrap();
        fs::write(dir.join("docs/new.txt"), "The glacier creaks. ".repeat(200)).unwrap();
        let report = update();
        assert_eq!((report.added, report.removed), (1, 0));
        let hits = Searcher::open(&index).unwrap().search("glacier", 100).unwrap();
        assert!(hits.iter().any(|hit| hit.source() == "docs/new.txt" && hit.lexical_score() > 0.0));
        fs::remove_file(dir.join("docs/new.txt")).unwrap();
        assert_eq!(update().embedded, 0);
        assert_finds(&Searcher::open(&index).unwrap(), &saved);
    }
}
