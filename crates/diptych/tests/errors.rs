//! A failure has the same kind whichever module reports it.

use std::error::Error as _;
use std::{fs, io};

use diptych::data::QaDataset;
use diptych::encoder::{Embedder, Encoder, EncoderOptions};
use diptych::export::{Exporter, Format};
use diptych::hub::Hub;
use diptych::preprocessor::Preprocessor;
use diptych::qa::QuestionAnswerer;
use diptych::tasks::{Classifier, Tagger};
use diptych::{Error, ErrorKind};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1");

fn failure<T>(result: Result<T, impl Into<Error>>) -> Error {
    result.err().expect("it should fail").into()
}

fn failures_to_load(model: &str) -> Vec<Error> {
    let out = tempfile::tempdir().unwrap();
    vec![
        failure(Preprocessor::load(model)),
        failure(Embedder::load(model)),
        failure(QuestionAnswerer::load(model)),
        failure(Hub::new().import(model, None, out.path())),
        failure(Exporter::new(Format::SavedModel).export(model, out.path())),
    ]
}

#[test]
fn a_missing_model_is_one_kind_with_a_reason_and_a_remedy() {
    let mut errors = failures_to_load("./no/such/model");
    errors.push(failure(Tagger::load("./no/such/model")));
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::MissingModel, "{error}");
        assert!(error.reason().contains("no/such/model"), "{error}");
        let parts = format!("{}\nhelp: {}", error.reason(), error.remedy().unwrap());
        assert_eq!(parts, error.to_string());
    }
}

#[test]
fn a_damaged_model_is_one_kind() {
    let model = tempfile::tempdir().unwrap();
    Hub::new().import(MODEL, None, model.path()).unwrap();
    fs::write(model.path().join("preprocessor/tokenizer.json"), "{}").unwrap();
    for error in failures_to_load(model.path().to_str().unwrap()) {
        assert_eq!(error.kind(), ErrorKind::DamagedModel, "{error}");
    }
}

#[test]
fn wrong_models_inputs_and_settings_are_told_apart() {
    assert_eq!(failure(Classifier::load(MODEL)).kind(), ErrorKind::WrongModel);
    let answerer = QuestionAnswerer::load(MODEL).unwrap();
    assert_eq!(failure(answerer.answer("", "At noon.")).kind(), ErrorKind::BadInput);
    assert_eq!(failure(EncoderOptions::new().threads(0).load(MODEL)).kind(), ErrorKind::BadSetting);
    let unknown = Encoder::load(MODEL).unwrap().read_variable("no.such.weight");
    assert!(failure(unknown).downcast_ref::<diptych::encoder::Error>().is_some());
}

#[test]
fn the_source_is_the_systems_own_error() {
    let error = failure(QaDataset::read("./no/such/questions.json"));
    assert_eq!(error.kind(), ErrorKind::Io);
    let mut chain = std::iter::successors(error.source(), |&source| source.source());
    let cause = chain.find_map(|source| source.downcast_ref::<io::Error>());
    assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::NotFound));
}
