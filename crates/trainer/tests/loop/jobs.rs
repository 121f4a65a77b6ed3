use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use diptych_artifact::{Part, Signature, TensorSpec};
use diptych_encoder::EncoderOptions;
use diptych_hub::Hub;
use diptych_proptests::repository_path;
use diptych_trainer::job::{Description, Ending, Evaluation, Evaluator, Finished, Job, Work};
use diptych_trainer::{
    Backbone, Blueprint, Error, Examples, HeadDescription, Trainer, TrainingOptions,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::task::{ListReader, Regression, score_spec};

/// The dev score after each step.
struct Script<'a>(&'a [f64]);

impl Evaluator<Error> for Script<'_> {
    fn evaluate(
        &self,
        trainer: &Trainer,
        on_progress: &mut dyn FnMut(usize, usize) -> bool,
    ) -> Result<Option<Evaluation>, Error> {
        let step = trainer.steps_done();
        let (score, report) = (self.0[step as usize - 1], json!({"step": step}));
        let scores = [("score".into(), score)].into();
        Ok(on_progress(0, 1).then(|| Evaluation {
            score,
            scores,
            head_config: report.clone(),
            report,
        }))
    }
}

fn blueprint(labels: &[TensorSpec], options: &TrainingOptions) -> Result<Blueprint, Error> {
    let model = Hub::new().resolve(repository_path("artifacts/v1"))?;
    let backbone =
        Backbone::open(&model, model.encoder()?.preprocessor_fingerprint().unwrap(), options)?;
    let head = HeadDescription {
        name: "scorer",
        kind: "regression",
        signature: Signature::default(),
        trained: None,
    };
    let (width, outputs) =
        (backbone.hidden_size(), [&TensorSpec::encoder_inputs(), labels].concat());
    let engine = EncoderOptions::new().install_runtime(true);
    Blueprint::new(
        &outputs,
        8,
        backbone,
        head,
        |schema| Regression(schema.dense("scorer", width, 1)),
        &engine,
        options,
    )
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
    fn run(&self, options: &TrainingOptions, scores: &[f64]) -> Result<Finished, Error> {
        let flag = Arc::new(AtomicBool::new(false));
        let options =
            options.clone().num_layers(1).freeze_encoder(true).batch_size(2).learning_rate(0.1);
        let options = options
            .max_steps(scores.len() as u64)
            .eval_steps(1)
            .resume(true)
            .stop_flag(flag.clone());
        let (examples, findings) = Examples::cached(
            &ListReader::numbered(4),
            &options.clone().example_cache(self.dir.path().into()),
        )?;
        let (blueprint, script) = (blueprint(&[score_spec()], &options)?, Script(scores));
        let work = Work {
            blueprint,
            examples,
            findings: json!(findings),
            head_config: Value::Null,
            evaluator: Some(&script),
        };
        let (out, stop_at) = (self.path(""), self.stop_at.take());
        let ending = Job::new(
            &out,
            &options,
            Description::new("regress", &EncoderOptions::new(), &options)?,
        )?
        .run(work, &mut |progress| {
            flag.store(
                progress.predicting.is_some() && Some(progress.step) == stop_at,
                Ordering::Relaxed,
            );
        })?;
        let Ending::Led(finished) = ending else { panic!("a lone worker leads") };
        Ok(*finished)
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
fn a_reader_that_lacks_the_heads_label_is_refused() {
    let error = blueprint(&[], &TrainingOptions::new()).err().unwrap();
    assert!(error.to_string().starts_with("the head needs score: f32 [batch]"), "{error}");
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
        let finished = scratch.run(&options, &scores).unwrap();
        let outcome = &finished.outcome;
        assert_eq!((outcome.steps(), outcome.stopped_early(), outcome.model_step()), (5, true, 3));
        assert_eq!((scratch.saved_step(), outcome.dev_score("step")), (json!(3), Some(3.0)));
        assert_eq!(
            (scratch.logged_scores(), scratch.steps_in("best")),
            (scores[..5].to_vec(), vec![3])
        );

        let (saved, last) = (finished.saved_model().unwrap(), finished.trainer.learner().model());
        let bias = finished.trainer.variables().last().unwrap();
        let read = |model: &diptych_graph::CompiledModel| {
            model
                .with_executor(|executor| executor.read_variable(model.weights().id(&bias)))
                .unwrap()
                .into_f32()
                .unwrap()
        };
        let weights = Part::open(scratch.path("model/heads/scorer")).unwrap().weights().unwrap();
        assert_eq!(
            read(&saved),
            diptych_artifact::WeightSource::read(&weights, &bias.name, &bias.shape).unwrap()
        );
        assert_ne!(read(&saved), read(&last));
    }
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
