//! Whole jobs that stop, resume or diverge.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use diptych_artifact::{Part, WeightSource};
use diptych_qa::Error;
use diptych_trainer::Error as TrainerError;

use crate::support::{Scratch, questions};

#[test]
fn restarts_within_and_at_the_end_of_an_epoch_change_nothing() {
    let scratch = Scratch::new();
    let training = |out: &str| {
        scratch
            .training()
            .epochs(2.0)
            .dropout(0.1)
            .log_steps(1)
            .save_steps(2)
            .write_batches(scratch.path(&format!("{out}.jsonl")))
    };
    scratch.job(questions(), "straight", training("straight")).run().unwrap();

    for stop_at in [Some(4), Some(6), None] {
        let flag = Arc::new(AtomicBool::new(false));
        let job = scratch.job(
            questions(),
            "broken",
            training("broken").resume(true).stop_flag(flag.clone()),
        );
        match job.run_with_progress(|progress| {
            flag.store(Some(progress.step) == stop_at, Ordering::Relaxed)
        }) {
            Err(Error::Trainer(TrainerError::Stopped { step, .. })) => {
                assert_eq!(Some(step), stop_at)
            }
            result => assert_eq!((result.unwrap().steps(), stop_at), (12, None)),
        }
    }
    for file in
        [".jsonl", "/model/encoder/weights.safetensors", "/model/heads/qa/weights.safetensors"]
    {
        assert!(
            scratch.read(&format!("broken{file}")) == scratch.read(&format!("straight{file}")),
            "{file}"
        );
    }
    let losses = |out| {
        Vec::from_iter(
            scratch
                .json_lines(&format!("{out}/log.jsonl"))
                .iter()
                .map(|entry| entry["loss"].clone()),
        )
    };
    assert_eq!((losses("broken"), losses("broken").len()), (losses("straight"), 12));
    let batches = scratch.json_lines("straight.jsonl");
    assert_ne!(batches[0]["input_word_ids"], batches[6]["input_word_ids"]);
}

#[test]
fn a_loss_that_diverges_ends_the_job_and_leaves_a_good_checkpoint() {
    for (learning_rate, message) in
        [(1e4, "the loss has diverged at step 3"), (1e30, "the loss is not finite at step 3")]
    {
        let scratch = Scratch::new();
        // The warm-up's first step changes nothing, and its second ruins the model.
        let training = scratch
            .training()
            .learning_rate(learning_rate)
            .max_steps(30)
            .save_steps(1)
            .keep_checkpoints(1);
        let error = scratch.job(questions(), "run", training).run().unwrap_err();
        assert!(error.to_string().starts_with(message), "{error}");

        let weights =
            Part::open(scratch.path("run/checkpoints/step-1")).unwrap().weights().unwrap();
        assert!(
            weights.read("span.weight", &[2, 32]).unwrap().iter().all(|weight| weight.abs() < 10.0)
        );
        assert!(!scratch.path("run/model").exists() && scratch.path("run/chart.svg").exists());
    }
}
