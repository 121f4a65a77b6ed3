//! Keeping packed weights in a file.

use std::fs;
use std::path::{Path, PathBuf};

use diptych_artifact::WeightSource;
use diptych_ops::Matrix;

use super::model::block;
use super::{Random, UNIFORM, batch_of};
use crate::{Method, NativeModel, PackedCache};

/// Other matrices and tables than [`UNIFORM`]'s, which show whether a model has packed them or used a file.
const HALVED: Random<fn(&str, f32) -> f32> =
    Random(
        |name, value| {
            if name.ends_with("bias") || name.starts_with("norm") { value } else { value / 2.0 }
        },
    );

fn run(method: Method, weights: &dyn WeightSource, cache: Option<(&Path, &str)>) -> Vec<Matrix> {
    let (schema, block) = block();
    let cache = cache.map(|(dir, source)| PackedCache {
        dir: dir.into(),
        name: String::new(),
        source: source.into(),
    });
    let model =
        NativeModel::load_cached(method, &schema, &schema, weights, Some(2), cache.as_ref())
            .unwrap();
    model.save_packed().unwrap();
    model.run(&batch_of(&[9]), &block)
}

fn files(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn each_method_has_one_file_which_serves_only_the_same_source() {
    let dir = tempfile::tempdir().unwrap();
    let methods =
        Method::available().chain(Method::available_bf16()).chain(Method::available_int8());
    for (index, method) in methods.enumerate() {
        let [first, second] = ["first", "second"].map(|source| Some((dir.path(), source)));
        let [uniform, halved] = [UNIFORM, HALVED].map(|weights| run(method, &weights, None));
        assert!(uniform != halved && run(method, &UNIFORM, first) == uniform, "{method}");
        assert!(run(method, &HALVED, first) == uniform, "{method}");
        assert!(run(method, &HALVED, second) == halved, "{method}");
        assert_eq!(files(dir.path()).len(), index + 1);
    }
}

#[test]
fn a_damaged_file_is_ignored_and_replaced() {
    let (dir, method) = (tempfile::tempdir().unwrap(), Method::fastest_int8());
    let cache = Some((dir.path(), "source"));
    let (expected, path) = (run(method, &UNIFORM, cache), files(dir.path()).remove(0));
    let sound = fs::read(&path).unwrap();
    let flipped =
        [0, sound.len() / 2, sound.len() - 37, sound.len() - 5, sound.len() - 1].map(|at| {
            let mut bytes = sound.clone();
            bytes[at] ^= 1;
            bytes
        });
    let resized = [Vec::new(), sound[..sound.len() - 1].to_vec(), [&sound[..], &[0]].concat()];
    for bytes in flipped.into_iter().chain(resized) {
        fs::write(&path, bytes).unwrap();
        assert!(run(method, &UNIFORM, cache) == expected);
        assert!(fs::read(&path).unwrap() == sound);
    }
}
