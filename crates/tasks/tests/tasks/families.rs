//! Fine-tuning the families whose layers or heads differ from BERT's.

use std::path::Path;

use diptych_artifact::{Part, SequenceHeadConfig, SequenceInput, TensorFile, WeightSource};
use diptych_ops::{Activation, Pooling};
use diptych_proptests::{TinyModel, repository_path};
use diptych_qa::{QaOptions, QaTask, QuestionAnswerer};
use diptych_tasks::{ClassifyTask, HeadOptions, MaskedLmTask, TagTask};
use diptych_trainer::{Error, TrainingOptions};

use crate::support::Scratch;

fn weight_names(part: &Path) -> String {
    let specs = TensorFile::open(&part.join("weights.safetensors")).unwrap().specs();
    let mut names = Vec::from_iter(specs.into_iter().map(|spec| spec.name));
    names.sort();
    names.join(" ")
}

#[test]
fn every_head_learns_over_each_family_and_has_the_familys_layers() {
    let first_token = |activation| SequenceInput::FirstToken { activation };
    for (family, input) in [
        ("camembert", first_token(Activation::Tanh)),
        ("albert", SequenceInput::PooledOutput),
        ("mpnet", SequenceInput::PooledOutput),
        ("deberta-v2", first_token(Activation::GeluErf)),
        ("modernbert", SequenceInput::PredictionHead { pooling: Pooling::Mean }),
        ("nomic_bert", first_token(Activation::Tanh)),
        ("gte", first_token(Activation::Tanh)),
    ] {
        let (scratch, start) = (Scratch::new(), TinyModel::import(family));
        let (topics, questions) =
            (scratch.topics(), repository_path("artifacts/job-v1/train.jsonl"));
        let options = scratch.options().num_layers(2).dropout(0.02).learning_rate(5e-3);
        let outcome = scratch
            .job_from(start.as_ref(), "run", options.max_steps(60))
            .task("topic", ClassifyTask::new(&topics).max_seq_length(32))
            .task("place", TagTask::new(scratch.places()).max_seq_length(32))
            .task("words", MaskedLmTask::new(&topics).max_seq_length(32))
            .task("qa", QaTask::new(&questions).options(&QaOptions::new().max_seq_length(64)))
            .run()
            .unwrap_or_else(|error| panic!("{family}: {error}"));

        let log = scratch.lines("run/log.jsonl");
        for task in ["topic", "place", "words", "qa"] {
            let losses = log.iter().filter_map(|line| line["tasks"][task]["loss"].as_f64());
            let losses = Vec::from_iter(losses);
            let [first, last] = [&losses[..3], &losses[losses.len() - 3..]];
            let has_fallen = last.iter().sum::<f64>() < first.iter().sum();
            assert!(has_fallen, "{family}'s {task}: {losses:?}");
        }
        let model = outcome.model_dir();
        let config: SequenceHeadConfig =
            Part::open(model.join("heads/topic")).unwrap().config().unwrap();
        assert_eq!(config.input, input, "{family}");
        let own = if family == "modernbert" { " norm.weight transform.weight" } else { "" };
        let expected = format!("classifier.bias classifier.weight{own}");
        assert_eq!(weight_names(&model.join("heads/place")), expected, "{family}");

        let loading = HeadOptions::new();
        assert_eq!(loading.load_classifier(model).unwrap().classify(&["a fox"]).unwrap().len(), 1);
        assert_eq!(loading.load_tagger(model).unwrap().tag(&["in oslo"]).unwrap().len(), 1);
        let answer = QuestionAnswerer::load(model).unwrap().answer("Who left?", "The ferry left.");
        assert!(answer.unwrap().answer().is_some(), "{family}");
    }
}

/// Saves a family's encoder under a classifier that has not been trained, in the folder `run/model`.
fn start_classifier(
    scratch: &Scratch,
    model: &TinyModel,
    options: TrainingOptions,
) -> Result<(), Error> {
    let job = scratch.job_from(model.as_ref(), "run", options.max_steps(0));
    job.task("topic", ClassifyTask::new(scratch.topics()).max_seq_length(32)).run().map(drop)
}

#[test]
fn a_new_head_over_modernbert_starts_from_the_checkpoints_prediction_head() {
    let start = TinyModel::import("modernbert");
    let transform = |head: &Path| {
        Part::open(head).unwrap().weights().unwrap().read("transform.weight", &[32, 32]).unwrap()
    };
    for is_new in [false, true] {
        let scratch = Scratch::new();
        start_classifier(&scratch, &start, scratch.options().new_head(is_new)).unwrap();
        let found = transform(&scratch.path("run/model/heads/topic"));
        assert_eq!(found != transform(&start.as_ref().join("heads/qa")), is_new);
    }
}

#[test]
fn layers_that_share_their_weights_can_be_cut_but_not_frozen_apart() {
    let (scratch, start) = (Scratch::new(), TinyModel::import("albert"));
    let options = scratch.options().num_layers(2).freeze_layers(1);
    let error = start_classifier(&scratch, &start, options).unwrap_err().to_string();
    assert!(error.contains("one of 0, 2, since the encoder's layers share weights"), "{error}");

    start_classifier(&scratch, &start, scratch.options().num_layers(1)).unwrap();
    let encoder = Part::open(scratch.path("run/model/encoder")).unwrap();
    assert_eq!(encoder.encoder_config().unwrap().num_layers, 1);
    assert_eq!(weight_names(encoder.dir()), weight_names(&start.as_ref().join("encoder")));
}
