//! `diptych train qa`, from Rust.

use std::path::PathBuf;

use diptych_artifact::layout::QA_HEAD;
use diptych_data::{Columns, DataSource, ReadOptions};
use diptych_trainer::{Job, Outcome, Progress, Sizing, Teacher, TrainingOptions};

use super::QaTask;
use crate::error::{Error, Result};
use crate::metrics::Metric;
use crate::options::QaOptions;

/// Fine-tunes a model to answer questions, and saves it with its checkpoints and logs.
///
/// ```no_run
/// use diptych_qa::{QaJob, QuestionAnswerer};
///
/// let outcome = QaJob::new("google-bert/bert-base-uncased", "train.json", "run").dev("dev.json").run()?;
/// let answerer = QuestionAnswerer::load(outcome.model_dir())?;
/// # Ok::<(), diptych_qa::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct QaJob {
    job: Job,
    task: QaTask,
    training: TrainingOptions,
}

impl QaJob {
    /// A job that trains the `model` of any handle on the file `train`, and writes to the folder `out`.
    pub fn new(
        model: impl Into<PathBuf>,
        train: impl Into<DataSource>,
        out: impl Into<PathBuf>,
    ) -> Self {
        Self {
            job: Job::new(model, out),
            task: QaTask::new(train),
            training: TrainingOptions::new(),
        }
    }

    /// Evaluates on this file. The model with the best F1 is the one that is saved.
    pub fn dev(self, file: impl Into<DataSource>) -> Self {
        Self { task: self.task.dev(file), ..self }
    }

    /// Evaluates on this share of the training questions, as for [`QaTask::dev_share`].
    pub fn dev_share(self, share: f64) -> Self {
        Self { task: self.task.dev_share(share), ..self }
    }

    /// Also learns from a teacher's logits.
    pub fn teacher(self, teacher: Teacher) -> Self {
        Self { task: self.task.teacher(teacher), ..self }
    }

    /// Has the saved model answer this file, into the folder `test`.
    pub fn test(self, file: impl Into<DataSource>) -> Self {
        Self { task: self.task.test(file), ..self }
    }

    /// The files' encoding, and whether their bad records are skipped.
    pub fn reading(self, reading: ReadOptions) -> Self {
        Self { task: self.task.reading(reading), ..self }
    }

    /// The columns of a table or of flat JSON, as for [`QaTask::columns`].
    pub fn columns(self, columns: Columns) -> Self {
        Self { task: self.task.columns(columns), ..self }
    }

    /// The metric, in place of the one that suits the dev file's layout and language.
    pub fn metric(self, metric: Metric) -> Self {
        Self { task: self.task.metric(metric), ..self }
    }

    /// The engine, and the window and answer settings, which the saved model remembers.
    /// The name of a [`head`](QaOptions::head) chooses the one to start from, and the trained one has it.
    pub fn options(self, options: QaOptions) -> Self {
        Self { task: self.task.options(&options), job: self.job.encoder(options.encoder), ..self }
    }

    /// How to train.
    pub fn training(self, training: TrainingOptions) -> Self {
        Self { training, ..self }
    }

    /// Runs the job to its end.
    pub fn run(&self) -> Result<Outcome> {
        self.run_with_progress(|_| {})
    }

    /// Runs the job, and tells `on_progress` how far it has come.
    pub fn run_with_progress(&self, on_progress: impl FnMut(Progress)) -> Result<Outcome> {
        self.training.check_job(self.task.has_dev())?;
        self.job().run_with_progress(on_progress).map_err(own_error)
    }

    /// Compiles the job's largest step for a card (`h100`) or a TPU slice (`v5e:2x2`) that need not be
    /// at hand, and says whether it fits. Nothing is trained, and the output folder is not touched.
    pub fn compile_only(&self, target: &str) -> Result<Sizing> {
        self.job().compile_only(target).map_err(own_error)
    }

    fn job(&self) -> Job {
        // As the task's name, it both picks the head to start from and names the one that is saved.
        let mut task = self.task.clone();
        let name = task.head.take().unwrap_or_else(|| QA_HEAD.to_owned());
        self.job.clone().task(name, task).training(self.training.clone())
    }
}

/// Unwraps the task's errors from the trainer's.
fn own_error(error: diptych_trainer::Error) -> Error {
    match error {
        diptych_trainer::Error::Task(error) => error
            .downcast()
            .map_or_else(|other| diptych_trainer::Error::Task(other).into(), |own| *own),
        error => error.into(),
    }
}
