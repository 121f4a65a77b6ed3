//! A model with all of its heads on one engine, against each of them loaded alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{DefaultOutput, Part, PartWriter, Pooling, WeightSource, WeightSpec};
use diptych_encoder::{
    AnyBackbone, Embedder, EncoderOptions, Engine, Head, Output, Precision, declare_head,
};
use diptych_hub::{Hub, fetch_model, fetch_preprocessor};
use diptych_ops::{Matrix, Variable};
use diptych_proptests::{copy_dir, family_dir, in_fresh_process, relative_error, repository_path};
use diptych_qa::SpanHead;
use diptych_tasks::{HeadOptions, MaskedLmHead, Predictor, SequenceHead, TokenHead, WholeModel};

use crate::support::{Scratch, on_engine};

const HEADS: &str = "artifacts/heads-v1";
const PREPROCESSOR_ALONE: &str = "fixtures/tf-hub/bert-uncased-preprocessor.tar.gz";

type Rows = Vec<(Vec<i32>, Vec<i32>)>;

fn rows_of(lengths: &[usize]) -> Rows {
    let ids = |row: usize, length| (0..length).map(move |at| (5 + (7 * row + at) % 200) as i32);
    let row = |(row, &length): (usize, &usize)| (ids(row, length).collect(), vec![0; length]);
    lengths.iter().enumerate().map(row).collect()
}

fn logits(predictor: &Predictor, rows: &Rows) -> Matrix {
    let outputs = match predictor {
        Predictor::Answerer(it) => it.model().run_rows(rows),
        Predictor::Classifier(it) => it.model().run_rows(rows),
        Predictor::Tagger(it) => it.model().run_rows(rows),
        Predictor::MaskFiller(it) => it.model().run_rows(rows),
        other => panic!("{other:?}"),
    };
    outputs.unwrap().remove(0)
}

/// Irregular values, which differ from one seed to the next. The norm of a head has an outlier channel.
struct Irregular(usize);

impl WeightSource for Irregular {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let start = self.0 + name.bytes().map(usize::from).sum::<usize>();
        let mean = if shape.len() == 1 && name.ends_with("weight") { 1.0 } else { 0.0 };
        let value = |index: usize| match index {
            7 if name.starts_with("norm.") => 9.0,
            _ => mean + 0.1 * ((start + index) as f64).powi(2).sin() as f32,
        };
        Ok((0..shape.iter().product()).map(value).collect())
    }
}

fn write_weights(mut part: PartWriter, variables: impl Iterator<Item = Variable>, seed: usize) {
    let specs = Vec::from_iter(variables.map(|it| WeightSpec::new(it.name, it.shape)));
    part.write_weights(&specs, &Irregular(seed)).and_then(|()| part.finish()).unwrap();
}

fn write_head<H: Head>(model: &Path, backbone: &AnyBackbone, name: &str, seed: usize) {
    let (place, mut schema) = (Path::new("heads").join(name), backbone.schema.clone());
    let config = Part::open(repository_path(HEADS).join(&place)).unwrap().config().unwrap();
    let (_, signature) = declare_head::<H>(&config, &backbone.spec, &mut schema).unwrap();
    let part = PartWriter::create(model.join(place), H::KIND, &config, signature).unwrap();
    write_weights(part, schema.variables().skip(backbone.schema.variables().count()), seed);
}

/// A model that is wide enough for int8 and its outliers, and whose pooling leaves out the prompt.
/// The heads `tags` and `crf` have the same names and shapes for their classifiers.
fn wide_model(scratch: &Scratch, with_every_kind: bool) -> PathBuf {
    let (tiny, model) = (repository_path(HEADS), scratch.path("wide"));
    copy_dir(&tiny.join("preprocessor"), &model.join("preprocessor"));
    let encoder = Part::open(tiny.join("encoder")).unwrap();
    let mut config = encoder.encoder_config().unwrap();
    (config.hidden_size, config.embedding_size, config.intermediate_size) = (96, 96, 64);
    config.default_output =
        DefaultOutput::SequenceOutput { pooling: Pooling::Mean, normalize: false };
    config.embedding.excludes_prompt = true;
    let backbone = AnyBackbone::bert(&config).unwrap();
    let fingerprint = encoder.preprocessor_fingerprint().unwrap();
    let part = PartWriter::encoder(model.join("encoder"), &config, fingerprint).unwrap();
    write_weights(part, backbone.schema.variables(), 0);
    write_head::<TokenHead>(&model, &backbone, "tags", 1);
    write_head::<TokenHead>(&model, &backbone, "crf", 2);
    if with_every_kind {
        write_head::<SequenceHead>(&model, &backbone, "labels", 3);
        write_head::<SpanHead>(&model, &backbone, "reading", 4);
        write_head::<MaskedLmHead>(&model, &backbone, "words", 5);
    }
    model
}

