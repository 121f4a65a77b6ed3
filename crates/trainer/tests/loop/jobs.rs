use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use diptych_artifact::Part;
use diptych_encoder::HeadedModel;
use diptych_proptests::{TinyModel, repository_path};
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{
    Error, Evaluation, Examples, Job, Outcome, Prepared, Task, TaskContext, TaskError,
    TrainingOptions,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::task::{ListReader, Regression};

/// A task whose dev score after each step is fixed beforehand.
#[derive(Clone, Default)]
struct Script {
    scores: Vec<f64>,
    step: Arc<AtomicU64>,
    config: Value,
    examples: Vec<Example>,
}

fn output(model: &HeadedModel<Regression>) -> Result<f32, TaskError> {
    Ok(model.run_rows(&[([5; 8], [0; 8])])?[0].values[0])
}

impl Task for Script {
    type Head = Regression;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<Regression>, TaskError> {
        let examples = Examples::collect(
            self.examples.iter().cloned().map(Ok::<_, Error>),
            context.options(),
        )?;
        let script = self.clone();
        let prepared =
            Prepared::new(self.config.clone(), examples, 8).dev(move |model, on_progress| {
                on_progress(0, 1);
                let step = script.step.load(Ordering::Relaxed);
                let report = json!({"step": step, "output": output(&model)?});
                Ok(Evaluation::new("score", script.scores[step as usize - 1])
                    .detailed(report.clone(), report))
            });
        Ok(prepared.test(|model, dir, _| {
            Ok(fs::write(dir.with_extension("txt"), output(&model)?.to_string())?)
        }))
    }
}

struct Scratch {
    dir: TempDir,
    /// The step in whose evaluation the next job is stopped.
    stop_at: Cell<Option<u64>>,
}

impl Scratch {
    fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), stop_at: Cell::new(None) }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join("run").join(name)
    }

    /// Starts or resumes a job that has a step for each of `scores`.
    fn run(&self, options: &TrainingOptions, scores: &[f64]) -> Result<Outcome, Error> {
        let flag = Arc::new(AtomicBool::new(false));
        let options =
            options.clone().num_layers(1).freeze_encoder(true).batch_size(2).learning_rate(0.1);
        let options = options
            .max_steps(scores.len() as u64)
            .eval_steps(1)
            .resume(true)
            .stop_flag(flag.clone());
        let script = Script {
            scores: scores.to_vec(),
            examples: ListReader::numbered(4).examples,
            ..Script::default()
        };
        let (step, stop_at) = (script.step.clone(), self.stop_at.take());
        let job = Job::new(repository_path("artifacts/v1"), self.path("")).task("scorer", script);
        let job = job.training(options.example_cache(self.dir.path().into()));
        job.run_with_progress(|progress| {
            step.store(progress.step, Ordering::Relaxed);
            flag.store(
                progress.predicting.is_some() && Some(progress.step) == stop_at,
                Ordering::Relaxed,
            );
        })
    }

    fn steps_in(&self, folder: &str) -> Vec<u64> {
        Vec::from_iter((0..10).filter(|step| self.path(&format!("{folder}/step-{step}")).exists()))
    }

    fn logged_scores(&self) -> Vec<f64> {
        let score =
            |line| serde_json::from_str::<Value>(line).unwrap()["dev"]["score"].as_f64().unwrap();
        fs::read_to_string(self.path("log.jsonl")).unwrap().lines().map(score).collect()
    }

    fn saved_step(&self) -> Value {
        Part::open(self.path("model/heads/scorer")).unwrap().config::<Value>().unwrap()["step"]
            .take()
    }
}

