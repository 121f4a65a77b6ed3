//! What PyTorch was given and what it computed, from `fixtures/training`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use diptych_artifact::TensorFile;
use diptych_proptests::repository_path;
use diptych_trainer::step::Example;
use serde::Deserialize;

use crate::setup::span_example;

pub static INPUTS: LazyLock<Inputs> = LazyLock::new(|| {
    serde_json::from_slice(
        &std::fs::read(repository_path("fixtures/training/inputs.json")).unwrap(),
    )
    .unwrap()
});

#[derive(Deserialize)]
pub struct Inputs {
    pub epsilon: f64,
    pub sample_stride: usize,
    pub learning_rates: Vec<f64>,
    batches: Vec<Vec<Window>>,
}

#[derive(Deserialize)]
struct Window {
    word_ids: Vec<i32>,
    type_ids: Vec<i32>,
    start: usize,
    end: usize,
}

/// The batch of the update that follows `updates` others.
pub fn batch(updates: usize) -> Vec<Example> {
    let example = |w: &Window| span_example(w.word_ids.clone(), w.type_ids.clone(), w.start, w.end);
    INPUTS.batches[updates % INPUTS.batches.len()].iter().map(example).collect()
}

/// Each flat tensor of a recording.
pub fn recording(name: &str) -> BTreeMap<String, Vec<f32>> {
    let file = TensorFile::open(&repository_path(&format!("fixtures/training/{name}.safetensors")))
        .unwrap();
    let tensors = file.tensors().map(|(name, info)| {
        let mut values = vec![0.0; info.shape.iter().product()];
        file.read(info, 0, bytemuck::cast_slice_mut(&mut values)).unwrap();
        (name, values)
    });
    tensors.collect()
}