#[test]
fn each_head_and_the_embedder_give_the_bits_that_they_give_alone() {
    let (scratch, rows) = (Scratch::new(), rows_of(&[9, 40, 2]));
    let model = wide_model(&scratch, true);
    for precision in [Precision::F32, Precision::Bf16, Precision::Int8] {
        let options = EncoderOptions::new().precision(precision);
        let whole = WholeModel::load(&model, &options, None).unwrap();
        let names = Vec::from_iter(whole.heads.iter().map(|(name, _)| name));
        assert_eq!(names, ["crf", "labels", "reading", "tags", "words"]);
        for (name, predictor) in &whole.heads {
            let alone = HeadOptions::new().encoder(options.clone()).head(name).open(&model);
            let alone = alone.unwrap().load().unwrap();
            assert!(logits(predictor, &rows) == logits(&alone, &rows), "{name} in {precision}");
        }
        let embed = |embedder: Embedder| embedder.embed(&["the ferry left", "snow"]).unwrap();
        assert_eq!(embed(whole.embedder.unwrap()), embed(options.load_embedder(&model).unwrap()));
    }
}

#[test]
fn unpadded_rows_give_the_padded_outputs_in_the_order_wanted_and_at_full_width() {
    use Output::{Default, EncoderOutputs, PooledOutput, SequenceOutput};
    let scratch = Scratch::new();
    let full = Embedder::load(wide_model(&scratch, false)).unwrap().with_prompt("a fox ").unwrap();
    let inputs = full.preprocessor().clone().with_seq_length(6).unwrap();
    let inputs = inputs.preprocess(&["the ferry left at dawn"]).unwrap();
    let expected = full.encode_outputs(&inputs, &[Default, PooledOutput, SequenceOutput]).unwrap();
    let rows = [(inputs.input_word_ids().row(0).to_vec(), vec![0; 6])];

    let cut = full.with_dimensions(5).unwrap();
    assert_eq!(cut.skipped_tokens(), 3);
    let found = cut.run_rows(&rows, &[SequenceOutput, Default, PooledOutput, Default]).unwrap();
    assert!(found[0].values.iter().eq(expected.sequence_output().unwrap()));
    assert!(found[1].values.iter().eq(expected.default_output().unwrap()) && found[1] == found[3]);
    assert!(found[2].values.iter().eq(expected.pooled_output().unwrap()));
    assert_eq!(cut.run_rows(&rows[..0], &[Default]).unwrap()[0].width, 96);
    assert!(cut.run_rows(&rows, &[]).unwrap().is_empty());
    assert!(cut.run_rows(&rows, &[EncoderOutputs]).is_err());
}

/// The results of each head, of two selections of outputs, and of two lengths of prompt.
fn every_readout(whole: &WholeModel, rows: &Rows) -> Vec<Matrix> {
    let plain = whole.embedder.as_ref().unwrap();
    let prompted = plain.clone().with_prompt("a fox ").unwrap();
    let mut results = Vec::from_iter(whole.heads.iter().map(|(_, head)| logits(head, rows)));
    for (embedder, output) in
        [(plain, Output::Default), (plain, Output::PooledOutput), (&prompted, Output::Default)]
    {
        results.extend(embedder.run_rows(rows, &[output]).unwrap());
    }
    results
}

fn agrees_with_native_and_compiles_only_while_warming_up(engine: Engine, pass_tokens: usize) {
    let scratch = Scratch::new();
    let model = wide_model(&scratch, false);
    let [whole, native] =
        [engine, Engine::Native].map(|it| WholeModel::load(&model, &on_engine(it), None).unwrap());
    let view = whole.embedder.as_ref().unwrap().encoder().view();
    let compiles = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&compiles);
    view.observe_compiling(Arc::new(move |is_starting| {
        counter.fetch_add(is_starting.into(), Relaxed);
    }));
    for lengths in view.fix_shapes(pass_tokens, 100) {
        every_readout(&whole, &rows_of(&lengths));
    }
    assert!(compiles.swap(0, Relaxed) >= 5);

    for lengths in [&[6][..], &[100, 3, 28], &[1; 128], &vec![64; pass_tokens / 64]] {
        let rows = rows_of(lengths);
        let pairs = every_readout(&whole, &rows).into_iter().zip(every_readout(&native, &rows));
        for (index, (found, expected)) in pairs.enumerate() {
            let error = relative_error(&found.values, &expected.values);
            assert!(error < 1e-4, "readout {index} of {lengths:?}: {error}");
        }
    }
    assert_eq!(compiles.load(Relaxed), 0);
}

#[test]
fn pjrt_compiles_only_while_warming_up() {
    agrees_with_native_and_compiles_only_while_warming_up(Engine::Pjrt, 256);
}

#[test]
fn tensorflow_as_an_accelerator_compiles_only_while_warming_up() {
    in_fresh_process(&[("DIPTYCH_INFER_AS_ACCELERATOR", "1")], || {
        agrees_with_native_and_compiles_only_while_warming_up(Engine::TensorFlow, 256);
    });
}

