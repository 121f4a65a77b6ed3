//! A folder of documents with its index, and the tiny models that work for it.

use std::fs;
use std::path::PathBuf;

use diptych_search::IndexOptions;
use diptych_serve::{ServeOptions, ServedIndex};
use tempfile::TempDir;

use crate::support::with_heads;

/// A file of each format, with CRLF, markup, Chinese and a record's own fields.
const FILES: [(&str, &str); 4] = [
    (
        "ferry.md",
        "# The ferry\r\n\r\nThe ferry left *oslo* at dawn.\r\nIt is old.\r\n\r\n# The fox\r\n\r\nThe quick fox is in town.\r\n",
    ),
    ("snow.html", "<h1>Snow</h1>\n<p>Snow fell on the <b>old</b> town &amp; the ferry.</p>"),
    ("town.txt", "The quick fox is in town.\n\n北京 is a town, and the fox left it at dawn.\n"),
    (
        "notes.jsonl",
        r#"{"id": "a", "title": "Oslo", "text": "The ferry is in oslo.", "year": 1891}
{"id": "b", "title": "Dawn", "text": "At dawn the snow fell.", "year": 1900}
"#,
    ),
];

pub struct Collection {
    dir: TempDir,
    /// It has no head.
    pub embedder: TempDir,
    pub reranker: TempDir,
}

impl Collection {
    pub fn lexical() -> Self {
        Self::indexed(|_| IndexOptions::new())
    }

    pub fn with_vectors() -> Self {
        Self::indexed(|it| IndexOptions::new().embedder(&it.embedder).query_prompt("where is "))
    }

    pub fn indexed(options: impl FnOnce(&Self) -> IndexOptions) -> Self {
        let (embedder, reranker) = (with_heads(&[]), with_heads(&[("ranking", "ranking")]));
        let collection = Self { dir: tempfile::tempdir().unwrap(), embedder, reranker };
        fs::create_dir(collection.file("")).unwrap();
        FILES.iter().for_each(|(name, text)| fs::write(collection.file(name), text).unwrap());
        collection.build(options(&collection));
        collection
    }

    pub fn build(&self, options: IndexOptions) {
        options.build([self.file("")], self.index()).unwrap();
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join("docs").join(name)
    }

    pub fn index(&self) -> PathBuf {
        self.dir.path().join("index")
    }

    pub fn served(&self) -> ServedIndex {
        ServedIndex::new(self.index())
    }

    /// A server with no model of its own, and no reader.
    pub fn search_only(&self) -> ServeOptions {
        ServeOptions::new().index(self.served().search_only(true))
    }
}
