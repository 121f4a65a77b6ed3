//! Several tasks in one job.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use diptych_encoder::Engine;
use diptych_proptests::repository_path;
use diptych_qa::{QaOptions, QaTask, QuestionAnswerer};
use diptych_tasks::{ClassifyTask, HeadOptions, MaskedLmTask};
use diptych_trainer::{Error, Job, Mix, TrainingOptions};

use crate::support::{Scratch, on_engine};

fn two_tasks(scratch: &Scratch, out: &str, options: TrainingOptions, ratio: f64) -> Job {
    let topics = scratch.topics();
    let job = scratch.job(out, options.dropout(0.1).epochs(8.0).eval_steps(5).log_steps(3));
    job.task("topic", ClassifyTask::new(&topics).dev(&topics).max_seq_length(24)).mixed_task(
        "words",
        MaskedLmTask::new(&topics).dev(&topics).max_seq_length(24),
        Mix::new().ratio(ratio).auxiliary(true),
    )
}

#[test]
fn a_job_of_two_tasks_keeps_its_ratio_and_resumes_exactly() {
    let scratch = Scratch::new();
    let outcome = two_tasks(&scratch, "whole", scratch.options(), 0.5).run().unwrap();
    let log = |out: &str| {
        let mut log = scratch.lines(&format!("{out}/log.jsonl"));
        log.iter_mut()
            .for_each(|line| drop((line["time"].take(), line["examples_per_second"].take())));
        log
    };
    let steps = |task: &str| {
        log("whole").iter().filter_map(|line| line["tasks"][task]["steps"].as_u64()).sum::<u64>()
    };
    assert_eq!((outcome.steps(), steps("topic"), steps("words")), (12, 8, 4));
    let best = log("whole")
        .iter()
        .filter_map(|line| line["dev"]["topic/accuracy"].as_f64())
        .fold(0.0, f64::max);
    assert!(
        outcome.dev_score("topic/accuracy") == Some(best)
            && outcome.dev_score("words/loss").is_some()
    );

    let flag = Arc::new(AtomicBool::new(false));
    let stopped = two_tasks(&scratch, "broken", scratch.options().stop_flag(flag.clone()), 0.5)
        .run_with_progress(|progress| flag.store(progress.step >= 7, Ordering::Relaxed));
    assert!(matches!(stopped, Err(Error::Stopped { step: 7, .. })), "{stopped:?}");
    let changed =
        two_tasks(&scratch, "broken", scratch.options().resume(true), 0.75).run().unwrap_err();
    assert!(changed.to_string().contains("words.ratio was 0.5"), "{changed}");
    two_tasks(&scratch, "broken", scratch.options().resume(true), 0.5).run().unwrap();
    assert_eq!(log("broken"), log("whole"));
    for part in ["encoder", "heads/topic", "heads/words"] {
        let [broken, whole] = ["broken", "whole"].map(|out| {
            fs::read(scratch.path(&format!("{out}/model/{part}/weights.safetensors"))).unwrap()
        });
        assert!(broken == whole, "{part}");
    }
}

#[test]
fn a_compiled_engine_that_is_stopped_keeps_the_step_that_it_had_begun() {
    let scratch = Scratch::new();
    let job = |out, options: TrainingOptions| {
        let job = scratch.job(out, options.max_steps(5).freeze_encoder(true).resume(true));
        let task = ClassifyTask::new(scratch.topics()).max_seq_length(24);
        job.encoder(on_engine(Engine::Pjrt)).task("topic", task)
    };
    let flag = Arc::new(AtomicBool::new(false));
    let stopped = job("broken", scratch.options().stop_flag(flag.clone()))
        .run_with_progress(|progress| flag.store(progress.step >= 2, Ordering::Relaxed));
    assert!(matches!(stopped, Err(Error::Stopped { step: 3, .. })), "{stopped:?}");
    let [broken, whole] = ["broken", "whole"].map(|out| {
        let outcome = job(out, scratch.options()).run().unwrap();
        fs::read(outcome.model_dir().join("heads/topic/weights.safetensors")).unwrap()
    });
    assert!(broken == whole);
}

#[test]
fn questions_train_beside_two_classifiers_which_load_by_name() {
    let scratch = Scratch::new();
    let questions = repository_path("artifacts/job-v1/train.jsonl");
    let sizes = scratch.scenes("sizes.tsv", "text\tscore\n", |thing, place| {
        format!("a {thing} in {place}\t{}.5", thing.len())
    });
    let outcome = scratch
        .job("run", scratch.options().max_steps(6))
        .task("topic", ClassifyTask::new(scratch.topics()).max_seq_length(24))
        .task("size", ClassifyTask::new(&sizes).test(&sizes).max_seq_length(24))
        .mixed_task(
            "reading",
            QaTask::new(&questions).dev(&questions).options(&QaOptions::new().max_seq_length(32)),
            Mix::new().batch_size(24),
        )
        .run()
        .unwrap();
    assert!(
        outcome.dev_score("reading/f1").is_some()
            && scratch.path("run/test/size/metrics.json").exists()
    );
    let model = outcome.model_dir();
    assert!(
        HeadOptions::new()
            .load_classifier(model)
            .unwrap_err()
            .to_string()
            .contains("several heads: size, topic")
    );
    assert_eq!(
        ["topic", "size"].map(|name| HeadOptions::new()
            .head(name)
            .load_classifier(model)
            .unwrap()
            .labels()
            .len()),
        [4, 0]
    );
    assert!(
        QuestionAnswerer::load(model)
            .unwrap()
            .answer("Who left?", "The ferry left.")
            .unwrap()
            .answer()
            .is_some()
    );
}
