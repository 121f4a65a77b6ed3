//! A scratch folder in which to run the binary, with no environment but a cache of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use diptych::hub::Runtime;
use diptych_proptests::{copy_dir, family_dir, pjrt_only_xla_flags, repository_path, xla_flags};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_diptych");

/// A job on [`Sandbox::with_questions`] with six steps in an epoch, that lacks only `--out`.
pub const JOB: &str = "qa --model model --train train.jsonl --num-layers 1 --max-seq-length 32 --batch-size 4 --learning-rate 3e-3";

/// Added to [`JOB`], this makes epochs of 10, 10 and 4 windows, whose course rounding does not change.
/// With a smaller ε, Adam would blow up the rounding in gradients that are truly zero.
pub const STEADY: &str = "--batch-size 10 --epochs 2 --dropout 0 --adam-epsilon 1e-4 --log-steps 1";

/// It starts with the folder `model`, a copy of the tiny saved model.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        copy_dir(&repository_path("artifacts/v1"), &sandbox.path("model"));
        sandbox
    }

    /// Adds a tiny Hugging Face checkpoint, as a folder named after its family.
    pub fn with_family(self, family: &str) -> Self {
        copy_dir(&family_dir(family), &self.path(family));
        self
    }

    /// Adds 24 made-up questions as `train.jsonl`. Each has one window.
    pub fn with_questions(self) -> Self {
        fs::copy(repository_path("artifacts/job-v1/train.jsonl"), self.path("train.jsonl"))
            .unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// The lines of `log.jsonl` in the folder `job`, less what depends on the clock.
    pub fn log(&self, job: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(job).join("log.jsonl")).unwrap_or_default();
        let untimed = |line: &str| {
            let mut entry: Value = serde_json::from_str(line).unwrap();
            let speed = entry["examples_per_second"].take();
            assert!(speed.as_f64().unwrap() > 0.0 || entry["step"] == 0);
            entry["time"].take();
            entry
        };
        // A running job may be in the middle of its last line.
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(untimed).collect()
    }

    /// The number of whole lines in that log. It parses nothing, so it is cheap enough to poll.
    pub fn log_length(&self, job: &str) -> usize {
        let log = fs::read_to_string(self.path(job).join("log.jsonl")).unwrap_or_default();
        log.matches('\n').count()
    }

    /// Holds the log and the saved weights of the folder `job` to within 1e-4 of those of `other`.
    #[track_caller]
    pub fn assert_same_job(&self, job: &str, other: &str) {
        let column =
            |job, name| Value::from_iter(self.log(job).iter().map(|entry| entry[name].clone()));
        for name in ["step", "loss", "gradient_norm"] {
            assert_close(&column(job, name), &column(other, name));
        }
        let [found, expected] = [job, other].map(|job| {
            let file = self.read(&format!("{job}/model/encoder/weights.safetensors"));
            let mut tensors = safetensors::SafeTensors::deserialize(&file).unwrap().tensors();
            tensors.sort_by(|a, b| a.0.cmp(&b.0));
            let values =
                tensors.iter().flat_map(|(_, tensor)| tensor.data().as_chunks().0.iter().copied());
            Vec::from_iter(values.map(f32::from_le_bytes))
        });
        let gap = found.iter().zip(&expected).fold(0.0, |gap: f32, (a, b)| gap.max((a - b).abs()));
        assert!(found.len() == expected.len() && gap <= 1e-4, "the weights are {gap} apart");
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// `diptych train` with these words, and with any runtime that they call for from the user's own cache.
    pub fn train_command(&self, words: &str) -> Command {
        let mut command = self.command("train", &[]);
        command.args(words.split_whitespace());
        lend_runtime(&mut command, words);
        command
    }

    pub fn train(&self, words: &str) -> Run {
        Run::of(&mut self.train_command(words))
    }

    /// The command for the space-separated `words`, followed by `arguments` as they are.
    pub fn command(&self, words: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(words.split_whitespace())
            .args(arguments)
            .current_dir(self.0.path())
            .env_clear();
        // The empty PATH hides this machine's Python, and with it pip and any runtime that it has.
        command
            .env("DIPTYCH_CACHE", self.path("cache"))
            .env("PATH", self.path("bin"))
            .env("HOME", self.path("home"))
            .env("HF_HUB_OFFLINE", "1");
        command
    }

    pub fn run(&self, words: &str, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(words, arguments))
    }
}

/// Points `command` at the runtime that its `words` call for, if any, in the user's own cache. A command that names
/// no compiled engine and no replicas gets none, and so fails unless it runs on `native`.
pub fn lend_runtime(command: &mut Command, words: &str) {
    if words.contains("--engine pjrt") {
        command.arg("--plugin").arg(Runtime::PjrtCpu.ensure().unwrap());
        command.env("XLA_FLAGS", pjrt_only_xla_flags());
    } else if words.contains("--engine tensorflow") || words.contains("--replicas") {
        lend_tensorflow(command);
    }
}

pub fn lend_tensorflow(command: &mut Command) -> &mut Command {
    let library = Runtime::TensorFlow.ensure().unwrap();
    command.env("TENSORFLOW_DIR", library.parent().unwrap()).env("XLA_FLAGS", xla_flags())
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:?}");
        self
    }

    /// The JSON lines of a successful run.
    #[track_caller]
    pub fn json(self) -> Vec<Value> {
        self.succeeds().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Checks the exit code, and that the message has each of `phrases` and a remedy.
    #[track_caller]
    pub fn fails(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(
            phrases.iter().all(|phrase| self.stderr.contains(phrase)),
            "{phrases:?} in {self:?}"
        );
        assert!(self.stderr.contains("\nhelp: ") || self.stderr.contains("--help"), "{self:?}");
        self
    }
}

/// The numbers in `value`, however deeply they are nested.
pub fn numbers(value: &Value) -> Vec<f64> {
    match value.as_array() {
        Some(items) => items.iter().flat_map(numbers).collect(),
        None => vec![value.as_f64().unwrap()],
    }
}

#[track_caller]
pub fn assert_close(found: &Value, expected: &Value) {
    let (found, expected) = (numbers(found), numbers(expected));
    assert_eq!(found.len(), expected.len());
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert!(
        found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-4 * largest),
        "{found:?}\n{expected:?}"
    );
}
