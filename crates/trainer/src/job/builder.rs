//! A job as its caller describes it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use diptych_encoder::{Device, EncoderOptions, Engine};
use diptych_error::ErrorKind;
use diptych_graph::{CompileObserver, Executor};

use super::folder::Folder;
use super::history::History;
use super::mix::Mix;
use super::outcome::Outcome;
use super::prepared::PreparedJob;
use super::prepared_task::AnyTask;
use super::progress::Progress;
use super::sizing::Sizing;
use super::task::{Resumed, Task};
use super::{run, workers};
use crate::{Error, TrainableModel, TrainingOptions};

/// Fine-tunes a model on one task or several, and saves it with its checkpoints and logs.
///
/// The tasks share the encoder. Each has a head, which is saved under the task's name.
#[derive(Clone)]
#[must_use]
pub struct Job {
    model: PathBuf,
    out: PathBuf,
    engine: EncoderOptions,
    options: TrainingOptions,
    tasks: Vec<(String, Arc<dyn AnyTask>, Mix)>,
    on_compile: Option<CompileObserver>,
    is_dry_run: bool,
}

impl Job {
    /// A job that starts from the `model` of any handle, and writes to the folder `out`.
    pub fn new(model: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        let (engine, options, tasks, on_compile) = Default::default();
        Self {
            model: model.into(),
            out: out.into(),
            engine,
            options,
            tasks,
            on_compile,
            is_dry_run: false,
        }
    }

    /// Adds a task. Its `name` is of letters, digits, `_` and `-`.
    pub fn task(self, name: impl Into<String>, task: impl Task) -> Self {
        self.mixed_task(name, task, Mix::new())
    }

    /// Adds a task with its own share of the steps.
    pub fn mixed_task(mut self, name: impl Into<String>, task: impl Task, mix: Mix) -> Self {
        self.tasks.push((name.into(), Arc::new(task), mix));
        self
    }

    /// The engine, device and precision, and where models come from.
    pub fn encoder(self, engine: EncoderOptions) -> Self {
        Self { engine, ..self }
    }

    /// How to train.
    pub fn training(self, options: TrainingOptions) -> Self {
        Self { options, ..self }
    }

    /// Calls `observer` with true when a step or an evaluation starts to wait for a program to be
    /// compiled or loaded from the cache, and with false when it is ready. The `native` engine never compiles.
    pub fn on_compile(self, observer: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self { on_compile: Some(Arc::new(observer)), ..self }
    }

    /// Runs the job to its end.
    pub fn run(&self) -> Result<Outcome, Error> {
        self.run_with_progress(|_| {})
    }

