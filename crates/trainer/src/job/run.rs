//! The training loop, from claiming the output folder to publishing the results.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use diptych_graph::Executor;

use super::batch_file;
use super::divergence::{self, LossMonitor};
use super::evaluation::Evaluation;
use super::folder::Folder;
use super::handover::Handover;
use super::names::{MODEL, TEST};
use super::outcome::Outcome;
use super::precompiler::Precompiler;
use super::prepared::{PreparedJob, Updates};
use super::prepared_task::{PreparedTask, SavedModel};
use super::progress::{Measurement, Progress, ProgressMeter};
use super::resumption::Resumption;
use super::state::LoopState;
use super::status::Finished;
use super::workers::{self, Message};
use crate::logs::Logs;
use crate::logs::entry::Entry;
use crate::lora::Lora;
use crate::step::{PendingStep, TrainState};
use crate::{Error, TrainableModel};

struct Run<'a> {
    job: &'a PreparedJob<'a>,
    on_progress: &'a mut dyn FnMut(Progress),
    folder: &'a mut Folder,
    train_state: &'a mut TrainState,
    updates: Updates<'a>,
    logs: Logs,
    meter: ProgressMeter,
    losses: LossMonitor,
    state: LoopState,
    /// The updates that have been awaited. The device may be one ahead.
    step: u64,
    saved_step: Option<u64>,
    /// What to tell the other workers if the job ended now. Within an update they are not listening.
    last_message: Option<Message>,
}

/// An update that the device may still be making.
struct Launched<'a> {
    pending: PendingStep,
    task: &'a PreparedTask,
    learning_rate: f64,
    examples: usize,
    duration: Duration,
}

