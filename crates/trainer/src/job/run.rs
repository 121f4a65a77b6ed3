//! The training loop, from claiming the output folder to publishing the results.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use super::batch_file;
use super::folder::{self, Folder};
use super::outcome::Outcome;
use super::prepared::{PreparedJob, Updates};
use super::prepared_task::{PreparedTask, SavedModel};
use super::progress::{Measurement, Progress, ProgressMeter};
use super::state::LoopState;
use super::workers::{self, Message};
use crate::files::save_json;
use crate::logs::Logs;
use crate::logs::entry::Entry;
use crate::step::{PendingStep, TrainState};
use crate::{Error, TrainableModel};

/// Layer norms can keep a ruined model's loss finite for ever. One that is this many times its
/// task's first, or than 1 if that is more, counts as infinite.
const DIVERGENCE_FACTOR: f64 = 1e4;

struct Run<'a> {
    job: &'a PreparedJob<'a>,
    on_progress: &'a mut dyn FnMut(Progress),
    folder: Folder,
    train_state: TrainState,
    updates: Updates<'a>,
    logs: Logs,
    meter: ProgressMeter,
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
pub(super) fn as_chief(
    job: &PreparedJob<'_>,
    model: TrainableModel,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Outcome, Error> {
    let mut run = Run::start(job, model, on_progress)?;
    let trained = run.train();
    // The chart of a job that failed is the one that people most want to see.
    let drawn = run.logs.draw_chart();
    if let (Err(_), Some(step)) = (&trained, run.saved_step) {
        let level = if job.options.is_stopped() { log::Level::Info } else { log::Level::Warn };
        log::log!(level, "the last checkpoint is {}", run.folder.checkpoint(step).display());
    }
    let outcome = trained.and(drawn).and_then(|()| run.publish());
    if let Ok(Outcome { model_step, .. }) = outcome {
        run.last_message = Some(Message::Finished { model_step });
    }
    if run.last_message.is_some() {
        // This job's result stands even if the other workers cannot be reached.
        let _ = workers::exchange(&run.train_state, run.last_message);
    }
    let outcome = outcome?;
    match run.predict_tests(&outcome) {
        Err(_) if job.options.is_stopped() => {
            Err(Error::Stopped { step: run.step, total_steps: job.plan.total_steps })
        }
        predicted => predicted.map(|()| outcome),
    }
}

impl<'a> Run<'a> {
    fn start(
        job: &'a PreparedJob<'a>,
        model: TrainableModel,
        on_progress: &'a mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        let PreparedJob { out, options, plan, description, .. } = job;
        Folder::check_job(out, options, description)?;
        let executor = model.engine.open_executor()?;
        let folder = Folder::claim(out, options, description)?;
        let checkpoint = if options.resume { folder.last_checkpoint(description)? } else { None };
        let train_state = TrainState::start(executor, model, checkpoint.as_ref())?;
        workers::check_agreement(job, &train_state)?;
        let step = train_state.updates();
        let fresh = || LoopState { identity: description.identity.clone(), ..LoopState::default() };
        let state = checkpoint.map_or_else(fresh, |checkpoint| checkpoint.progress);
        log::info!("{}", plan.summary);
        if step > 0 {
            log::info!("resuming after step {step}");
        } else if options.resume {
            log::info!("{} has no checkpoint, so the job starts from the beginning", out.display());
        }

        let meter = ProgressMeter::new(plan.total_steps);
        on_progress(meter.progress(step));
        folder.begin(options, description, &plan.summary, &job.findings())?;
        folder.remove_unused_models(state.best_step())?;
        if let Some(path) = &options.write_batches {
            batch_file::write(path, job)?;
        }
        Ok(Self {
            logs: Logs::open(out, if state.is_reviewed { step } else { step.saturating_sub(1) })?,
            updates: job.updates(step)?,
            saved_step: (step > 0).then_some(step),
            last_message: Some(Message::Failed),
            job,
            on_progress,
            folder,
            train_state,
            meter,
            state,
            step,
        })
    }

    fn train(&mut self) -> Result<(), Error> {
        if !self.state.is_reviewed {
            self.review()?;
        }
        let mut ahead = None;
        while self.step < self.job.plan.total_steps && !self.is_out_of_patience() {
            let launched = match ahead.take() {
                Some(launched) => launched,
                None if self.job.options.is_stopped() => return Err(self.stop()),
                None => self.launch()?,
            };
            // The next update starts before this one is awaited, unless this one's weights are wanted.
            let step = self.step + 1;
            let saves = self.job.plan.saves_after(step, self.meter.unsaved);
            if step < self.job.plan.total_steps
                && !(saves || self.job.plan.evaluates_after(step) || self.job.options.is_stopped())
            {
                ahead = Some(self.launch()?);
            }
            self.wait(launched)?;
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
        if self.job.plan.saves_at_end() {
            self.save()?;
        }
        self.remove_old_checkpoints()
    }

    fn is_out_of_patience(&self) -> bool {
        self.job
            .options
            .patience
            .is_some_and(|patience| self.state.evaluations_without_gain >= patience)
    }

    fn launch(&mut self) -> Result<Launched<'a>, Error> {
        let start = Instant::now();
        self.last_message = None;
        workers::exchange(&self.train_state, Some(Message::Step))?;
        let update = self.updates.next().expect("there is an update for every step")?;
        let (task, examples) = (update.task, update.examples.len());
        let learning_rate = self.job.plan.learning_rate(self.train_state.updates() + 1);
        let pending = self.train_state.step_for(&task.head, &update.batches(), learning_rate)?;
        self.last_message = Some(Message::Failed);
        Ok(Launched { pending, task, learning_rate, examples, duration: start.elapsed() })
    }

    fn wait(&mut self, launched: Launched<'_>) -> Result<(), Error> {
        let Launched { pending, task, learning_rate, examples, duration } = launched;
        let start = Instant::now();
        let report = pending.wait()?;
        // One engine works in the launch and another in the wait, so a step's time is that of both.
        let (duration, loss) = (duration + start.elapsed(), f64::from(report.loss));
        let name = &task.head.name;
        let first_loss = *self.state.first_losses.entry(name.clone()).or_insert(loss);
        if loss > DIVERGENCE_FACTOR * first_loss.abs().max(1.0) {
            return Err(Error::Diverged { step: report.step, first_loss, loss });
        }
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
        self.meter.push(Measurement { loss, learning_rate, examples, duration });
        (self.on_progress)(self.meter.progress(self.step));
        Ok(())
    }

    /// Evaluates and logs the last step, if it is due for that.
    fn review(&mut self) -> Result<(), Error> {
        if self.job.plan.evaluates_after(self.step) {
            let scores = self.evaluate()?;
            self.log(scores)?;
            self.logs.draw_chart()?;
        } else if self.job.plan.logs_after(self.step) {
            self.log(BTreeMap::new())?;
        }
        self.state.is_reviewed = true;
        Ok(())
    }

    fn evaluate(&mut self) -> Result<BTreeMap<String, f64>, Error> {
        let (step, progress) = (self.step, self.meter.progress(self.step));
        let mut on_progress = |done, total| {
            (self.on_progress)(Progress { predicting: Some((done, total)), ..progress })
        };
        let evaluation = match self.job.evaluate(&self.train_state, &mut on_progress) {
            // The model refuses to run once the flag is set.
            Err(_) if self.job.options.is_stopped() => return Err(self.stop()),
            evaluation => evaluation?,
        };
        let is_best = self.state.rank(step, evaluation.clone());
        let scores = evaluation.scores.iter().map(|(name, score)| format!("{name} {score:.2}"));
        let remark = if is_best { " (the best so far)" } else { "" };
        log::info!("step {step}: dev {}{remark}", Vec::from_iter(scores).join(", "));
        if is_best {
            let tuned = |head: &str| self.job.tuned_config(&evaluation, head);
            self.train_state.save_model(&self.folder.best_model(step), tuned)?;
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
            loss: unlogged.loss_sum / unlogged.steps as f64,
            learning_rate: self.job.plan.learning_rate(self.step),
            gradient_norm: unlogged.gradient_norm_sum / unlogged.steps as f64,
            examples_per_second: unlogged.examples as f64 / unlogged.seconds,
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            dev,
        })
    }

    fn save(&mut self) -> Result<(), Error> {
        if self.step > self.saved_step.unwrap_or(0) {
            self.logs.sync()?;
            self.train_state.save(self.folder.checkpoint(self.step), &self.state)?;
            self.saved_step = Some(self.step);
            self.meter.unsaved = Duration::ZERO;
            self.logs.draw_chart()?;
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
    fn publish(&self) -> Result<Outcome, Error> {
        let Self { folder, train_state, state, step, .. } = self;
        let model = match &state.best {
            Some(best) => {
                save_json(folder.path(folder::METRICS), &best.evaluation.report)?;
                folder.publish_best_model(best.step)?
            }
            None => folder.publish_model(|dir| train_state.save_model(dir, |_| None))?,
        };
        Ok(Outcome {
            model,
            steps: *step,
            stopped_early: *step < self.job.plan.total_steps,
            model_step: state.best_step().unwrap_or(*step),
            dev: state.best.as_ref().map(|best| best.evaluation.report.clone()),
            is_chief: true,
        })
    }

    /// Has the saved model predict each task's test data, on the training device.
    fn predict_tests(&mut self, outcome: &Outcome) -> Result<(), Error> {
        let (job, state, dir) = (self.job, &self.train_state, &outcome.model);
        if job.tasks.iter().all(|task| task.predict.is_none()) {
            return Ok(());
        }
        let is_last = outcome.model_step == outcome.steps;
        let weights =
            if is_last { state.evaluated_weights() } else { state.load_saved_weights(dir)? };
        let saved = SavedModel { state, dir, weights };
        let progress = ProgressMeter::new(job.plan.total_steps).progress(outcome.steps);
        for task in &job.tasks {
            let Some(predict) = &task.predict else { continue };
            let mut out = self.folder.path(folder::TEST);
            out.extend(job.is_multi_task().then_some(&task.head.name));
            predict(&saved, &out, &mut |done, total| {
                (self.on_progress)(Progress { predicting: Some((done, total)), ..progress })
            })?;
            log::info!("wrote the predictions for the test data in {}", out.display());
        }
        Ok(())
    }
}
