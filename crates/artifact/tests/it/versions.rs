//! A part is written with the lowest format version that describes it.

use std::path::Path;

use diptych_artifact::{Error, Part, PartWriter, Signature, TensorFile, WeightSource};
use serde_json::{Value, json};

struct Zeros;

impl WeightSource for Zeros {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        Ok(vec![0.0; shape.iter().product()])
    }
}

fn committed(part: &str) -> Part {
    Part::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../artifacts").join(part)).unwrap()
}

/// The version that `part` is saved with, once its config has these `changes`.
fn version_with(part: &Part, changes: &Value) -> u64 {
    let (dir, mut config) = (tempfile::tempdir().unwrap(), part.manifest().config.clone());
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let mut writer = PartWriter::create(&dir, part.kind(), &config, Signature::default()).unwrap();
    if part.kind() != "preprocessor" {
        let file = TensorFile::open(&part.dir().join("weights.safetensors")).unwrap();
        writer.write_weights(&file.specs(), &Zeros).unwrap();
    }
    writer.finish().unwrap();
    Part::open(&dir).unwrap().manifest().format_version
}

#[test]
fn a_part_keeps_its_version_when_it_is_saved_again() {
    let heads = ["crf", "labels", "ranking", "reading", "scores", "tags", "words"];
    let first = ["v1/preprocessor", "v1/encoder", "v2/preprocessor"].map(String::from);
    for name in first.into_iter().chain(heads.map(|head| format!("heads-v1/heads/{head}"))) {
        assert_eq!(version_with(&committed(&name), &json!({})), 1, "{name}");
    }
    // Only its weights show that this span head begins with a prediction head.
    for name in ["v2/encoder", "v2/heads/qa"] {
        let part = committed(name);
        assert_eq!([part.manifest().format_version, version_with(&part, &json!({}))], [2, 2]);
    }
}

#[test]
fn only_a_key_or_a_name_that_version_1_lacks_makes_version_2() {
    let pooled = |name| json!({"from": "sequence_output", "pooling": name, "normalize": true});
    let dense = json!({"width": 4, "bias": true, "activation": "tanh"});
    let residual = json!({"width": 4, "bias": true, "activation": "tanh", "residual": true});
    let input = json!({"from": "prediction_head", "pooling": "mean"});
    for (part, changes, version) in [
        ("v1/encoder", json!({"default_output": pooled("max"), "trained_for": ["qa"]}), 1),
        ("v1/encoder", json!({"default_output": pooled("weighted_mean")}), 2),
        ("v1/encoder", json!({"default_output": pooled("last")}), 2),
        ("v1/encoder", json!({"embedding": {"dense_layers": [dense], "truncate_dim": 2}}), 1),
        ("v1/encoder", json!({"embedding": {"dense_layers": [dense, residual]}}), 2),
        ("v1/encoder", json!({"embedding": {"more_poolings": ["max"]}}), 2),
        ("v1/encoder", json!({"dropouts": {"span_head": 0.1}, "activation": "silu"}), 1),
        ("v1/encoder", json!({"dropouts": {"skips_feed_forward_output": true}}), 2),
        ("v1/encoder", json!({"architecture": {"pre_norm": true}}), 2),
        ("v1/preprocessor", json!({"truncator": "longest_first", "truncates_left": true}), 1),
        ("v1/preprocessor", json!({"dialect": "sentence_piece"}), 2),
        ("heads-v1/heads/labels", json!({"data": {"label_names": ["no", "yes"]}}), 1),
        ("heads-v1/heads/labels", json!({"input": input}), 2),
    ] {
        assert_eq!(version_with(&committed(part), &changes), version, "{part} with {changes}");
    }
}