#[test]
fn parts_that_do_not_fit_are_refused_by_name_before_anything_is_written() {
    let (scratch, model) = (Scratch::new(), TinyModel::import("distilbert"));
    let example = |labels| Example::new(vec![5], vec![0], labels);
    let good = || example(vec![Label::Score(1.0)]);
    for (config, second, cause) in [
        (json!({"feature": "pooled_output"}), good(), "the regression head needs pooled_output"),
        (json!({"width": 768}), good(), "scorer takes rows of 768 values, but is given rows of 32"),
        (
            json!({"name": "layers.0.attention.qkv"}),
            good(),
            "layers.0.attention.qkv.weight is taken",
        ),
        (
            json!({}),
            example(vec![]),
            "scorer: example 1 has 0 labels, and the head needs score: f32 [batch]",
        ),
        (json!({}), example(vec![Label::Index(1)]), "Index(1), and the head needs score"),
        (json!({}), example(vec![Label::TokenScores(vec![1.0])]), "and the head needs score"),
        (json!({}), good().with_second(vec![5], vec![0]), "has 2 sequences"),
    ] {
        let script = Script { config, examples: vec![good(), second], ..Script::default() };
        let job = Job::new(model.as_ref(), scratch.path("")).task("scorer", script);
        let message = job
            .training(TrainingOptions::new().example_cache(scratch.dir.path().into()))
            .run()
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(cause) && message.contains("\nhelp: ") && !scratch.path("").exists(),
            "{message}"
        );
    }
}

#[test]
fn patience_outlasts_a_stop_and_the_later_of_equal_models_is_kept() {
    let (scratch, options) = (Scratch::new(), TrainingOptions::new().patience(3));
    let scores = [1.0, 5.0, 5.0, 4.0, 3.0, 9.0, 9.0];
    scratch.stop_at.set(Some(4));
    assert!(matches!(scratch.run(&options, &scores), Err(Error::Stopped { step: 4, .. })));
    assert_eq!(
        (scratch.logged_scores(), scratch.steps_in("checkpoints")),
        (scores[..3].to_vec(), vec![4])
    );

    // A job that has ended resumes to the same end.
    for _ in 0..2 {
        let outcome = scratch.run(&options, &scores).unwrap();
        assert_eq!((outcome.steps(), outcome.stopped_early(), outcome.model_step()), (5, true, 3));
        assert_eq!((scratch.saved_step(), outcome.dev_score("step")), (json!(3), Some(3.0)));
        assert_eq!(
            (scratch.logged_scores(), scratch.steps_in("best")),
            (scores[..5].to_vec(), vec![3])
        );

        // The test data is predicted by the best model, and not the last.
        let tested: f32 = fs::read_to_string(scratch.path("test.txt")).unwrap().parse().unwrap();
        assert_eq!(Some(tested.into()), outcome.dev_score("output"));
    }

    // With more patience it goes on from there.
    let outcome = scratch.run(&options.patience(4), &scores).unwrap();
    assert_eq!((outcome.steps(), scratch.logged_scores()), (7, scores.to_vec()));
}

#[test]
fn an_earlier_checkpoint_resumes_with_the_best_model_and_the_log_of_its_time() {
    let (scratch, options) =
        (Scratch::new(), TrainingOptions::new().save_steps(2).keep_checkpoints(2));
    scratch.run(&options, &[1.0, 2.0, 3.0, 0.0, 4.0, 5.0]).unwrap();
    assert_eq!(
        (scratch.steps_in("checkpoints"), scratch.steps_in("best")),
        (vec![4, 6], vec![3, 6])
    );

    fs::write(scratch.path("checkpoints/step-6/weights.safetensors"), "torn").unwrap();
    // As on another engine, the same steps now score otherwise.
    let scores = [1.0, 2.0, 3.0, 0.0, 2.5, 2.5];
    let message = scratch.run(&options, &scores).err().unwrap().to_string();
    assert!(
        message.contains("is damaged") && message.contains("step-6 to resume from before"),
        "{message}"
    );
    fs::remove_dir_all(scratch.path("checkpoints/step-6")).unwrap();
    scratch.run(&options, &scores).unwrap();
    assert_eq!((scratch.saved_step(), scratch.logged_scores()), (json!(3), scores.to_vec()));

    fs::remove_dir_all(scratch.path("best")).unwrap();
    let message = scratch.run(&options, &scores).err().unwrap().to_string();
    assert!(message.contains("best/step-3") && message.contains("missing"), "{message}");
}
