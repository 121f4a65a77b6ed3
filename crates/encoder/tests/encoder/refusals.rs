//! Inputs that would give nonsense, or crash an engine.

use std::fs;

use diptych_encoder::{Embedder, Encoder, Engine};
use diptych_preprocessor::EncoderInputs;
use diptych_proptests::{family_dir, load_preprocessor, repository_path};
use ndarray::{Array2, array};

use crate::support::{assert_refused, family, load, pack, raw_inputs};

on_every_engine!(ids_out_of_range_are_refused_by_place, the_length_is_kept_or_refused);

fn ids_out_of_range_are_refused_by_place(engine: Engine) {
    let (_, encoder) = load(family("bert"), engine);
    let encode = |word_id, type_id| {
        let rows = [(vec![2, 3], vec![0, 0]), (vec![2, 5, word_id], vec![0, 0, type_id])];
        encoder.encode(&raw_inputs(&rows))
    };
    let size = encoder.backbone().spec.word_table.rows as i32;
    for id in [size, -1, i32::MAX] {
        let words = ["row 1, position 2", &format!("word id {id}"), &format!("of {size}")];
        assert_refused(encode(id, 0), &words);
    }
    for id in [2, -1] {
        assert_refused(encode(3, id), &["row 1, position 2", &format!("type id {id}"), "0 to 1"]);
    }
}

fn the_length_is_kept_or_refused(engine: Engine) {
    let (preprocessor, encoder) = load(family("bert"), engine);
    let outputs = encoder.encode(&pack(&preprocessor, "hello", None, 24)).unwrap();
    assert_eq!(outputs.sequence_output().unwrap().dim(), (1, 24, 32));

    // Even a short text is refused, so that the fault does not wait for a long one.
    let mask = Array2::from_shape_fn((1, 600), |(_, position)| (position < 3).into());
    let inputs = EncoderInputs::from_raw_ids(mask.clone(), mask, Array2::zeros((1, 600)));
    assert_refused(encoder.encode(&inputs.unwrap()), &["600", "at most 512"]);
}

#[test]
fn an_encoder_with_no_type_table_ignores_type_ids() {
    let (_, encoder) = load(family("distilbert"), Engine::Native);
    let encode = |type_id| encoder.encode(&raw_inputs(&[(vec![2, 3], vec![0, type_id])])).unwrap();
    assert_eq!(encode(0), encode(5));
}

#[test]
fn a_mask_that_is_not_right_padding_is_refused() {
    let (_, encoder) = load(family("bert"), Engine::Native);
    for (mask, cause) in [
        ([0, 1, 1], "row 1, position 1: input_mask is 1 after a 0"),
        ([1, 0, 1], "row 1, position 2: input_mask is 1 after a 0"),
        ([0, 0, 0], "row 1 has no tokens"),
    ] {
        let zeros = Array2::zeros((2, 3));
        let mask = ndarray::arr2(&[[1, 1, 0], mask]);
        let inputs = EncoderInputs::from_raw_ids(array![[2, 3, 0], [2, 5, 3]], mask, zeros);
        assert_refused(encoder.encode(&inputs.unwrap()), &[cause]);
    }
}

#[test]
fn another_preprocessor_is_refused() {
    let (_, encoder) = load(family("bert"), Engine::Native);
    let original = fs::read_to_string(family_dir("bert").join("vocab.txt")).unwrap();
    let preprocessor_with = |vocabulary: &str, lower_case: bool| {
        let dir = tempfile::tempdir().unwrap();
        fs::copy(family_dir("bert").join("config.json"), dir.path().join("config.json")).unwrap();
        fs::write(dir.path().join("vocab.txt"), vocabulary).unwrap();
        let settings = format!(r#"{{"do_lower_case": {lower_case}}}"#);
        fs::write(dir.path().join("tokenizer_config.json"), settings).unwrap();
        load_preprocessor(dir.path())
    };
    encoder.check_preprocessor(&preprocessor_with(&original, true)).unwrap();

    let extra: String = (0..20).map(|index| format!("extra{index}\n")).collect();
    let mut swapped: Vec<_> = original.lines().collect();
    swapped.swap(100, 101);
    for other in [
        preprocessor_with(&(original.clone() + &extra), true),
        preprocessor_with(&swapped.join("\n"), true),
        preprocessor_with(&original, false),
    ] {
        let words = ["does not match", other.fingerprint()];
        assert_refused(encoder.encode(&other.preprocess(&["snow"]).unwrap()), &words);
        assert_refused(Embedder::new(other.clone(), encoder.clone()), &words);
    }
}

#[test]
fn an_encoder_loads_alone_and_other_parts_do_not_pass_for_one() {
    let model = repository_path("artifacts/v1");
    let encoder = Encoder::load(model.join("encoder")).unwrap();
    assert_refused(encoder.read_variable("pooler.kernel"), &["pooler.kernel"]);
    assert_refused(Encoder::load(model.join("preprocessor")), &["no encoder"]);
}
