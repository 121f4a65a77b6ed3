use std::fs;
use std::path::{Path, PathBuf};

use diptych_proptests::repository_path;
use diptych_search::{Hit, IndexOptions, IndexReport, Searcher};
use tempfile::TempDir;

const WORDS: &str = "ferry harbour dawn snow bridge river market winter island train museum bread \
                     tower forest lantern captain letter garden storm violin";

/// A folder `docs` and, beside it, the place of its index.
pub struct Project(pub TempDir);

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::create_dir(project.docs()).unwrap();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn docs(&self) -> PathBuf {
        self.0.path().join("docs")
    }

    pub fn index(&self) -> PathBuf {
        self.0.path().join("index")
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.docs().join(name), text).unwrap();
    }

    pub fn build(&self, options: &IndexOptions) -> IndexReport {
        options.build([self.docs()], self.index()).unwrap()
    }

    pub fn search(&self, query: &str) -> Vec<Hit> {
        Searcher::open(self.index()).unwrap().search(query, 10).unwrap()
    }

    /// The file name of each hit.
    pub fn sources(&self, query: &str) -> Vec<String> {
        let name = |hit: &Hit| Path::new(hit.source()).file_name().unwrap().display().to_string();
        self.search(query).iter().map(name).collect()
    }
}

/// A tiny model with random weights.
pub fn tiny_model() -> PathBuf {
    repository_path("artifacts/v1")
}

pub fn with_embedder() -> IndexOptions {
    IndexOptions::new().embedder(tiny_model())
}

/// Numbers that look random, and are the same for one `seed`.
pub fn numbers(seed: impl ToString) -> impl FnMut(usize) -> usize {
    let mut stream = blake3::Hasher::new().update(seed.to_string().as_bytes()).finalize_xof();
    move |below| {
        let mut bytes = [0; 4];
        stream.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % below
    }
}

/// Paragraphs of made-up text, each long enough to be a passage.
pub fn paragraphs(seed: impl ToString, count: usize) -> String {
    let (words, mut below) = (Vec::from_iter(WORDS.split(' ')), numbers(seed));
    let paragraph = |_| {
        let length = 30 + below(10);
        let word = |_| words[below(words.len()).min(below(words.len()))];
        Vec::from_iter((0..length).map(word)).join(" ") + ".\n\n"
    };
    (0..count).map(paragraph).collect()
}

/// Every file under `dir`.
pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files = Vec::from_iter(
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }),
    );
    files.sort();
    files
}
