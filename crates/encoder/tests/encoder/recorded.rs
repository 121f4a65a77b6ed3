//! Tiny checkpoints, against what transformers computed with them.

use std::fs;
use std::path::Path;

use diptych_artifact::{EncoderConfig, Part, PartWriter, WeightSource, WeightSpec};
use diptych_encoder::{
    BackboneSpec, Encoder, Engine, Feature, Features, Head, HeadedModel, Output, Precision,
};
use diptych_families::Network;
use diptych_families::heads::{self, Transform};
use diptych_hub::Hub;
use diptych_native::Method;
use diptych_ops::{Activation, Dense, Ops, Schema};
use diptych_proptests::{FAMILIES, copy_dir, family_dir, relative_error, repository_path};
use ndarray::{Array3, s};
use serde::Deserialize;

use crate::support::{TOLERANCE, family, load, options, raw_inputs};

on_every_engine!(
    every_family_matches_pytorch,
    an_artifact_of_every_format_version_still_gives_its_outputs
);

#[derive(Deserialize)]
struct Recording {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    input_word_ids: Vec<i32>,
    input_type_ids: Vec<i32>,
    encoder_outputs: Vec<Vec<Vec<f32>>>,
    pooled_output: Option<Vec<f32>>,
    start_logits: Vec<f32>,
    end_logits: Vec<f32>,
}

impl Case {
    fn all(model: &Path) -> Vec<Self> {
        let json = fs::read(model.join("expected.json")).unwrap();
        serde_json::from_slice::<Recording>(&json).unwrap().cases
    }

    fn row(&self) -> (Vec<i32>, Vec<i32>) {
        (self.input_word_ids.clone(), self.input_type_ids.clone())
    }

    fn last_layer(&self) -> impl Iterator<Item = &f32> {
        self.encoder_outputs.last().unwrap().iter().flatten()
    }
}

pub struct Span(Option<Transform>, Dense);

impl Head for Span {
    const KIND: &'static str = "span";
    type Config = serde_json::Value;

    fn declare(
        _: &Self::Config,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String> {
        let (transform, span) = heads::span(backbone.prediction_head, backbone.width, schema);
        Ok(Self(transform, span))
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        let x = features.get(Feature::SequenceOutput);
        let transformed = self.0.as_ref().map(|transform| transform.forward(ops, x));
        vec![ops.dense(transformed.as_ref().unwrap_or(x), &self.1, Activation::Identity)]
    }
}

/// Runs the cases as one padded batch, and checks every output and the span head's.
fn check_recording(model: &Path, recorded_in: &Path, engine: Engine) {
    let (_, encoder) = load(model, engine);
    assert_eq!(encoder.engine(), engine);
    assert!(encoder.describe_engine().starts_with(engine.name()));
    let cases = Case::all(recorded_in);
    let rows: Vec<_> = cases.iter().map(Case::row).collect();
    let mut wanted = Output::ALL.to_vec();
    wanted.retain(|&output| output != Output::PooledOutput || encoder.has_pooler());
    let outputs = encoder.encode_outputs(&raw_inputs(&rows), &wanted).unwrap();
    let (sequence, layers) =
        (outputs.sequence_output().unwrap(), outputs.encoder_outputs().unwrap());

    let mut errors = Vec::new();
    if let Ok(pooled) = outputs.pooled_output() {
        // Asked for alone, it comes from a last layer of first tokens only.
        let alone = encoder.encode_outputs(&raw_inputs(&rows), &[Output::PooledOutput]).unwrap();
        errors.push(relative_error(alone.pooled_output().unwrap(), pooled));
    }
    for (row, case) in cases.iter().enumerate() {
        let length = case.input_word_ids.len();
        errors.push(relative_error(sequence.slice(s![row, ..length, ..]), case.last_layer()));
        let expected = case.encoder_outputs.iter().flatten().flatten();
        errors.push(relative_error(layers.slice(s![.., row, ..length, ..]), expected));
        assert!(sequence.slice(s![row, length.., ..]).iter().all(|&value| value == 0.0));
        assert!(layers.slice(s![.., row, length.., ..]).iter().all(|&value| value == 0.0));
        assert_eq!(encoder.has_pooler(), case.pooled_output.is_some());
        if let Some(expected) = &case.pooled_output {
            errors.push(relative_error(outputs.pooled_output().unwrap().row(row), expected));
            errors.push(relative_error(outputs.default_output().unwrap().row(row), expected));
        }
    }

    let logits =
        HeadedModel::<Span>::load(model, None, &options(engine)).unwrap().run_rows(&rows).unwrap();
    let expected = cases.iter().flat_map(|case| case.start_logits.iter().zip(&case.end_logits));
    errors.push(relative_error(&logits[0].values, expected.flat_map(|(start, end)| [start, end])));

    let worst = errors.into_iter().max_by(f32::total_cmp).unwrap();
    let report = format!("{} on {engine}: {worst:.1e}", recorded_in.file_name().unwrap().display());
    println!("{report}");
    assert!(worst < TOLERANCE, "{report}");
}

fn every_family_matches_pytorch(engine: Engine) {
    for name in FAMILIES {
        check_recording(family(name).as_ref(), &family_dir(name), engine);
    }
}

fn an_artifact_of_every_format_version_still_gives_its_outputs(engine: Engine) {
    for folder in diptych_proptests::committed_artifacts("v") {
        let model = repository_path(&folder);
        check_recording(&model, &model, engine);
    }
}

#[test]
fn bf16_really_rounds_and_stays_close() {
    // The other families have the operations of one of these.
    for name in ["bert", "albert", "mpnet", "deberta-v2", "modernbert", "nomic_bert", "gte"] {
        let (model, cases) = (family(name), Case::all(&family_dir(name)));
        let inputs = raw_inputs(&Vec::from_iter(cases.iter().map(Case::row)));
        for engine in [Engine::TensorFlow, Engine::Pjrt] {
            let encoder = options(engine).precision(Precision::Bf16).load(&model).unwrap();
            let outputs = encoder.encode(&inputs).unwrap();
            let sequence = outputs.sequence_output().unwrap();
            for (row, case) in cases.iter().enumerate() {
                let tokens = sequence.slice(s![row, ..case.input_word_ids.len(), ..]);
                let error = relative_error(tokens, case.last_layer());
                let is_rounded = (5.0 * TOLERANCE..0.05).contains(&error);
                assert!(is_rounded, "{name} on {engine}, row {row}: {error}");
            }
        }
    }
}

/// Irregular values of about 0.1, or about 1 in a vector, for any weight.
struct Irregular;

impl WeightSource for Irregular {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let start = name.bytes().map(usize::from).sum::<usize>();
        let mean = if shape.len() == 1 && name.ends_with("weight") { 1.0 } else { 0.0 };
        let value = |index: usize| mean + 0.15 * ((start + index) as f64).powi(2).sin() as f32;
        Ok((0..shape.iter().product()).map(value).collect())
    }
}

