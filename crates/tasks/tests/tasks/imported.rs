//! Heads from transformers' checkpoints, against the logits that `scripts/record_task_heads.py` recorded.

use std::fs;
use std::path::{Path, PathBuf};

use diptych_encoder::{EncoderOptions, Engine, Head, HeadedModel};
use diptych_hub::Hub;
use diptych_proptests::{FAMILIES, copy_dir, repository_path, write_with_head};
use diptych_qa::QaOptions;
use diptych_tasks::{
    Classifier, HeadKind, HeadOptions, MaskFiller, MaskedLmHead, Metrics, PredictOptions,
    Predictor, SequenceHead, TokenHead,
};
use serde::Deserialize;
use serde_json::json;

use crate::support::{Scratch, on_engine};

#[derive(Deserialize)]
struct Case {
    model: String,
    task: String,
    architecture: Option<String>,
    text: String,
    text_b: Option<String>,
    step: usize,
    logits: Vec<f32>,
}

impl Case {
    fn all(file: &str) -> Vec<Self> {
        fs::read_to_string(repository_path(file))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    fn largest_error(&self, model: &Path, options: &EncoderOptions) -> f32 {
        match self.task.as_str() {
            "classify" => self.error::<SequenceHead>(model, options),
            "tag" => self.error::<TokenHead>(model, options),
            _ => self.error::<MaskedLmHead>(model, options),
        }
    }

    fn error<H: Head>(&self, model: &Path, options: &EncoderOptions) -> f32 {
        let model = HeadedModel::<H>::load(model, None, options).unwrap();
        let tokenize = |text: &String| model.preprocessor().tokenize(&[text]).unwrap();
        let segments = Vec::from_iter([&self.text].into_iter().chain(&self.text_b).map(tokenize));
        let logits = model
            .run(&model.preprocessor().bert_pack_inputs(&segments, 64).unwrap())
            .unwrap()
            .remove(0);
        assert_eq!(logits.len().div_ceil(self.step), self.logits.len());
        let errors = logits
            .iter()
            .step_by(self.step)
            .zip(&self.logits)
            .map(|(found, expected)| (found - expected).abs());
        errors.max_by(f32::total_cmp).unwrap()
    }
}

/// A family's checkpoint with the tensors of a head as a second shard.
fn checkpoint(scratch: &Scratch, family: &str, head: &str, architecture: &str) -> PathBuf {
    let dir = scratch.path(&format!("{family}-{architecture}"));
    write_with_head(&dir, family, head, &[("architectures", json!([architecture]))]);
    dir
}

fn options(scratch: &Scratch, engine: Engine) -> EncoderOptions {
    on_engine(engine).with_hub(Hub::new().cache_dir(scratch.path("cache")))
}

#[test]
fn each_head_of_each_family_gives_transformers_logits() {
    let (scratch, cases) = (Scratch::new(), Case::all("fixtures/tasks/heads/expected.jsonl"));
    assert_eq!(cases.len(), 3 * FAMILIES.len());
    for case in cases {
        let head = format!("{}-{}", case.model, case.task);
        let model = checkpoint(&scratch, &case.model, &head, case.architecture.as_ref().unwrap());
        let engines = if case.model == "electra" { Engine::ALL } else { &[Engine::Native] };
        for &engine in engines {
            let error = case.largest_error(&model, &options(&scratch, engine));
            assert!(error < 1e-4, "{head} on {engine}: {error}");
        }
    }
}

#[test]
fn each_option_of_a_family_gives_transformers_logits() {
    let (scratch, variants) = (Scratch::new(), repository_path("fixtures/family-variants"));
    let cases = Case::all("fixtures/family-variants/expected.jsonl");
    assert_eq!(cases.len(), 13);
    for case in cases {
        let model = scratch.path(&case.model);
        for folder in ["tokenizer", &case.model] {
            copy_dir(&variants.join(folder), &model);
        }
        let error = case.largest_error(&model, &options(&scratch, Engine::Native));
        assert!(error < 1e-4, "{}: {error}", case.model);
    }
}

#[test]
fn a_predictor_takes_whatever_head_a_checkpoint_has() {
    let (scratch, cases) = (Scratch::new(), Case::all("fixtures/tasks/heads/expected.jsonl"));
    let loading = HeadOptions::new().encoder(options(&scratch, Engine::Native)).max_seq_length(64);
    let masked = scratch.write("masked.txt", "the [MASK] left\n");
    for case in cases.iter().filter(|case| case.model == "bert") {
        let head = format!("bert-{}", case.task);
        let model = checkpoint(&scratch, "bert", &head, case.architecture.as_ref().unwrap());
        // The family's checkpoint brings a span head too.
        assert!(loading.open(&model).unwrap_err().to_string().contains("several heads"));
        let open = || loading.clone().head(&case.task).open(&model).unwrap();
        let (kind, predictor) = (open().kind(), open().load().unwrap());
        let predict = |input: &Path, options: PredictOptions| {
            let scores =
                predictor.predict_to_folder(input, scratch.path("out"), &options, |_, _| {});
            scores.map(|_| scratch.lines("out/predictions.jsonl").remove(0))
        };
        match (case.task.as_str(), kind) {
            ("classify", HeadKind::Sequence) => {
                let record = json!({"text": case.text, "text_b": case.text_b}).to_string();
                let line =
                    predict(&scratch.write("a.jsonl", record), PredictOptions::new()).unwrap();
                let logits: Vec<f32> = serde_json::from_value(line["logits"].clone()).unwrap();
                assert_eq!(logits.len().div_ceil(case.step), case.logits.len());
                let mut pairs = logits.iter().step_by(case.step).zip(&case.logits);
                assert!(pairs.all(|(ours, theirs)| (ours - theirs).abs() < 1e-4), "{line}");
            }
            ("tag", HeadKind::Token) => {
                let words = scratch.write("words.txt", "the ferry left\n");
                let line = predict(&words, PredictOptions::new()).unwrap();
                assert_eq!(line["words"], json!(["the", "ferry", "left"]));
            }
            ("mlm", HeadKind::MaskedLm) => {
                let line = predict(&masked, PredictOptions::new()).unwrap();
                assert_eq!(line["masks"][0].as_array().unwrap().len(), 5);
            }
            other => panic!("{other:?}"),
        }
        let with_top_k = predict(&masked, PredictOptions::new().top_k(2));
        assert_eq!(with_top_k.is_ok(), kind == HeadKind::MaskedLm);
        assert!(open().answering(&QaOptions::new().doc_stride(4)).load().is_err());
        assert!(open().averaged_with([&model]).load().is_err());
    }
}

#[test]
fn a_predictor_answers_and_scores_questions() {
    let (scratch, model) = (Scratch::new(), repository_path("artifacts/v1"));
    let input = scratch.write("dev.csv", "id,question,context,answer\na,Which?,x,x\nb,Who?,y,z\n");
    let resolved = HeadOptions::new().open(&model).unwrap();
    assert_eq!(resolved.kind().to_string(), "span");
    let predictor = resolved.averaged_with([&model]).load().unwrap();
    assert!(matches!(predictor, Predictor::Answerer(_)));
    let predict =
        |options| predictor.predict_to_folder(&input, scratch.path("out"), &options, |_, _| {});
    let Some(Metrics::Answers(report)) = predict(PredictOptions::new()).unwrap() else { panic!() };
    assert_eq!(report.f1(), 50.0);
    let columns = diptych_data::Columns::new().without_labels();
    assert_eq!(predict(PredictOptions::new().columns(columns)).unwrap(), None);
    assert!(
        predict(PredictOptions::new().columns(diptych_data::Columns::new().text_b_neg("worse")))
            .is_err()
    );
}

#[test]
fn a_classifier_without_its_pooler_is_refused() {
    // This family's encoder has BERT's names, and no pooler.
    let scratch = Scratch::new();
    let model =
        checkpoint(&scratch, "xlm-roberta", "bert-classify", "BertForSequenceClassification");
    let config = fs::read_to_string(model.join("config.json")).unwrap();
    fs::write(
        model.join("config.json"),
        config.replace(r#""model_type":"xlm-roberta""#, r#""model_type":"bert""#),
    )
    .unwrap();
    let error = HeadOptions::new()
        .encoder(options(&scratch, Engine::Native))
        .load_classifier(model)
        .unwrap_err();
    assert!(error.to_string().contains("pooler.dense.weight"), "{error}");
}

#[test]
#[ignore = "needs pretrained models"]
fn pretrained_heads_give_transformers_logits() {
    for case in Case::all("fixtures/pretrained/heads.jsonl") {
        for engine in [Engine::Native, Engine::TensorFlow] {
            let error = case.largest_error(Path::new(&case.model), &on_engine(engine));
            println!("{} on {engine}: {error:.1e}", case.model);
            assert!(error < 1e-3);
        }
    }
}

#[test]
#[ignore = "needs pretrained models"]
fn pretrained_heads_do_their_jobs() {
    let classifier =
        Classifier::load("distilbert/distilbert-base-uncased-finetuned-sst-2-english").unwrap();
    let found = classifier.classify(&["A charming journey.", "Dull and far too long."]).unwrap();
    assert_eq!([found[0].label(), found[1].label()], [Some("POSITIVE"), Some("NEGATIVE")]);

    let ranker = Classifier::load("cross-encoder/ms-marco-MiniLM-L6-v2").unwrap();
    let ranking = ranker.rank(
        "When does the ferry leave?",
        &["Soup is served.", "The ferry leaves at dawn, from pier 2.", "A ferry is a boat."],
    );
    assert_eq!(ranking.unwrap()[0].index, 1);

    // The last sentence lies beyond the first window. In a full one of such repeats, transformers finds nothing either.
    let text = format!(
        "Café 🚢 Ingrid Johansson left. {}They reached Bergen.",
        "It rained all day. ".repeat(120)
    );
    let tagger = HeadOptions::new().max_seq_length(128).load_tagger("dslim/bert-base-NER").unwrap();
    let tagging = tagger.tag(&[&text]).unwrap().remove(0);
    let entities = Vec::from_iter(
        tagging
            .entities
            .iter()
            .map(|entity| (entity.label.as_str(), &text[entity.byte_range.clone()])),
    );
    assert!(
        entities.last() == Some(&("LOC", "Bergen"))
            && entities.iter().any(|(_, text)| text.ends_with("Johansson")),
        "{entities:?}"
    );

    let masks = MaskFiller::load("google-bert/bert-base-uncased")
        .unwrap()
        .fill("The capital of Norway is [MASK].", 3)
        .unwrap();
    assert_eq!(masks[0][0].token, "oslo");
}
