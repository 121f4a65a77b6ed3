//! Real models, against what transformers and sentence-transformers computed with them.

use std::fs;

use diptych_encoder::{Embedder, Engine, Precision};
use diptych_proptests::{relative_error, repository_path};
use ndarray::s;
use serde::Deserialize;

use crate::support::{TOLERANCE, load, options, pack, raw_inputs};

#[derive(Deserialize)]
struct Case {
    model: String,
    text: String,
    text_b: Option<String>,
    input_word_ids: Vec<i32>,
    sequence_output: Sample,
    pooled_output: Option<Sample>,
    embedding: Option<Sample>,
}

/// Every `step`th value of a tensor.
#[derive(Deserialize)]
struct Sample {
    step: usize,
    values: Vec<f32>,
}

impl Sample {
    fn error_of<'a>(&'a self, actual: impl IntoIterator<Item = &'a f32>) -> f32 {
        relative_error(actual.into_iter().step_by(self.step), &self.values)
    }
}

fn check(model: &str) {
    let lines = fs::read_to_string(repository_path("fixtures/pretrained/encoders.jsonl")).unwrap();
    let cases = lines.lines().map(|line| serde_json::from_str::<Case>(line).unwrap());
    let cases: Vec<_> = cases.filter(|case| case.model == model).collect();
    for &engine in Engine::ALL {
        let (preprocessor, encoder) = load(model, engine);
        let row = |case: &Case| {
            let inputs = pack(&preprocessor, &case.text, case.text_b.as_deref(), 512);
            let row = diptych_encoder::tokens::unpadded_rows(&encoder.backbone().spec, &inputs)
                .unwrap()
                .remove(0);
            assert_eq!(row.0, case.input_word_ids, "{model}: {}", case.text);
            row
        };
        let outputs = encoder.encode(&raw_inputs(&Vec::from_iter(cases.iter().map(row)))).unwrap();
        let embedder = Embedder::new(preprocessor, encoder).unwrap();

        let mut errors = Vec::new();
        for (row, case) in cases.iter().enumerate() {
            let tokens = s![row, ..case.input_word_ids.len(), ..];
            errors.push(
                case.sequence_output.error_of(outputs.sequence_output().unwrap().slice(tokens)),
            );
            assert_eq!(outputs.pooled_output().is_ok(), case.pooled_output.is_some());
            if let Some(expected) = &case.pooled_output {
                errors.push(expected.error_of(outputs.pooled_output().unwrap().row(row)));
            }
            if let Some(expected) = &case.embedding {
                errors.push(expected.error_of(&embedder.embed(&[&case.text]).unwrap()));
            }
        }
        let worst = errors.iter().copied().max_by(f32::total_cmp).unwrap();
        println!("{model} on {engine}: {worst:.1e}");
        assert!(worst < TOLERANCE, "{model} on {engine}: {errors:?}");
    }
}

#[test]
#[ignore = "needs a pretrained model"]
fn bert_matches_pytorch() {
    check("google-bert/bert-base-uncased");
}

#[test]
#[ignore = "needs a pretrained model"]
fn distilbert_matches_pytorch() {
    check("distilbert/distilbert-base-cased-distilled-squad");
}

#[test]
#[ignore = "needs a pretrained model"]
fn roberta_matches_pytorch() {
    check("deepset/roberta-base-squad2");
}

#[test]
#[ignore = "needs a pretrained model"]
fn xlm_roberta_matches_pytorch() {
    check("FacebookAI/xlm-roberta-base");
}

#[test]
#[ignore = "needs a pretrained model"]
fn minilm_matches_sentence_transformers() {
    check("sentence-transformers/all-MiniLM-L6-v2");
}

#[test]
#[ignore = "needs a pretrained model"]
fn mpnet_matches_sentence_transformers() {
    check("sentence-transformers/all-mpnet-base-v2");
}

#[test]
#[ignore = "needs a pretrained model"]
fn granite_matches_sentence_transformers() {
    check("ibm-granite/granite-embedding-small-english-r2");
}

#[test]
#[ignore = "needs a pretrained model"]
fn modernbert_matches_pytorch() {
    check("answerdotai/ModernBERT-base");
}

#[test]
#[ignore = "needs a pretrained model"]
fn albert_matches_pytorch() {
    check("albert/albert-base-v2");
}

#[test]
#[ignore = "needs a pretrained model"]
fn int8_is_close_to_f32_and_the_same_to_the_bit_in_any_batch() {
    let load = |precision| {
        let options = options(Engine::Native).precision(precision);
        options.load_embedder("sentence-transformers/all-MiniLM-L6-v2").unwrap()
    };
    let (full, small) = (load(Precision::F32), load(Precision::Int8));
    let texts = ["Blue door.".to_owned(), "The ferry to Bergen leaves at dawn. ".repeat(30)];
    let together = small.embed(&texts).unwrap();
    for (text, found) in texts.iter().zip(together.outer_iter()) {
        assert_eq!(small.embed(&[text]).unwrap().row(0), found);
        let padded = pack(small.preprocessor(), text, None, 512);
        assert_eq!(
            small.encoder().encode(&padded).unwrap().default_output().unwrap().row(0),
            found
        );
        let cosine = full.embed(&[text]).unwrap().row(0).dot(&found);
        assert!((0.995..0.99999).contains(&cosine), "{cosine}");
    }
}
