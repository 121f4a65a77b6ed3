use std::fmt::Debug;
use std::path::Path;

use diptych_encoder::{Encoder, EncoderOptions, Engine, Error};
use diptych_preprocessor::{EncoderInputs, Preprocessor};
use diptych_proptests::{TinyModel, compile_quickly};
use ndarray::Array2;

/// The bound on f32 outputs, relative to the largest value.
pub const TOLERANCE: f32 = 1e-4;

pub fn family(name: &str) -> TinyModel {
    TinyModel::import(name)
}

pub fn options(engine: Engine) -> EncoderOptions {
    compile_quickly();
    EncoderOptions::new().engine(engine).install_runtime(true)
}

pub fn load(model: impl AsRef<Path>, engine: Engine) -> (Preprocessor, Encoder) {
    let embedder = options(engine).load_embedder(model).unwrap_or_else(|error| panic!("{error}"));
    (embedder.preprocessor().clone(), embedder.encoder().clone())
}

/// One row of a text or a pair.
pub fn pack(
    preprocessor: &Preprocessor,
    text: &str,
    text_b: Option<&str>,
    seq_length: usize,
) -> EncoderInputs {
    let texts = [text].into_iter().chain(text_b);
    let segments: Vec<_> = texts.map(|text| preprocessor.tokenize(&[text]).unwrap()).collect();
    preprocessor.bert_pack_inputs(&segments, seq_length).unwrap()
}

/// Pads rows of word ids and type ids to the longest. The padding holds ids that no table has.
pub fn raw_inputs(rows: &[(Vec<i32>, Vec<i32>)]) -> EncoderInputs {
    let shape = (rows.len(), rows.iter().map(|row| row.0.len()).max().unwrap_or(0));
    let id = |ids: &[i32], position: usize| ids.get(position).copied().unwrap_or(-7);
    EncoderInputs::from_raw_ids(
        Array2::from_shape_fn(shape, |(row, position)| id(&rows[row].0, position)),
        Array2::from_shape_fn(shape, |(row, position)| (position < rows[row].0.len()).into()),
        Array2::from_shape_fn(shape, |(row, position)| id(&rows[row].1, position)),
    )
    .unwrap()
}

/// Asserts an error that says each of `words` and offers a remedy.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, Error>, words: &[&str]) {
    let message = result.expect_err("it should be refused").to_string();
    assert!(words.iter().chain(&["\nhelp: "]).all(|word| message.contains(word)), "{message}");
}
