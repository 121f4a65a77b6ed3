//! A prepared job, from claiming its folder to publishing its results.

use std::path::Path;

use diptych_artifact::AtomicFile;

use super::crew::{self, Order};
use super::folder::{self, Folder};
use super::plan::Plan;
use super::progress::Meter;
use super::roster::Roster;
use super::run::Run;
use super::state::State;
use super::task::Subject;
use super::{Description, Outcome, Progress, batch_file, pretty_json};
use crate::logs::Logs;
use crate::{Blueprint, Error, Trainer, TrainingOptions};

pub(super) struct Execution<'a> {
    pub out: &'a Path,
    pub options: &'a TrainingOptions,
    pub description: &'a Description,
    pub roster: &'a Roster,
}

impl<'a> Execution<'a> {
    /// Trains as the chief or the only worker, and leaves the best or the last model in the folder.
    pub fn lead(
        &self,
        blueprint: Blueprint,
        on_progress: &'a mut dyn FnMut(Progress),
    ) -> Result<Outcome, Error> {
        Folder::check_job(self.out, self.options, self.description)?;
        let mut run = self.start(blueprint, on_progress)?;
        let trained = run.train();
        // The chart of a job that failed is the one that people most want to see.
        let drawn = run.logs.draw_chart();
        if let (Err(_), Some(step)) = (&trained, run.saved_step) {
            let level = if self.options.is_stopped() { log::Level::Info } else { log::Level::Warn };
            log::log!(level, "the last checkpoint is {}", run.folder.checkpoint(step).display());
        }
        let outcome = trained.and(drawn).and_then(|()| publish(&run));
        if let Some(order) =
            outcome.as_ref().map_or(run.ending, |outcome| Some(Order::Finished(outcome.model_step)))
        {
            // Whatever the others hear, this job's result stands.
            let _ = crew::give(order, &run.trainer);
        }
        let outcome = outcome?;
        match predict_tests(&mut run, &outcome) {
            Err(_) if self.options.is_stopped() => {
                Err(Error::Stopped { step: run.step, total_steps: run.plan.total_steps })
            }
            predicted => predicted.map(|()| outcome),
        }
    }

    /// Trains as another of a cluster's workers.
    pub fn follow(
        &self,
        blueprint: Blueprint,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Outcome, Error> {
        let Self { out, options, description, roster } = *self;
        let plan = Plan::of(options, roster)?;
        let executor = blueprint.engine.open_executor()?;
        let checkpoint =
            if options.resume { Folder::of_chief(out).last_checkpoint(description)? } else { None };
        let trainer = Trainer::load(executor, blueprint, checkpoint.as_ref())?;
        crew::check_agreement(&trainer, description)?;
        crew::follow(trainer, &plan, roster, out, on_progress)
    }

    fn start(
        &self,
        blueprint: Blueprint,
        on_progress: &'a mut dyn FnMut(Progress),
    ) -> Result<Run<'a>, Error> {
        let Self { out, options, description, roster } = *self;
        let plan = Plan::of(options, roster)?;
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
        folder.begin(options, description, &plan, &roster.findings())?;
        folder.remove_unused_models(state.best_step())?;
        if let Some(path) = &options.write_batches {
            batch_file::write(path, roster, &plan, trainer.learner.assembly())?;
        }
        let logs = Logs::open(out, if state.is_reviewed { step } else { step.saturating_sub(1) })?;
        let (updates, saved_step) = (plan.updates(roster, step)?, (step > 0).then_some(step));
        let ending = Some(Order::Failed);
        Ok(Run {
            options,
            roster,
            on_progress,
            plan,
            folder,
            trainer,
            updates,
            logs,
            meter,
            state,
            step,
            saved_step,
            ending,
        })
    }
}

/// Saves the best or the last model as the job's result.
fn publish(run: &Run<'_>) -> Result<Outcome, Error> {
    let (Run { folder, trainer, state, plan, roster, .. }, step) = (run, run.step);
    let model = match &state.best {
        Some(best) => {
            AtomicFile::save(folder.path(folder::METRICS), &pretty_json(&best.evaluation.report))?;
            folder.publish_best_model(best.step)?
        }
        None => folder
            .publish_model(|dir| trainer.save_model(dir, &roster.head_configs(trainer, None)))?,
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

/// Has the saved model predict each task's test data, on the training device.
fn predict_tests(run: &mut Run<'_>, outcome: &Outcome) -> Result<(), Error> {
    let Run { options, roster, trainer, state, folder, on_progress, plan, .. } = run;
    if roster.0.iter().all(|member| member.work.predict.is_none()) {
        return Ok(());
    }
    let is_last = outcome.model_step == outcome.steps;
    let saved =
        if is_last { trainer.learner.model() } else { trainer.load_saved_model(&outcome.model)? };
    let configs = roster.head_configs(trainer, state.best.as_ref().map(|best| &best.evaluation));
    let progress = Meter::new(plan.total_steps).progress(outcome.steps);
    for (head, (member, config)) in roster.0.iter().zip(&configs).enumerate() {
        let Some(predict) = &member.work.predict else { continue };
        let dir = roster.test_dir(&folder.path(folder::TEST), member);
        let subject = Subject {
            trainer,
            head,
            config,
            weights: saved.with_weights(saved.weights().clone()),
            options,
        };
        predict(subject, &dir, &mut |done, total| {
            on_progress(Progress { predicting: Some((done, total)), ..progress })
        })?;
        log::info!("wrote the predictions for the test data in {}", dir.display());
    }
    Ok(())
}
