//! A row's outputs do not depend on its neighbours, its place or its padding.

use diptych_encoder::{EncoderOptions, Engine};
use diptych_proptests::{TinyModel, compile_quickly, difficult_text, relative_error, seeded};
use ndarray::s;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

fn check(engine: Engine, family: &str, tolerance: f32) {
    compile_quickly();
    let options = EncoderOptions::new().engine(engine).install_runtime(true);
    let model = options.load_embedder(TinyModel::import(family)).unwrap();
    let (preprocessor, encoder) = (model.preprocessor(), model.encoder());
    let encode = |texts: &[String], seq_length| {
        let segments = [preprocessor.tokenize(texts).unwrap()];
        encoder.encode(&preprocessor.bert_pack_inputs(&segments, seq_length).unwrap()).unwrap()
    };
    let batches = (prop::collection::vec(difficult_text(12), 1..12), 0..40_usize);

    let outcome = TestRunner::new(seeded(24)).run(&batches, |(texts, padding)| {
        let tokenized = preprocessor.tokenize(&texts).unwrap();
        let lengths: Vec<_> = (0..texts.len()).map(|row| tokenized[row].len() + 2).collect();
        let together = encode(&texts, lengths.iter().max().unwrap() + padding);
        let sequence = together.sequence_output().unwrap();
        for (row, &length) in lengths.iter().enumerate() {
            let alone = encode(&texts[row..=row], length);
            let errors = [
                relative_error(sequence.slice(s![row, ..length, ..]), alone.sequence_output()?),
                relative_error(together.default_output()?.row(row), alone.default_output()?),
            ];
            prop_assert!(errors.iter().all(|&error| error <= tolerance), "row {row}: {errors:?}");
            prop_assert!(sequence.slice(s![row, length.., ..]).iter().all(|&value| value == 0.0));
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{family} on {engine}: {failure}"));
}

/// One family with a pooler, and one with offset positions and mean pooling.
const FAMILIES: [&str; 2] = ["bert", "roberta"];

#[test]
fn native_rows_are_independent_to_the_bit() {
    FAMILIES.into_iter().for_each(|family| check(Engine::Native, family, 0.0));
}

#[test]
fn tensorflow_rows_are_independent() {
    FAMILIES.into_iter().for_each(|family| check(Engine::TensorFlow, family, 1e-4));
}

#[test]
fn pjrt_rows_are_independent() {
    FAMILIES.into_iter().for_each(|family| check(Engine::Pjrt, family, 1e-4));
}
