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
    long_window: Window,
}

#[derive(Deserialize)]
struct Window {
    word_ids: Vec<i32>,
    type_ids: Vec<i32>,
    start: usize,
    end: usize,
}

impl Window {
    fn example(&self) -> Example {
        span_example(self.word_ids.clone(), self.type_ids.clone(), self.start, self.end)
    }
}

/// The batch of the update that follows `updates` others.
pub fn batch(updates: usize) -> Vec<Example> {
    INPUTS.batches[updates % INPUTS.batches.len()].iter().map(Window::example).collect()
}

/// An example of more than 128 tokens.
pub fn long_example() -> Example {
    INPUTS.long_window.example()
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
