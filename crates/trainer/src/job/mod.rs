//! A whole job, for any task: the loop, evaluation, checkpoints, logs and the output folder.

mod batch_file;
mod crew;
mod description;
mod folder;
mod outcome;
mod plan;
mod progress;
mod run;
mod sizing;
mod state;

use std::collections::BTreeMap;
use std::path::Path;

use diptych_artifact::AtomicFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use description::Description;
pub(crate) use folder::is_leftover;
pub use outcome::{Ending, Finished, Outcome};
pub use progress::Progress;
pub use sizing::Sizing;

use crate::logs::Logs;
use crate::{Blueprint, Error, Examples, Trainer, TrainingOptions};
use crew::Order;
use folder::Folder;
use plan::Plan;
use progress::Meter;
use run::Run;
use state::State;

/// Scores a model in training on a task's dev data.
pub trait Evaluator<E> {
    /// `on_progress` takes the items that are done and their total, and says whether to go on.
    /// If it says no, there is no evaluation.
    fn evaluate(
        &self,
        trainer: &Trainer,
        on_progress: &mut dyn FnMut(usize, usize) -> bool,
    ) -> Result<Option<Evaluation>, E>;
}

/// What an [`Evaluator`] found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    /// What makes a model the best; higher is better.
    pub score: f64,
    /// What the logs show.
    pub scores: BTreeMap<String, f64>,
    /// What `metrics.json` holds.
    pub report: Value,
    /// The head's config, with whatever was tuned on the dev data.
    pub head_config: Value,
}

/// A task's share of a job.
pub struct Work<'a, E> {
    /// The model.
    pub blueprint: Blueprint,
    /// What it trains on.
    pub examples: Examples,
    /// What `data_report.json` holds.
    pub findings: Value,
    /// The head's config when there is no evaluation.
    pub head_config: Value,
    /// Present if there is dev data.
    pub evaluator: Option<&'a dyn Evaluator<E>>,
}

/// A job whose settings are checked, and whose folder could take it.
pub struct Job<'a> {
    out: &'a Path,
    options: &'a TrainingOptions,
    description: Description,
}

impl<'a> Job<'a> {
    /// Refuses a folder that is in use, or that holds something and may not. Nothing is written.
    pub fn check_folder(out: &Path, options: &TrainingOptions) -> Result<(), Error> {
        if options.is_chief()? { Folder::check(out, options) } else { Ok(()) }
    }

    /// Also refuses to resume another job than the one described, and to replace an input.
    pub fn new(
        out: &'a Path,
        options: &'a TrainingOptions,
        description: Description,
    ) -> Result<Self, Error> {
        if options.is_chief()? {
            Folder::check_job(out, options, &description)?;
        }
        Ok(Self { out, options, description })
    }

    /// Trains, and leaves the best or the last model in the folder.
    pub fn run<E: From<Error>>(
        self,
        work: Work<'_, E>,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Ending, E> {
        if !self.options.is_chief()? {
            return Ok(Ending::Followed(self.follow(work, on_progress)?));
        }
        let mut run = self.start(work, on_progress)?;
        let trained = run.train();
        // The chart of a job that failed is the one that people most want to see.
        let drawn = run.logs.draw_chart();
        if let (Err(_), Some(step)) = (&trained, run.saved_step) {
            let level = if self.options.is_stopped() { log::Level::Info } else { log::Level::Warn };
            log::log!(level, "the last checkpoint is {}", run.folder.checkpoint(step).display());
        }
        let outcome = trained.and_then(|()| Ok(drawn.and_then(|()| Self::publish(&run))?));
        if let Some(order) =
            outcome.as_ref().map_or(run.ending, |outcome| Some(Order::Finished(outcome.model_step)))
        {
            // Whatever the others hear, this job's result stands.
            let _ = crew::give(order, &run.trainer);
        }

        let Run { options, folder, trainer, state, plan, head_config, .. } = run;
        Ok(Ending::Led(Box::new(Finished {
            outcome: outcome?,
            trainer,
            head_config: state.best.map_or(head_config, |best| best.evaluation.head_config),
            total_steps: plan.total_steps,
            options: options.clone(),
            folder,
        })))
    }

    fn follow<E>(
        &self,
        work: Work<'_, E>,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Outcome, Error> {
        let Self { out, options, description } = self;
        let plan = Plan::new(options, work.examples.len(), work.evaluator.is_some())?;
        let executor = work.blueprint.engine.open_executor()?;
        let checkpoint =
            if options.resume { Folder::of_chief(out).last_checkpoint(description)? } else { None };
        let trainer = Trainer::load(executor, work.blueprint, checkpoint.as_ref())?;
        crew::check_agreement(&trainer, description)?;
        crew::follow(trainer, &plan, &work.examples, out, on_progress)
    }

    fn start<'r, E>(
        &self,
        work: Work<'r, E>,
        on_progress: &'r mut dyn FnMut(Progress),
    ) -> Result<Run<'r, E>, Error>
    where
        'a: 'r,
    {
        let Self { out, options, description } = self;
        let Work { blueprint, examples, findings, head_config, evaluator } = work;
        let plan = Plan::new(options, examples.len(), evaluator.is_some())?;
        let executor = blueprint.engine.open_executor()?;
        let folder = Folder::claim(out, options, description)?;
        let checkpoint = if options.resume { folder.last_checkpoint(description)? } else { None };
        let trainer = Trainer::load(executor, blueprint, checkpoint.as_ref())?;
        crew::check_agreement(&trainer, description)?;
        let step = trainer.steps_done();
        let state = checkpoint
            .map_or_else(|| State::new(description), |checkpoint| checkpoint.progress().clone());
        log::info!("{plan}");
        match step {
            _ if !options.resume => {}
            0 => log::info!(
                "{} has no checkpoint, so the job starts from the beginning",
                out.display()
            ),
            _ => log::info!("resuming after step {step}"),
        }

        let meter = Meter::new(plan.total_steps);
        on_progress(meter.progress(step));
        folder.begin(options, description, &plan, &findings)?;
        folder.remove_unused_models(state.best_step())?;
        if let Some(path) = &options.write_batches {
            batch_file::write(path, &examples, &plan, trainer.learner.task().labels())?;
        }
        let logs = Logs::open(out, if state.is_reviewed { step } else { step.saturating_sub(1) })?;
        let batches = plan.updates(&examples, step)?;
        let saved_step = (step > 0).then_some(step);
        Ok(Run {
            options,
            evaluator,
            head_config,
            on_progress,
            plan,
            folder,
            trainer,
            batches,
            logs,
            meter,
            state,
            step,
            saved_step,
            ending: Some(Order::Failed),
        })
    }

    /// Saves the best or the last model as the job's result.
    fn publish<E>(run: &Run<'_, E>) -> Result<Outcome, Error> {
        let (Run { folder, trainer, state, plan, head_config, .. }, step) = (run, run.step);
        let model = match &state.best {
            Some(best) => {
                AtomicFile::save(
                    folder.path(folder::METRICS),
                    &pretty_json(&best.evaluation.report),
                )?;
                folder.publish_best_model(best.step)?
            }
            None => folder.publish_model(|dir| trainer.save_model(dir, head_config))?,
        };
        Ok(Outcome {
            model,
            steps: step,
            stopped_early: step < plan.total_steps,
            model_step: state.best_step().unwrap_or(step),
            dev: state.best.as_ref().map(|best| best.evaluation.report.clone()),
            is_chief: true,
        })
    }
}

fn pretty_json(value: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string_pretty(value).expect("these are plain data") + "\n").into_bytes()
}
