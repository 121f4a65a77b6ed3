//! What a job reports while its engine compiles.

use std::sync::{Arc, Mutex};

use diptych_encoder::{EncoderOptions, Engine};
use diptych_proptests::repository_path;
use diptych_qa::{QaOptions, QaTask};
use diptych_trainer::{Job, TrainingOptions};

/// What `on_compile` was told, and whether there was an estimate after each of two steps of one shape.
fn reports(engine: Engine) -> (Vec<bool>, Vec<bool>) {
    crate::setup::compile_quickly();
    let (folder, questions) =
        (tempfile::tempdir().unwrap(), repository_path("artifacts/job-v1/train.jsonl"));
    let task =
        QaTask::new(&questions).dev(&questions).options(&QaOptions::new().max_seq_length(32));
    let training =
        TrainingOptions::new().num_layers(1).freeze_encoder(true).batch_size(1).max_steps(2);
    let (told, mut estimates) = (Arc::new(Mutex::new(Vec::new())), Vec::new());
    let shared = Arc::clone(&told);
    Job::new(repository_path("artifacts/v1"), folder.path().join("run"))
        .task("qa", task)
        .encoder(EncoderOptions::new().engine(engine).install_runtime(true))
        .training(training.example_cache(folder.path().into()))
        .on_compile(move |is_compiling| shared.lock().unwrap().push(is_compiling))
        .run_with_progress(|progress| {
            if progress.step > 0 && progress.predicting.is_none() {
                estimates.push(progress.time_left.is_some());
            }
        })
        .unwrap();
    (told.lock().unwrap().clone(), estimates)
}

#[test]
fn a_compiled_engine_reports_that_it_compiles_the_step_the_evaluation_and_the_dev_loss() {
    assert_eq!(reports(Engine::Pjrt), ([true, false].repeat(3), vec![false, true]));
}

#[test]
fn the_native_engine_has_an_estimate_from_the_first_step() {
    assert_eq!(reports(Engine::Native), (vec![], vec![true, true]));
}
