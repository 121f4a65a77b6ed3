use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use diptych_preprocessor::Preprocessor;
use diptych_proptests::{family_dir, load_preprocessor, repository_path};
use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;

/// A BERT preprocessor with the given `vocab.txt`.
pub fn with_vocabulary(vocabulary: &str) -> Preprocessor {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(family_dir("bert").join("config.json"), folder.path().join("config.json")).unwrap();
    fs::write(folder.path().join("vocab.txt"), vocabulary).unwrap();
    load_preprocessor(folder.path())
}

pub fn fixture(name: &str) -> PathBuf {
    repository_path("crates/preprocessor/tests/fixtures").join(name)
}

pub fn records<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let lines = BufReader::new(GzDecoder::new(File::open(fixture(name)).unwrap())).lines();
    lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}
