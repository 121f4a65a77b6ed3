use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use diptych_hub::Hub;
use diptych_preprocessor::Preprocessor;
use diptych_proptests::repository_path;
use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;

pub fn family_dir(name: &str) -> PathBuf {
    repository_path("fixtures/families").join(name)
}

pub fn family(name: &str) -> Preprocessor {
    load(&family_dir(name))
}

pub fn load(folder: &Path) -> Preprocessor {
    let cache = tempfile::tempdir().unwrap();
    Preprocessor::from_part(Hub::new().cache_dir(cache.path()).preprocessor(folder).unwrap()).unwrap()
}

/// A BERT preprocessor with the given `vocab.txt`.
pub fn with_vocabulary(vocabulary: &str) -> Preprocessor {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(family_dir("bert").join("config.json"), folder.path().join("config.json")).unwrap();
    fs::write(folder.path().join("vocab.txt"), vocabulary).unwrap();
    load(folder.path())
}

pub fn fixture(name: &str) -> PathBuf {
    repository_path("crates/preprocessor/tests/fixtures").join(name)
}

pub fn records<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let lines = BufReader::new(GzDecoder::new(File::open(fixture(name)).unwrap())).lines();
    lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}
