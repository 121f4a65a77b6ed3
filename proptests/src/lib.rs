//! Seeded property tests across Diptych's crates. The tests are in `tests/`; this holds what they share,
//! with each other and with the crates' own tests.

pub mod manual;
mod process;
mod tiny_model;
mod tolerance;
mod xla;

use std::fs;
use std::path::{Path, PathBuf};

use diptych_hub::Hub;
use diptych_preprocessor::Preprocessor;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub use process::{in_fresh_process, in_own_network};
pub use tiny_model::TinyModel;
pub use tolerance::relative_error;
pub use xla::{compile_quickly, compile_quickly_on_both, pjrt_only_xla_flags, xla_flags};

/// The tiny checkpoints under `fixtures/families`.
pub const FAMILIES: [&str; 13] = [
    "bert",
    "distilbert",
    "roberta",
    "xlm-roberta",
    "electra",
    "ernie",
    "camembert",
    "albert",
    "mpnet",
    "deberta-v2",
    "modernbert",
    "nomic_bert",
    "gte",
];

/// A configuration that runs the same `cases` cases every time.
/// `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.
pub fn seeded(cases: u32) -> Config {
    let from_environment = Config::default();
    let is_set = |name| std::env::var_os(name).is_some();
    Config {
        cases: if is_set("PROPTEST_CASES") { from_environment.cases } else { cases },
        rng_seed: if is_set("PROPTEST_RNG_SEED") {
            from_environment.rng_seed
        } else {
            RngSeed::Fixed(2018)
        },
        failure_persistence: None,
        ..from_environment
    }
}

/// A path given from the root of the repository.
pub fn repository_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(relative)
}

/// The folders `artifacts/{prefix}1`, `{prefix}2` and so on: one for each format version there has been.
pub fn committed_artifacts(prefix: &str) -> impl Iterator<Item = String> {
    (1..=diptych_artifact::FORMAT_VERSION)
        .map(move |version| format!("artifacts/{prefix}{version}"))
}

/// The folder of one of the [`FAMILIES`].
pub fn family_dir(family: &str) -> PathBuf {
    repository_path("fixtures/families").join(family)
}

/// Writes in `dir` a family's checkpoint, with a `head` of `fixtures/tasks/heads` as a second shard and these `settings`
/// in its config.
pub fn write_with_head(dir: &Path, family: &str, head: &str, settings: &[(&str, Value)]) {
    copy_dir(&family_dir(family), dir);
    fs::rename(dir.join("model.safetensors"), dir.join("encoder.safetensors")).unwrap();
    let head = repository_path(&format!("fixtures/tasks/heads/{head}.safetensors"));
    fs::copy(head, dir.join("head.safetensors")).unwrap();
    let index = json!({"weight_map": {"a": "encoder.safetensors", "b": "head.safetensors"}});
    fs::write(dir.join("model.safetensors.index.json"), index.to_string()).unwrap();
    let mut config: Value =
        serde_json::from_slice(&fs::read(dir.join("config.json")).unwrap()).unwrap();
    settings.iter().for_each(|(name, value)| config[name] = value.clone());
    fs::write(dir.join("config.json"), config.to_string()).unwrap();
}

/// The preprocessor of one of the [`FAMILIES`].
pub fn family_preprocessor(family: &str) -> Preprocessor {
    load_preprocessor(&family_dir(family))
}

/// Loads a preprocessor without touching the user's cache.
pub fn load_preprocessor(folder: &Path) -> Preprocessor {
    let cache = tempfile::tempdir().unwrap();
    Preprocessor::load_with(folder, &Hub::new().cache_dir(cache.path())).unwrap()
}

/// Copies a folder and all that it holds.
pub fn copy_dir(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_dir(&from, &to)
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

/// Text of up to `max_fragments` fragments that tokenizers find hard: marks, emoji, controls, odd spaces, many scripts.
pub fn difficult_text(max_fragments: usize) -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    const FRAGMENTS: &[&str] = &[
        " ", " ", " ", " ", "  ", "\n", "\t", "\r\n", "\u{a0}", "\u{3000}", "\u{2028}", "\u{85}",
        "the", "ferry", "Left", "dawn", "it's", "42", ".", ",", "-", "#", "##", "?!",
        "é", "e\u{301}", "\u{301}", "İ", "ß", "ΟΔΟΣ", "ﬁ", "Ａ１，", "㎡", "…", "≠",
        "熊", "猫", "𠮷", "\u{f900}", "。", "한국어", "\u{1112}\u{1161}", "が", "हिन्दी", "ไทย", "\u{302e}",
        "👩\u{200d}🔬", "❤\u{fe0f}", "\u{200b}", "\u{0}", "\u{7}", "\u{ad}", "\u{feff}", "\u{fffd}", "\u{e000}",
        "[MASK]", "[SEP]", "<mask>", "</s>", "▁", "Ġ",
    ];
    let fragment = prop_oneof![
        12 => proptest::sample::select(FRAGMENTS).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    proptest::collection::vec(fragment, 0..=max_fragments).prop_map(|fragments| fragments.concat())
}

/// A public data set's file, in the folder that `DIPTYCH_DATA` names.
pub fn data_file(relative: &str) -> PathBuf {
    let folder = std::env::var_os("DIPTYCH_DATA").expect("DIPTYCH_DATA names the data folder");
    Path::new(&folder).join(relative)
}