/// The encoder of a fixture's config with irregular weights, made wide enough for every layer to be quantized.
pub fn widened(name: &str, adjust: impl FnOnce(&mut EncoderConfig)) -> tempfile::TempDir {
    let tiny = Part::open(family(name).as_ref().join("encoder")).unwrap().encoder_config();
    let (hidden_size, embedding_size, intermediate_size) = (64, 64, 96);
    let mut config =
        EncoderConfig { hidden_size, embedding_size, intermediate_size, ..tiny.unwrap() };
    adjust(&mut config);
    let (dir, mut schema) = (tempfile::tempdir().unwrap(), Schema::default());
    Network::new(&config, &mut schema);
    let specs = Vec::from_iter(schema.variables().map(|it| WeightSpec::new(it.name, it.shape)));
    let mut part = PartWriter::encoder(&dir, &config, "").unwrap();
    part.write_weights(&specs, &Irregular).and_then(|()| part.finish()).unwrap();
    dir
}

fn native_in(precision: Precision, model: impl AsRef<Path>) -> Encoder {
    options(Engine::Native).precision(precision).load(model).unwrap()
}

fn last_layer(encoder: &Encoder, rows: &[(Vec<i32>, Vec<i32>)]) -> Array3<f32> {
    encoder.encode(&raw_inputs(rows)).unwrap().sequence_output().unwrap().to_owned()
}

#[track_caller]
fn assert_same_in_any_batch(encoder: &Encoder, rows: &[(Vec<i32>, Vec<i32>)], name: &str) {
    // Enough tokens for several parts, in which each row has other neighbours.
    let crowd = Vec::from_iter(rows.iter().rev().cycle().take(7 * rows.len()).cloned());
    let together = last_layer(encoder, &crowd);
    for row in rows {
        let alone = last_layer(encoder, std::slice::from_ref(row));
        for index in (0..crowd.len()).filter(|&index| crowd[index] == *row) {
            assert!(together.slice(s![index..=index, ..row.0.len(), ..]) == alone, "{name}");
        }
    }
}

#[test]
fn native_bf16_really_rounds_stays_close_and_is_the_same_in_any_batch() {
    for name in FAMILIES {
        let encoder = native_in(Precision::Bf16, family(name));
        assert_eq!(encoder.precision(), Precision::Bf16);
        let cases = Case::all(&family_dir(name));
        let rows = Vec::from_iter(cases.iter().map(Case::row));
        let sequence = last_layer(&encoder, &rows);
        for (row, case) in cases.iter().enumerate() {
            let tokens = sequence.slice(s![row, ..case.input_word_ids.len(), ..]);
            let error = relative_error(tokens, case.last_layer());
            assert!((5.0 * TOLERANCE..0.05).contains(&error), "{name}, row {row}: {error}");
        }
        assert_same_in_any_batch(&encoder, &rows, name);
    }
}

