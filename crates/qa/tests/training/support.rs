use std::fs;
use std::path::PathBuf;

use diptych_proptests::repository_path;
use diptych_qa::{QaJob, QaOptions};
use diptych_trainer::TrainingOptions;
use serde_json::Value;
use tempfile::TempDir;

pub fn model() -> PathBuf {
    repository_path("artifacts/v1")
}

/// 24 made-up questions of one window each.
pub fn questions() -> PathBuf {
    repository_path("artifacts/job-v1/train.jsonl")
}

pub fn options() -> QaOptions {
    QaOptions::new().max_seq_length(32)
}

/// A folder for a test's files, jobs and cached examples.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, json: Value) -> PathBuf {
        fs::write(self.path(name), json.to_string()).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        serde_json::Deserializer::from_slice(&self.read(name))
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }

    /// One layer and batches of four.
    pub fn training(&self) -> TrainingOptions {
        TrainingOptions::new()
            .example_cache(self.path("cache"))
            .num_layers(1)
            .batch_size(4)
            .learning_rate(3e-3)
    }

    pub fn job(&self, train: impl Into<PathBuf>, out: &str, training: TrainingOptions) -> QaJob {
        QaJob::new(model(), train, self.path(out)).options(options()).training(training)
    }
}