#[test]
fn a_length_holds_for_every_part_unless_the_model_cannot_take_it() {
    let load = |length| WholeModel::load(&repository_path(HEADS), &EncoderOptions::new(), length);
    let whole = load(Some(200)).unwrap();
    assert_eq!((whole.preprocessor.default_seq_length(), whole.heads.len()), (200, 7));
    assert_eq!(whole.embedder.unwrap().preprocessor().default_seq_length(), 200);
    for (name, predictor) in &whole.heads {
        let length = match predictor {
            Predictor::Answerer(it) => it.row_length(),
            Predictor::Classifier(it) => it.row_length(),
            Predictor::Tagger(it) => it.row_length(),
            Predictor::MaskFiller(it) => it.row_length(),
            other => panic!("{other:?}"),
        };
        assert_eq!(length, 200, "{name}");
    }
    for length in [0, 3, 513] {
        assert!(load(Some(length)).unwrap_err().to_string().contains("help: "), "{length}");
    }
}

#[test]
fn a_preprocessor_alone_has_no_embedder_but_heads_need_their_encoder() {
    let scratch = Scratch::new();
    let options = EncoderOptions::new().with_hub(Hub::new().cache_dir(scratch.path("cache")));
    for handle in [repository_path(HEADS).join("preprocessor"), repository_path(PREPROCESSOR_ALONE)]
    {
        let whole = WholeModel::load(&handle, &options, Some(20)).unwrap();
        assert!(whole.embedder.is_none() && whole.heads.is_empty());
        assert_eq!(whole.preprocessor.preprocess(&["snow"]).unwrap().input_mask().ncols(), 20);
    }
    copy_dir(&repository_path(HEADS), &scratch.path("model"));
    fs::remove_dir_all(scratch.path("model/encoder")).unwrap();
    let error = WholeModel::load(&scratch.path("model"), &options, None).unwrap_err();
    assert!(error.to_string().contains("encoder"), "{error}");
}

#[test]
fn damage_is_repaired_in_the_cache_and_refused_elsewhere() {
    let (scratch, original) = (Scratch::new(), family_dir("bert"));
    let hub = Hub::new().cache_dir(scratch.path("cache"));
    let cached = fetch_model(&hub, &original).unwrap().dir().to_owned();
    let (options, rows) = (EncoderOptions::new().with_hub(hub), rows_of(&[9]));
    let answer = |model: &Path| {
        WholeModel::load(model, &options, None).map(|whole| logits(&whole.heads[0].1, &rows))
    };
    let expected = answer(&original).unwrap();
    for (index, part) in ["encoder", "heads/qa"].into_iter().enumerate() {
        let file = cached.join(part).join("weights.safetensors");
        let mut bytes = fs::read(&file).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(file, bytes).unwrap();
        let copy = scratch.path(&format!("copy-{index}"));
        copy_dir(&cached, &copy);
        assert!(answer(&copy).unwrap_err().to_string().contains("is damaged"), "{part}");
        assert_eq!(answer(&original).unwrap(), expected);
    }
}

struct ToStandardError;

impl log::Log for ToStandardError {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        eprintln!("{}", record.args());
    }

    fn flush(&self) {}
}

#[test]
fn warnings_name_a_head_that_is_left_out_and_quote_no_text() {
    let Some(log) = in_fresh_process(&[], || {
        log::set_logger(&ToStandardError).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
        let (scratch, options) = (Scratch::new(), EncoderOptions::new());
        let model = wide_model(&scratch, false);
        let signature = Part::open(model.join("heads/crf")).unwrap().manifest().signature.clone();
        let foreign = PartWriter::create(model.join("heads/mine"), "own_kind", &(), signature);
        write_weights(foreign.unwrap(), std::iter::empty(), 0);
        let whole = WholeModel::load(&model, &options, None).unwrap();
        let [(_, Predictor::Tagger(tagger)), _] = &whole.heads[..] else { panic!("{whole:?}") };
        tagger.model().preprocessor().tokenize(&["secret [SEP] secret"]).unwrap();

        let hub = Hub::new().cache_dir(scratch.path("cache"));
        let part = fetch_preprocessor(&hub, repository_path(PREPROCESSOR_ALONE)).unwrap();
        let mut files = PreprocessorFiles::read(&part).unwrap();
        files.config.lower_case = false;
        files.write(scratch.path("cased")).unwrap();
        let whole = WholeModel::load(&scratch.path("cased"), &options, None).unwrap();
        whole.preprocessor.tokenize(&["Secret"]).unwrap();
    }) else {
        return;
    };
    for words in ["\"mine\" is left out", "[SEP] in a text", "a word with a capital letter"] {
        assert!(log.contains(words), "{log}");
    }
    assert!(!log.contains("secret") && !log.contains("The"), "{log}");
}
