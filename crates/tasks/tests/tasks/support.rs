use std::fs;
use std::path::PathBuf;

use diptych_encoder::{EncoderOptions, Engine};
use diptych_proptests::{compile_quickly, repository_path};
use diptych_trainer::{Job, TrainingOptions};
use serde_json::Value;
use tempfile::TempDir;

const PLACES: [&str; 4] = ["oslo", "the harbour", "the library", "the old town"];
const THINGS: [&str; 4] = ["ferry", "fox", "dog", "soup"];

/// Each thing in each place.
pub fn scenes() -> impl Iterator<Item = (&'static str, &'static str)> {
    THINGS.into_iter().flat_map(|thing| PLACES.map(|place| (thing, place)))
}

pub fn on_engine(engine: Engine) -> EncoderOptions {
    compile_quickly();
    EncoderOptions::new().engine(engine).install_runtime(true)
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// A file with a `header`, then the lines for each scene.
    pub fn scenes(
        &self,
        name: &str,
        header: &str,
        lines: impl Fn(&str, &str) -> String,
    ) -> PathBuf {
        self.write(
            name,
            header.to_owned()
                + &String::from_iter(scenes().map(|(thing, place)| lines(thing, place) + "\n")),
        )
    }

    /// Texts that are labelled by what they are about.
    pub fn topics(&self) -> PathBuf {
        self.scenes("topics.tsv", "sentence\tlabel\n", |thing, place| {
            format!("a {thing} in {place}\t{thing}")
        })
    }

    /// Words, of which those of a place are tagged.
    pub fn places(&self) -> PathBuf {
        self.scenes("places.conll", "", |thing, place| {
            let tagged = place
                .split(' ')
                .zip(["B-LOC", "I-LOC", "I-LOC"])
                .map(|(word, tag)| format!("{word}\t{tag}\n"));
            format!("{thing}s\tO\nin\tO\n{}.\tO\n", String::from_iter(tagged))
        })
    }

    /// Each step takes all 16 scenes.
    pub fn options(&self) -> TrainingOptions {
        let options =
            TrainingOptions::new().num_layers(1).batch_size(16).learning_rate(1e-2).dropout(0.0);
        options.log_steps(1).save_steps(0).example_cache(self.path("cache"))
    }

    /// A job on the tiny BERT that has no task yet.
    pub fn job(&self, out: &str, options: TrainingOptions) -> Job {
        self.job_from(repository_path("artifacts/v1"), out, options)
    }

    pub fn job_from(&self, model: impl Into<PathBuf>, out: &str, options: TrainingOptions) -> Job {
        Job::new(model, self.path(out)).training(options)
    }

    pub fn lines(&self, name: &str) -> Vec<Value> {
        fs::read_to_string(self.path(name))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