/// Trains as the chief or the only worker, and leaves the best or the last model in the folder.
/// It opens the engine, unless it is given the `executor`.
pub(super) fn as_chief(
    mut job: PreparedJob<'_>,
    model: TrainableModel,
    executor: Option<Box<dyn Executor>>,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Outcome, Error> {
    let (out, options) = (job.out, job.options);
    Folder::check_job(out, options, &job.description)?;
    let mut executor = executor.map_or_else(|| model.engine.open_executor(), Ok)?;
    let mut folder = Folder::claim(out, options, &job.description)?;
    log::info!("{}", job.plan.summary);
    let Resumption { checkpoint, finished } = match options.resume {
        true => Resumption::of_chief(&folder, &mut job)?,
        false => Resumption::default(),
    };
    let (job, PreparedJob { plan, description, .. }) = (&job, &job);
    Handover::give(executor.as_mut(), job, checkpoint.as_ref())?;
    let mut train_state = job.start(executor, model, checkpoint.as_ref())?;
    let step = finished.as_ref().map_or(train_state.updates(), |finished| finished.steps);
    on_progress(ProgressMeter::new(plan.total_steps).progress(step));
    folder.begin(options, description, &plan.summary, &job.findings(), finished.is_some())?;
    if let Some(path) = &options.write_batches {
        batch_file::write(path, job)?;
    }

    let finished = match finished {
        Some(finished) => {
            workers::tell_last(&train_state, Some(Message::from(&finished)));
            finished
        }
        None => {
            let saved = checkpoint.map(|checkpoint| checkpoint.progress).unwrap_or_default();
            let (identity, stages) = (description.identity.clone(), plan.stages.clone());
            let state = LoopState { identity, stages, ..saved };
            Run::start(job, &mut folder, &mut train_state, state, on_progress)?.run_to_end()?
        }
    };
    let Finished { steps, model_step, dev, .. } = finished;
    let (model, total_steps) = (folder.path(MODEL), plan.total_steps);
    let outcome = Outcome {
        model,
        steps,
        stopped_early: steps < total_steps,
        model_step,
        dev,
        is_chief: true,
    };
    match predict_tests(job, &mut folder, &train_state, &outcome, on_progress) {
        Err(_) if options.is_stopped() => Err(Error::Stopped { step: steps, total_steps }),
        predicted => predicted.map(|()| outcome),
    }
}

impl<'a> Run<'a> {
    fn start(
        job: &'a PreparedJob<'a>,
        folder: &'a mut Folder,
        train_state: &'a mut TrainState,
        state: LoopState,
        on_progress: &'a mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        divergence::check_learning_rate(job.options);
        Lora::check_learning_rate(job.options);
        folder.remove_unused_models(state.best_step())?;
        let step = train_state.updates();
        Ok(Self {
            logs: Logs::open(
                job.out,
                if state.is_reviewed { Some(step) } else { step.checked_sub(1) },
            )?,
            updates: job.updates(step)?,
            saved_step: (step > 0).then_some(step),
            last_message: Some(Message::Failed),
            meter: ProgressMeter::new(job.plan.total_steps),
            losses: LossMonitor::default(),
            job,
            on_progress,
            folder,
            train_state,
            state,
            step,
        })
    }

    fn run_to_end(mut self) -> Result<Finished, Error> {
        let trained = self.train();
        // The chart of a job that failed is the one that people most want to see.
        let drawn = self.logs.draw_chart(self.state.best_step());
        let finished = trained.and(drawn).and_then(|()| self.publish());
        match (&finished, self.saved_step) {
            (Ok(finished), _) => self.last_message = Some(finished.into()),
            (Err(_), Some(step)) => {
                let is_asked = self.job.options.is_stopped();
                let level = if is_asked { log::Level::Info } else { log::Level::Warn };
                let checkpoint = self.folder.checkpoint(step);
                log::log!(level, "the last checkpoint is {}", checkpoint.display());
            }
            (Err(_), None) => {}
        }
        workers::tell_last(self.train_state, self.last_message);
        finished
    }

    fn train(&mut self) -> Result<(), Error> {
        if self.step == 0 && self.job.plan.total_steps > 0 && self.job.scores_start() {
            self.score_start()?;
        }
        if !self.state.is_reviewed {
            self.review()?;
        }
        let precompiler = Precompiler::start(self.job, self.train_state)?;
        let (mut ahead, mut has_given_up, first_step) = (None, false, self.step + 1);
        while self.step < self.job.plan.total_steps && !self.is_out_of_patience() {
            let launched = match ahead.take() {
                Some(launched) => launched,
                None if has_given_up || self.job.options.is_stopped() => return Err(self.stop()),
                None => self.launch()?.ok_or_else(|| self.stop())?,
            };
            // On an engine that works in the background, the next update starts before this one is
            // awaited, unless this one's weights are wanted.
            let step = self.step + 1;
            let saves = self.job.plan.saves_after(step, self.meter.unsaved);
            // The first step's result is not kept waiting for the second step's program.
            let is_urgent = step == first_step && self.train_state.compiles_ahead;
            if self.train_state.compiles()
                && !is_urgent
                && step < self.job.plan.total_steps
                && !(saves || self.job.plan.evaluates_after(step) || self.job.options.is_stopped())
            {
                ahead = self.launch()?;
                has_given_up = ahead.is_none();
            }
            self.wait(launched)?;
            if step == first_step {
                log::debug!("finished the first step");
            }
            precompiler.iter().for_each(|precompiler| precompiler.advance_to(step));
            self.review()?;
            if saves {
                self.save()?;
            }
        }
        if self.step < self.job.plan.total_steps {
            log::info!(
                "ending early: no gain in {} evaluations",
                self.state.evaluations_without_gain
            );
        }
        if self.job.plan.saves_at_end() { self.save() } else { Ok(()) }
    }

    fn is_out_of_patience(&self) -> bool {
        self.job
            .options
            .patience
            .is_some_and(|patience| self.state.evaluations_without_gain >= patience)
    }

    /// Starts the next update, unless the job is stopped while that waits for the compiler.
    fn launch(&mut self) -> Result<Option<Launched<'a>>, Error> {
        let start = Instant::now();
        self.last_message = None;
        workers::exchange(self.train_state, Some(Message::Step))?;
        let update = self.updates.next().expect("there is an update for every step")?;
        let (task, examples) = (update.task, update.examples.len());
        let learning_rate = self.job.plan.learning_rate(self.train_state.updates() + 1);
        // The other workers of a cluster have been told to make this update.
        let (options, is_alone) = (self.job.options, self.train_state.replicas.workers == 1);
        let is_stopped = || is_alone && options.is_stopped();
        let pending = self.train_state.step_unless(
            &task.head,
            &update.batches(),
            learning_rate,
            &is_stopped,
        )?;
        self.last_message = Some(Message::Failed);
        let duration = start.elapsed();
        Ok(pending.map(|pending| Launched { pending, task, learning_rate, examples, duration }))
    }

    fn wait(&mut self, launched: Launched<'_>) -> Result<(), Error> {
        let Launched { pending, task, learning_rate, examples, duration } = launched;
        let (start, has_compiled) = (Instant::now(), pending.has_compiled);
        let report = pending.wait()?;
        // One engine works in the launch and another in the wait, so a step's time is that of both.
        let (duration, loss) = (duration + start.elapsed(), f64::from(report.loss));
        let name = &task.head.name;
        let first_loss = *self.state.first_losses.entry(name.clone()).or_insert(loss);
        self.losses.check(name, report.step, first_loss, loss)?;
        // Only this loss shows that the last checkpoint's weights were sound.
        if self.saved_step == Some(self.step) {
            self.remove_old_checkpoints()?;
        }
        self.step = report.step;
        self.state.is_reviewed = false;
        let unlogged = &mut self.state.unlogged;
        unlogged.steps += 1;
        unlogged.loss_sum += loss;
        unlogged.gradient_norm_sum += f64::from(report.gradient_norm);
        unlogged.examples += examples;
        unlogged.seconds += duration.as_secs_f64();
        let own = unlogged.tasks.entry(name.clone()).or_default();
        own.steps += 1;
        own.loss_sum += loss;
        if let Some(accuracy) = report.accuracy {
            *own.accuracy_sum.get_or_insert(0.0) += f64::from(accuracy);
        }
        self.meter.push(Measurement { loss, learning_rate, examples, duration, has_compiled });
        (self.on_progress)(self.meter.progress(self.step));
        Ok(())
    }

    /// Evaluates and logs the last step, if it is due for that.
    fn review(&mut self) -> Result<(), Error> {
        if self.job.plan.evaluates_after(self.step) {
            let scores = self.evaluate()?;
            self.log(scores)?;
            self.logs.draw_chart(self.state.best_step())?;
        } else if self.job.plan.logs_after(self.step) {
            self.log(BTreeMap::new())?;
        }
        self.state.is_reviewed = true;
        Ok(())
    }

    /// Evaluates the starting model, which is only to be compared with, and never becomes the best.
    fn score_start(&mut self) -> Result<(), Error> {
        let evaluation = self.score()?;
        log::info!("before training: dev {}", listed(&evaluation.scores));
        self.logs.push(Entry {
            time: now(),
            dev: evaluation.scores.clone(),
            ..Entry::default()
        })?;
        self.state.before_training = Some(Evaluation { reviews: BTreeMap::new(), ..evaluation });
        Ok(())
    }

    fn score(&mut self) -> Result<Evaluation, Error> {
        let progress = self.meter.progress(self.step);
        let mut on_progress = |done, total| {
            (self.on_progress)(Progress { predicting: Some((done, total)), ..progress })
        };
        match self.job.evaluate(self.train_state, &mut on_progress) {
            // The model refuses to run once the flag is set.
            Err(_) if self.job.options.is_stopped() => Err(self.stop()),
            evaluation => evaluation,
        }
    }

    fn evaluate(&mut self) -> Result<BTreeMap<String, f64>, Error> {
        let (step, evaluation) = (self.step, self.score()?);
        let is_best = self.state.rank(step, evaluation.clone());
        let remark = if is_best { " (the best so far)" } else { "" };
        log::info!("step {step}: dev {}{remark}", listed(&evaluation.scores));
        if is_best {
            let tuned = |head: &str| self.job.tuned_config(&evaluation, head);
            let write = |dir: &_| self.train_state.save_model(dir, tuned);
            self.folder.save(&self.folder.best_model(step), write)?;
            self.folder.remove_unused_models(Some(step))?;
        }
        Ok(evaluation.scores)
    }

    fn log(&mut self, dev: BTreeMap<String, f64>) -> Result<(), Error> {
        let unlogged = std::mem::take(&mut self.state.unlogged);
        if unlogged.steps == 0 {
            return Ok(());
        }
        let mut tasks = BTreeMap::from_iter(
            unlogged.tasks.iter().map(|(name, sums)| (name.clone(), sums.means())),
        );
        let only = if self.job.is_multi_task() { None } else { tasks.pop_first() };
        self.logs.push(Entry {
            accuracy: only.and_then(|(_, task)| task.accuracy),
            tasks,
            step: self.step,
            epoch: self.job.plan.epoch(self.step),
            loss: Some(unlogged.loss_sum / unlogged.steps as f64),
            learning_rate: self.job.plan.learning_rate(self.step),
            gradient_norm: unlogged.gradient_norm_sum / unlogged.steps as f64,
            examples_per_second: unlogged.examples as f64 / unlogged.seconds,
            time: now(),
            dev,
        })
    }

    fn save(&mut self) -> Result<(), Error> {
        if self.step > self.saved_step.unwrap_or(0) {
            self.logs.sync()?;
            let dir = self.folder.checkpoint(self.step);
            self.folder.save(&dir, |dir| self.train_state.save(dir, &self.state))?;
            self.saved_step = Some(self.step);
            self.meter.unsaved = Duration::ZERO;
            self.logs.draw_chart(self.state.best_step())?;
        }
        Ok(())
    }

    fn remove_old_checkpoints(&self) -> Result<(), Error> {
        self.folder.keep_last_checkpoints(self.job.plan.checkpoints_kept)?;
        self.folder.remove_unused_models(self.state.best_step())
    }

    fn stop(&mut self) -> Error {
        if let Err(error) = self.save().and_then(|()| self.remove_old_checkpoints()) {
            return error;
        }
        self.last_message = Some(Message::Stopped);
        Error::Stopped { step: self.step, total_steps: self.job.plan.total_steps }
    }

    /// Saves the best or the last model as the job's result.
    fn publish(&mut self) -> Result<Finished, Error> {
        let Self { job, folder, train_state, logs, state, step, .. } = self;
        let dev = job.metrics(state);
        match state.best_step().zip(dev.as_ref()) {
            Some((best_step, metrics)) => folder.publish_best_model(best_step, metrics)?,
            None => {
                let dir = folder.path(MODEL);
                folder.save(&dir, |dir| train_state.save_model(dir, |_| None))?;
            }
        }
        folder.publish_report(&job.report(
            state,
            *step,
            logs.chart(state.best_step()),
            dev.as_ref(),
        ))?;
        PreparedJob::warn_of_result(state);
        let finished = Finished {
            steps: *step,
            model_step: state.best_step().unwrap_or(*step),
            dev,
            saved_last_step: Some(self.saved_step == Some(*step)),
        };
        // No loss follows the last update, so only now are its weights known to be sound.
        self.remove_old_checkpoints()?;
        if self.folder.has_predictions() && !self.job.has_tests() {
            let test = self.folder.path(TEST);
            log::warn!("the predictions in {} are those of an earlier model", test.display());
        }
        self.folder.finish(finished.clone()).map(|()| finished)
    }
}

