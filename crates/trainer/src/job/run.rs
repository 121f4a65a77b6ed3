//! The loop.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use super::Progress;
use super::crew::{self, Order};
use super::folder::Folder;
use super::plan::{Plan, Updates};
use super::progress::{Measurement, Meter};
use super::roster::Roster;
use super::state::State;
use crate::logs::{Entry, Logs};
use crate::step::PendingStep;
use crate::{Error, Trainer, TrainingOptions};

/// Layer norms can keep a ruined model's loss finite for ever. One that is this many times its
/// task's first, or than 1 if that is more, counts as infinite.
const DIVERGENCE_FACTOR: f64 = 1e4;

pub(super) struct Run<'a> {
    pub options: &'a TrainingOptions,
    pub roster: &'a Roster,
    pub on_progress: &'a mut dyn FnMut(Progress),
    pub plan: Plan,
    pub folder: Folder,
    pub trainer: Trainer,
    pub updates: Updates,
    pub logs: Logs,
    pub meter: Meter,
    pub state: State,
    /// The updates that have been awaited. The learner may be one ahead.
    pub step: u64,
    pub saved_step: Option<u64>,
    /// What to tell the other workers if the job ended now. Within an update they are not listening.
    pub ending: Option<Order>,
}

struct Launched {
    pending: PendingStep,
    task: usize,
    learning_rate: f64,
    examples: usize,
    duration: Duration,
}

impl Run<'_> {
    pub fn train(&mut self) -> Result<(), Error> {
        if !self.state.is_reviewed {
            self.review()?;
        }
        let mut ahead = None;
        while self.step < self.plan.total_steps && !self.is_out_of_patience() {
            let launched = match ahead.take() {
                Some(launched) => launched,
                None if self.options.is_stopped() => return Err(self.stop()),
                None => self.launch()?,
            };
            // The next update starts before this one is awaited, unless this one's weights are wanted.
            let step = self.step + 1;
            let saves = self.plan.saves_after(step, self.meter.unsaved);
            if step < self.plan.total_steps
                && !(saves || self.plan.evaluates_after(step) || self.options.is_stopped())
            {
                ahead = Some(self.launch()?);
            }
            self.wait(launched)?;
            self.review()?;
            if saves {
                self.save()?;
            }
        }
        if self.step < self.plan.total_steps {
            log::info!(
                "ending early: no gain in {} evaluations",
                self.state.evaluations_without_gain
            );
        }
        if self.plan.saves_at_end() {
            self.save()?;
        }
        self.remove_old_checkpoints()
    }

    fn is_out_of_patience(&self) -> bool {
        self.options
            .patience
            .is_some_and(|patience| self.state.evaluations_without_gain >= patience)
    }

    fn launch(&mut self) -> Result<Launched, Error> {
        let start = Instant::now();
        self.ending = None;
        crew::give(Order::Step, &self.trainer)?;
        let update = self.updates.next().expect("there is an update for every step")?;
        let learning_rate = self.plan.learning_rate(self.trainer.steps_done() + 1);
        let pending =
            self.trainer.learner.step_for(update.task, &update.batches(), learning_rate)?;
        self.ending = Some(Order::Failed);
        Ok(Launched {
            pending,
            task: update.task,
            learning_rate,
            examples: update.examples.len(),
            duration: start.elapsed(),
        })
    }

    fn wait(&mut self, launched: Launched) -> Result<(), Error> {
        let Launched { pending, task, learning_rate, examples, duration } = launched;
        let start = Instant::now();
        let report = pending.wait()?;
        // One engine works in the launch and another in the wait, so a step's time is that of both.
        let (duration, loss) = (duration + start.elapsed(), f64::from(report.loss));
        let name = &self.roster.0[task].name;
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
        if self.plan.evaluates_after(self.step) {
            let scores = self.evaluate()?;
            self.log(scores)?;
            self.logs.draw_chart()?;
        } else if self.plan.logs_after(self.step) {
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
        let evaluation = match self.roster.evaluate(&self.trainer, self.options, &mut on_progress) {
            // The model refuses to run once the flag is set.
            Err(_) if self.options.is_stopped() => return Err(self.stop()),
            evaluation => evaluation?,
        };
        let (scores, configs) =
            (evaluation.scores.clone(), self.roster.head_configs(&self.trainer, Some(&evaluation)));
        let is_best = self.state.rank(step, evaluation);
        let listed =
            Vec::from_iter(scores.iter().map(|(name, score)| format!("{name} {score:.2}")));
        log::info!(
            "step {step}: dev {}{}",
            listed.join(", "),
            if is_best { " (the best so far)" } else { "" }
        );
        if is_best {
            self.trainer.save_model(&self.folder.best_model(step), &configs)?;
            self.folder.remove_unused_models(Some(step))?;
        }
        Ok(scores)
    }

    fn log(&mut self, dev: BTreeMap<String, f64>) -> Result<(), Error> {
        let unlogged = std::mem::take(&mut self.state.unlogged);
        if unlogged.steps == 0 {
            return Ok(());
        }
        let mut tasks = BTreeMap::from_iter(
            unlogged.tasks.iter().map(|(name, sums)| (name.clone(), sums.means())),
        );
        let only = if self.roster.is_mixed() { None } else { tasks.pop_first() };
        self.logs.push(Entry {
            accuracy: only.and_then(|(_, task)| task.accuracy),
            tasks,
            step: self.step,
            epoch: self.plan.epoch(self.step),
            loss: unlogged.loss_sum / unlogged.steps as f64,
            learning_rate: self.plan.learning_rate(self.step),
            gradient_norm: unlogged.gradient_norm_sum / unlogged.steps as f64,
            examples_per_second: unlogged.examples as f64 / unlogged.seconds,
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            dev,
        })
    }

    fn save(&mut self) -> Result<(), Error> {
        if self.step > self.saved_step.unwrap_or(0) {
            self.logs.sync()?;
            self.trainer.learner.save(self.folder.checkpoint(self.step), &self.state)?;
            self.saved_step = Some(self.step);
            self.meter.unsaved = Duration::ZERO;
            self.logs.draw_chart()?;
        }
        Ok(())
    }

    fn remove_old_checkpoints(&self) -> Result<(), Error> {
        self.folder.keep_last_checkpoints(self.plan.checkpoints_kept)?;
        self.folder.remove_unused_models(self.state.best_step())
    }

    fn stop(&mut self) -> Error {
        if let Err(error) = self.save().and_then(|()| self.remove_old_checkpoints()) {
            return error;
        }
        self.ending = Some(Order::Stopped);
        Error::Stopped { step: self.step, total_steps: self.plan.total_steps }
    }
}
