//! Imported TF Hub pairs, against what `hub.load` computed with them.

use std::fs;
use std::path::{Path, PathBuf};

use diptych_encoder::{Engine, HeadedModel};
use diptych_hub::Hub;
use diptych_preprocessor::{EncoderInputs, Preprocessor};
use diptych_proptests::{data_file, repository_path};
use diptych_tasks::{Classifier, ClassifyTask, MaskFiller, MaskedLmHead};
use serde::Deserialize;
use serde_json::json;

use crate::support::{Scratch, on_engine};

#[derive(Deserialize)]
struct Case {
    texts: Vec<String>,
    seq_length: usize,
    /// Each text's ids: by word for WordPiece, and in one list for SentencePiece.
    tokenize: Vec<serde_json::Value>,
    input_word_ids: Vec<i32>,
    input_mask: Vec<i32>,
    input_type_ids: Vec<i32>,
    pooled_output: Vec<f32>,
    sequence_output_first8: Option<Vec<[f32; 8]>>,
    mlm_logits_at_1: Option<Vec<f32>>,
}

impl Case {
    fn all(dir: &Path) -> Vec<Self> {
        let json: serde_json::Value =
            serde_json::from_slice(&fs::read(dir.join("expected.json")).unwrap()).unwrap();
        Vec::deserialize(&json["cases"]).unwrap()
    }

    /// The encoder's inputs, which must be those that were recorded.
    fn inputs(&self, preprocessor: &Preprocessor) -> EncoderInputs {
        let segments =
            Vec::from_iter(self.texts.iter().map(|text| preprocessor.tokenize(&[text]).unwrap()));
        for (segment, expected) in segments.iter().zip(&self.tokenize) {
            let found = match expected[0].is_array() {
                true => json!(Vec::from_iter(segment[0].words())),
                false => json!(segment[0].ids()),
            };
            assert_eq!(found, *expected, "{:?}", self.texts);
        }
        let inputs = preprocessor.bert_pack_inputs(&segments, self.seq_length).unwrap();
        let found = [inputs.input_word_ids(), inputs.input_mask(), inputs.input_type_ids()];
        let expected = [&self.input_word_ids, &self.input_mask, &self.input_type_ids];
        assert_eq!(
            found.map(|ids| ids.row(0).to_vec()),
            expected.map(Vec::clone),
            "{:?}",
            self.texts
        );
        inputs
    }
}

fn import(scratch: &Scratch, encoder: &Path, preprocessor: Option<&Path>) -> PathBuf {
    Hub::new()
        .cache_dir(scratch.path("cache"))
        .import(encoder, preprocessor, scratch.path("model"))
        .unwrap();
    scratch.path("model")
}

fn fixture(name: &str) -> PathBuf {
    repository_path("fixtures/tf-hub").join(name)
}

/// Holds every recorded output in `dir` to within 1e-4, on each of `engines`.
fn check(dir: &Path, encoder: &str, preprocessor: Option<&str>, engines: &[Engine]) {
    let (scratch, cases) = (Scratch::new(), Case::all(dir));
    let model =
        import(&scratch, &dir.join(encoder), preprocessor.map(|name| dir.join(name)).as_deref());
    for &engine in engines {
        let options = on_engine(engine);
        let embedder = options.load_embedder(&model).unwrap();
        let head = cases[0]
            .mlm_logits_at_1
            .as_ref()
            .map(|_| HeadedModel::<MaskedLmHead>::load(&model, None, &options).unwrap());
        let mut errors = Vec::new();
        let mut compare = |found: Vec<f32>, expected: &[f32]| {
            assert_eq!(found.len(), expected.len());
            errors.extend(
                found.iter().zip(expected).map(|(found, expected)| (found - expected).abs()),
            );
        };
        for case in &cases {
            let inputs = case.inputs(embedder.preprocessor());
            let outputs = embedder.encoder().encode(&inputs).unwrap();
            compare(outputs.pooled_output().unwrap().row(0).to_vec(), &case.pooled_output);
            compare(outputs.default_output().unwrap().row(0).to_vec(), &case.pooled_output);
            let sequence = outputs.sequence_output().unwrap();
            for (token, expected) in case.sequence_output_first8.iter().flatten().enumerate() {
                compare((0..8).map(|column| sequence[[0, token, column]]).collect(), expected);
            }
            if let (Some(head), Some(expected)) = (&head, &case.mlm_logits_at_1) {
                let logits = head.run(&inputs).unwrap().remove(0);
                compare(
                    logits.iter().skip(expected.len()).take(expected.len()).copied().collect(),
                    expected,
                );
            }
        }
        let worst = errors.into_iter().max_by(f32::total_cmp).unwrap();
        println!("{} on {engine}: {worst:.1e}", dir.file_name().unwrap().display());
        assert!(worst < 1e-4, "{engine}: {worst}");
    }
}

#[test]
fn a_pair_gives_tensorflows_ids_and_outputs_on_every_engine() {
    for name in ["cased", "uncased", "albert"] {
        check(&fixture(name), "encoder.tar.gz", Some("preprocessor.tar.gz"), Engine::ALL);
    }
}

#[test]
fn the_encoder_alone_does_too() {
    for name in ["cased", "uncased"] {
        check(&fixture(name), "encoder.tar.gz", None, &[Engine::Native]);
    }
}

#[test]
#[ignore = "needs TF Hub's export of BERT-Tiny beside $DIPTYCH_DATA"]
fn public_data_bert_tiny_gives_tensorflows_ids_and_outputs_on_every_engine() {
    check(
        &data_file("../tfhub"),
        "bert_tiny_encoder.tar.gz",
        Some("bert_tiny_preprocess.tar.gz"),
        Engine::ALL,
    );
}

#[test]
fn a_mask_is_filled_although_tf_text_splits_it_at_its_brackets() {
    let scratch = Scratch::new();
    let filler =
        MaskFiller::load(import(&scratch, &fixture("cased/encoder.tar.gz"), None)).unwrap();
    assert_eq!(filler.fill("The [MASK] left at[MASK].", 1).unwrap().len(), 2);
}

#[test]
fn an_imported_pair_is_fine_tuned() {
    let scratch = Scratch::new();
    let model = import(
        &scratch,
        &fixture("cased/encoder.tar.gz"),
        Some(&fixture("cased/preprocessor.tar.gz")),
    );
    let job = scratch.job_from(model, "run", scratch.options().max_steps(40));
    job.task("classify", ClassifyTask::new(scratch.topics())).run().unwrap();
    let found = Classifier::load(scratch.path("run/model"))
        .unwrap()
        .classify(&["a fox in oslo", "a ferry in oslo"])
        .unwrap();
    assert_eq!([found[0].label(), found[1].label()], [Some("fox"), Some("ferry")]);
}