/// Seconds since 1970.
fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

fn listed(scores: &BTreeMap<String, f64>) -> String {
    let digits = |name: &str| if super::evaluation::is_cost(name) { 4 } else { 2 };
    Vec::from_iter(scores.iter().map(|(name, score)| format!("{name} {score:.0$}", digits(name))))
        .join(", ")
}

/// Has the saved model predict each task's test data, on the training device.
fn predict_tests(
    job: &PreparedJob<'_>,
    folder: &mut Folder,
    state: &TrainState,
    outcome: &Outcome,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<(), Error> {
    if !job.has_tests() {
        return Ok(());
    }
    let (dir, is_on_device) = (&outcome.model, outcome.model_step == state.updates());
    let weights =
        if is_on_device { state.evaluated_weights() } else { state.load_saved_weights(dir)? };
    let saved = SavedModel { state, dir, weights };
    let progress = ProgressMeter::new(job.plan.total_steps).progress(outcome.steps);
    let mut on_progress =
        |done, total| on_progress(Progress { predicting: Some((done, total)), ..progress });
    for task in &job.tasks {
        let Some(predict) = &task.predict else { continue };
        let mut out = folder.path(TEST);
        out.extend(job.is_multi_task().then_some(&task.head.name));
        folder.save_predictions(&out, || Ok(predict(&saved, &out, &mut on_progress)?))?;
        log::info!("wrote the results for the test data in {}", out.display());
    }
    Ok(())
}
