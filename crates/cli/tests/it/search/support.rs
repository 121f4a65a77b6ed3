//! A small folder of documents, and its index.

use std::fs;

use diptych_proptests::{copy_dir, repository_path};
use serde_json::Value;

use crate::sandbox::Sandbox;

/// Each has the word "ferry" after characters of several bytes, so that a wrong unit of offsets shows.
pub const DOCUMENTS: [(&str, &str); 5] = [
    ("plain.txt", "Café hours.\n\nThe ferry left at dawn.\nIt was early.\n"),
    (
        "guide.md",
        "# Café\n\n## Tickets\n\nThe ferry sells tickets\non board.\n\n## Snow\n\nSnow fell on the old town.\n",
    ),
    ("page.html", "<html><body>\n<h1>Café</h1>\n<p>The ferry is at oslo.</p>\n</body></html>\n"),
    ("windows.md", "# Café\r\n\r\nThe city built\r\nthe ferry in\r\nthe winter.\r\n"),
    ("zh.txt", "图书馆周一闭馆。\n\n渡轮 ferry 九点开船。\n"),
];

/// A sandbox with [`DOCUMENTS`] in `notes`, and a tiny cross-encoder as `reranker`.
pub fn with_notes() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("notes")).unwrap();
    for (name, text) in DOCUMENTS {
        sandbox.write(&format!("notes/{name}"), text);
    }
    for part in ["preprocessor", "encoder", "heads/ranking"] {
        let from = repository_path("artifacts/heads-v1").join(part);
        copy_dir(&from, &sandbox.path("reranker").join(part));
    }
    sandbox
}

/// [`with_notes`], indexed into `index` with these `flags`.
pub fn indexed(flags: &str) -> Sandbox {
    let sandbox = with_notes();
    index(&sandbox, &format!("notes {flags}"));
    sandbox
}

/// Runs `index --out index` with these words, and gives its counts.
#[track_caller]
pub fn index(sandbox: &Sandbox, words: &str) -> Value {
    let mut lines = sandbox.run(&format!("index --out index {words}"), &[]).json();
    assert_eq!(lines.len(), 1);
    lines.remove(0)
}

/// The hits for `query` in `index`, with these `flags`.
#[track_caller]
pub fn search(sandbox: &Sandbox, flags: &str, query: &str) -> Vec<Value> {
    sandbox.run(&format!("search --index index {flags} --query"), &[query]).json()
}

/// The files that `hits` come from, sorted and without repeats.
pub fn sources(hits: &[Value]) -> Vec<&str> {
    let mut sources = Vec::from_iter(hits.iter().map(|hit| hit["source"].as_str().unwrap()));
    sources.sort_unstable();
    sources.dedup();
    sources
}

/// What a hit or a span names in its source. Its `line` must be the one on which that starts.
#[track_caller]
pub fn slice_of(sandbox: &Sandbox, found: &Value) -> String {
    let source = String::from_utf8(sandbox.read(found["source"].as_str().unwrap())).unwrap();
    let [start, end] = ["start", "end"].map(|name| found[name].as_u64().unwrap() as usize);
    let line = 1 + source.chars().take(start).filter(|&character| character == '\n').count();
    assert_eq!(found["line"], line, "{found}");
    source.chars().take(end).skip(start).collect()
}