    /// Runs the job, and tells `on_progress` how far it has come.
    pub fn run_with_progress(
        &self,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<Outcome, Error> {
        let Self { out, options, .. } = self;
        options.check()?;
        let is_chief = options.devices()?.worker == 0;
        if is_chief {
            Folder::check(out, options)?;
        }
        // Starting a GPU takes seconds, and so does reading the model and the data.
        let (prepared, executor) = std::thread::scope(|scope| {
            let opening = scope.spawn(|| self.open_early());
            let prepared = History::read(out, options).and_then(|history| self.prepare(&history));
            log::debug!("read the model and the data");
            (prepared, opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (job, model) = prepared?;
        options.check_job(job.chooses_best())?;
        if is_chief {
            run::as_chief(job, model, executor.transpose()?, &mut on_progress)
        } else {
            workers::follow_chief(job, model, &|history| self.prepare(history), &mut on_progress)
        }
    }

    /// Compiles the job's largest step for a card (`h100`) or a TPU slice (`v5e:2x2`) that need not be
    /// at hand, and says whether it fits. Nothing is trained, and the output folder is not touched.
    pub fn compile_only(&self, target: &str) -> Result<Sizing, Error> {
        let on_target = Self { is_dry_run: true, ..self.clone() }
            .encoder(self.engine.clone().for_target(target));
        let (job, model) = on_target.prepare(&History::read(&self.out, &self.options)?)?;
        Sizing::of(&job, model, target)
    }

    /// Opens the pjrt engine, if that needs no download and cannot wait for other hosts, as a TPU may.
    /// A failure is reported after any fault in the data.
    fn open_early(&self) -> Option<Result<Box<dyn Executor>, diptych_encoder::Error>> {
        let engine = self.options.replicate(&self.engine).ok()?.install_runtime(false);
        let is_free = self.tasks.iter().all(|(_, task, _)| !task.runs_a_model());
        let is_local = is_free && self.options.devices().ok()?.workers == 1;
        match engine.checked_for_training().ok()? {
            (Engine::Pjrt, Device::Cpu | Device::Gpu, _) if is_local => {
                // The job itself may install what is missing.
                let is_missing =
                    |error: &diptych_encoder::Error| error.kind() == ErrorKind::MissingRuntime;
                Some(engine.open_executor())
                    .filter(|opened| !opened.as_ref().is_err_and(is_missing))
            }
            _ => None,
        }
    }

    /// Checks the tasks, and prepares the job as it was when it began.
    fn prepare(&self, history: &History) -> Result<(PreparedJob<'_>, TrainableModel), Error> {
        Mix::check_all(&Vec::from_iter(self.tasks.iter().map(|&(_, _, mix)| mix)))?;
        for (index, (name, ..)) in self.tasks.iter().enumerate() {
            let is_plain = !name.is_empty()
                && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
            // Some file systems ignore case.
            let is_new = self.tasks[..index]
                .iter()
                .all(|(other, ..)| other.to_lowercase() != name.to_lowercase());
            let allowed = "letters, digits, `_` and `-`, and to no other task's";
            Error::unless(is_plain && is_new, "a task's name", format!("{name:?}"), allowed)?;
        }
        let (job, model) = self.prepare_from(history, false)?;
        // Only the digest of the model shows whether a job of the first release passed type ids.
        if let Some(saved) = &history.identity
            && !saved.follows_checkpoint
            && !saved.has_model_of(&job.description.identity)
            && model.withholds_type_ids()
        {
            return self.prepare_from(history, true);
        }
        Ok((job, model))
    }

    /// Opens the model, and has each task read its data and add its head. `passes_type_ids` matters
    /// only if the job resumes, and began in the first release.
    fn prepare_from(
        &self,
        history: &History,
        passes_type_ids: bool,
    ) -> Result<(PreparedJob<'_>, TrainableModel), Error> {
        let Self { model: handle, out, engine, options, .. } = self;
        let mut model = TrainableModel::open(handle, engine, options)?;
        model.is_dry_run = self.is_dry_run;
        let identity = history.identity.as_ref();
        let follows_checkpoint = identity.is_none_or(|saved| saved.follows_checkpoint);
        if !follows_checkpoint {
            model.revert_to_released(passes_type_ids)?;
        }
        model.keys_dropout_by_launch = identity.is_some_and(|saved| !saved.keys_dropout_by_token);
        let mut tasks = Vec::new();
        for (name, task, mix) in &self.tasks {
            let scope = if self.tasks.len() > 1 { format!("{name}:") } else { String::new() };
            let findings = history.findings.as_ref();
            let findings =
                if scope.is_empty() { findings } else { findings.and_then(|all| all.get(name)) };
            tasks.push(task.add_to(
                &mut model,
                name,
                &scope,
                *mix,
                Resumed { identity, findings },
            )?);
        }
        let mut job = PreparedJob::new(handle, &model, out, options, tasks)?;
        job.description.identity.follows_checkpoint = follows_checkpoint;
        job.description.identity.keys_dropout_by_token = !model.keys_dropout_by_launch;
        job.history.clone_from(history);
        job.on_compile.clone_from(&self.on_compile);
        Ok((job, model))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tasks = Vec::from_iter(self.tasks.iter().map(|(name, ..)| name));
        let mut fields = f.debug_struct("Job");
        fields
            .field("model", &self.model)
            .field("out", &self.out)
            .field("tasks", &tasks)
            .finish_non_exhaustive()
    }
}
