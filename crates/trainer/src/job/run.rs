//! The loop.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::crew::{self, Order};
use super::folder::Folder;
use super::plan::Plan;
use super::progress::{Measurement, Meter};
use super::state::State;
use super::{Evaluator, Progress};
use crate::logs::{Entry, Logs};
use crate::step::PendingStep;
use crate::{Batches, Error, Trainer, TrainingOptions};

/// Layer norms can keep a ruined model's loss finite for ever. One that is this many times the
/// first step's, or than 1 if that is more, counts as infinite.
const DIVERGENCE_FACTOR: f64 = 1e4;

pub(super) struct Run<'a, E> {
    pub options: &'a TrainingOptions,
    pub evaluator: Option<&'a dyn Evaluator<E>>,
    pub head_config: Value,
    pub on_progress: &'a mut dyn FnMut(Progress),
    pub plan: Plan,
    pub folder: Folder,
    pub trainer: Trainer,
    pub batches: Batches,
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
    learning_rate: f64,
    examples: usize,
    duration: Duration,
}

impl<E: From<Error>> Run<'_, E> {
    pub fn train(&mut self) -> Result<(), E> {
        if !self.state.is_reviewed {
            self.review()?;
        }
        let mut ahead = None;
        while self.step < self.plan.total_steps && !self.is_out_of_patience() {
            let launched = match ahead.take() {
                Some(launched) => launched,
                None if self.options.is_stopped() => return Err(self.stop().into()),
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
        Ok(self.remove_old_checkpoints()?)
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
        let examples = self.batches.next().expect("there is a batch for every step")?;
        let learning_rate = self.plan.learning_rate(self.trainer.steps_done() + 1);
        let pending = self
            .trainer
            .learner
            .step(&Vec::from_iter(examples.chunks(self.plan.batch_size)), learning_rate)?;
        self.ending = Some(Order::Failed);
        Ok(Launched { pending, learning_rate, examples: examples.len(), duration: start.elapsed() })
    }

    fn wait(&mut self, launched: Launched) -> Result<(), Error> {
        let Launched { pending, learning_rate, examples, duration } = launched;
        let start = Instant::now();
        let report = pending.wait()?;
        // One engine works in the launch and another in the wait, so a step's time is that of both.
        let (duration, loss) = (duration + start.elapsed(), f64::from(report.loss));
        let first_loss = *self.state.first_loss.get_or_insert(loss);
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
        self.meter.push(Measurement { loss, learning_rate, examples, duration });
        (self.on_progress)(self.meter.progress(self.step));
        Ok(())
    }

    /// Evaluates and logs the last step, if it is due for that.
    fn review(&mut self) -> Result<(), E> {
        if let Some(evaluator) = self.evaluator.filter(|_| self.plan.evaluates_after(self.step)) {
            let scores = self.evaluate(evaluator)?;
            self.log(scores)?;
            self.logs.draw_chart()?;
        } else if self.plan.logs_after(self.step) {
            self.log(BTreeMap::new())?;
        }
        self.state.is_reviewed = true;
        Ok(())
    }

    fn evaluate(&mut self, evaluator: &dyn Evaluator<E>) -> Result<BTreeMap<String, f64>, E> {
        let (step, progress) = (self.step, self.meter.progress(self.step));
        let mut on_progress = |done, total| {
            (self.on_progress)(Progress { predicting: Some((done, total)), ..progress });
            !self.options.is_stopped()
        };
        let Some(evaluation) = evaluator.evaluate(&self.trainer, &mut on_progress)? else {
            return Err(self.stop().into());
        };
        let (scores, head_config) = (evaluation.scores.clone(), evaluation.head_config.clone());
        let is_best = self.state.rank(step, evaluation);
        let listed =
            Vec::from_iter(scores.iter().map(|(name, score)| format!("{name} {score:.2}")));
        log::info!(
            "step {step}: dev {}{}",
            listed.join(", "),
            if is_best { " (the best so far)" } else { "" }
        );
        if is_best {
            self.trainer.save_model(&self.folder.best_model(step), &head_config)?;
            self.folder.remove_unused_models(Some(step))?;
        }
        Ok(scores)
    }

    fn log(&mut self, dev: BTreeMap<String, f64>) -> Result<(), Error> {
        let unlogged = std::mem::take(&mut self.state.unlogged);
        if unlogged.steps == 0 {
            return Ok(());
        }
        self.logs.push(Entry {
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