#[test]
fn wide_layers_really_round_and_stay_close_to_f32_and_auto_gives_what_it_names() {
    for name in FAMILIES {
        let dir = widened(name, |_| {});
        let rows = Vec::from_iter(Case::all(&family_dir(name)).iter().map(Case::row));
        let full = last_layer(&native_in(Precision::F32, &dir), &rows);
        for precision in [Precision::Bf16, Precision::Int8] {
            let encoder = native_in(precision, &dir);
            let error = relative_error(&last_layer(&encoder, &rows), &full);
            assert!((5.0 * TOLERANCE..0.05).contains(&error), "{name} in {precision}: {error}");
            assert_same_in_any_batch(&encoder, &rows, name);
        }

        let auto = native_in(Precision::Auto, &dir);
        let accurate_in = diptych_families::find(name).unwrap().accurate_in;
        let expected = if accurate_in.int8 && Method::fastest_int8().is_accelerated() {
            Precision::Int8
        } else if accurate_in.bf16 && Method::fastest_bf16().is_accelerated() {
            Precision::Bf16
        } else {
            Precision::F32
        };
        assert_eq!(auto.precision(), expected, "{name}");
        assert!(auto.describe_engine().contains(&format!("auto chose {expected}, because")));
        assert!(
            last_layer(&auto, &rows) == last_layer(&native_in(expected, &dir), &rows),
            "{name}"
        );
    }
}

/// The native engine reads these matrices in several bands and the word table in several pieces. TensorFlow reads each whole.
#[test]
fn weights_that_are_loaded_piece_by_piece_give_what_tensorflow_gives() {
    let dir = widened("bert", |config| {
        (config.hidden_size, config.embedding_size, config.intermediate_size) = (96, 96, 2100);
        (config.vocab_size, config.num_layers) = (11_000, 1);
    });
    let rows = [(vec![0, 5000, 10_922, 10_999], vec![0; 4])];
    let expected = last_layer(&options(Engine::TensorFlow).load(&dir).unwrap(), &rows);
    for (precision, tolerance) in
        [(Precision::F32, TOLERANCE), (Precision::Bf16, 0.05), (Precision::Int8, 0.05)]
    {
        let error = relative_error(&last_layer(&native_in(precision, &dir), &rows), &expected);
        assert!(error < tolerance, "{precision}: {error}");
    }
}

#[test]
fn auto_does_not_take_an_unknown_family_for_bert() {
    let dir = widened("bert", |config| config.family = "unheard-of".into());
    assert_eq!(native_in(Precision::Auto, &dir).precision(), Precision::F32);
}

#[test]
fn an_embedding_of_the_first_token_is_the_same_when_the_last_layer_skips_the_others() {
    for name in ["mpnet", "deberta-v2", "modernbert", "gte"] {
        let (checkpoint, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let dir = checkpoint.path();
        copy_dir(&family_dir(name), dir);
        let modules = r#"[{"path": "", "type": "sentence_transformers.Transformer"},
            {"path": "pooling", "type": "sentence_transformers.Pooling"}]"#;
        fs::write(dir.join("modules.json"), modules).unwrap();
        fs::create_dir(dir.join("pooling")).unwrap();
        fs::write(dir.join("pooling/config.json"), r#"{"pooling_mode": "cls"}"#).unwrap();

        let hub = Hub::new().cache_dir(cache.path());
        let encoder = options(Engine::Native).with_hub(hub).load(dir).unwrap();
        let cases = Case::all(dir);
        let inputs = raw_inputs(&Vec::from_iter(cases.iter().map(Case::row)));
        let outputs = encoder.encode_outputs(&inputs, &[Output::Default]).unwrap();
        let expected = cases.iter().flat_map(|case| case.last_layer().take(32));
        let error = relative_error(outputs.default_output().unwrap(), expected);
        assert!(error < TOLERANCE, "{name}: {error}");
    }
}

#[test]
fn variables_have_the_names_shapes_and_values_of_the_checkpoint() {
    let (_, encoder) = load(family("bert"), Engine::Native);
    let original =
        diptych_artifact::TensorFile::open(&family_dir("bert").join("model.safetensors")).unwrap();
    let elements = |shape: &[usize]| shape.iter().product::<usize>();
    let in_encoder = original.specs().into_iter().filter(|spec| spec.name.starts_with("bert."));
    assert_eq!(
        encoder.variables().map(|variable| elements(&variable.shape)).sum::<usize>(),
        in_encoder.map(|spec| elements(&spec.shape)).sum::<usize>()
    );

    let values = encoder.read_variable("layers.1.feed_forward.expand.weight").unwrap();
    let mut expected = vec![0; 48 * 32 * size_of::<f32>()];
    let tensor = original.info("bert.encoder.layer.1.intermediate.dense.weight").unwrap();
    original.read(tensor, 0, &mut expected).unwrap();
    assert_eq!(values.shape(), [48, 32]);
    assert!(values.iter().flat_map(|value| value.to_le_bytes()).eq(expected));
}
