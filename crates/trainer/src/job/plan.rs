//! The options as numbers of steps, once the number of examples is known.

use std::fmt;
use std::time::Duration;

use crate::options::MAX_STEPS;
use crate::{Batches, Error, Examples, Schedule, TrainingOptions};

/// With no interval set, a kill loses this much work at most.
const SAVE_PERIOD: Duration = Duration::from_secs(600);
const TIMED_CHECKPOINTS_KEPT: usize = 2;
/// Absorbs the error of products such as 1.1 × 10, before they are rounded to whole steps.
const ROUNDING_SLACK: f64 = 1e-6;

#[derive(Debug)]
pub(super) struct Plan {
    pub total_steps: u64,
    pub batch_size: usize,
    pub checkpoints_kept: usize,
    example_count: usize,
    update_size: usize,
    seed: Option<u64>,
    steps_per_epoch: u64,
    warmup_steps: u64,
    learning_rate: f64,
    schedule: Schedule,
    // In these three, 0 is never.
    log_steps: u64,
    eval_steps: Option<u64>,
    save_steps: Option<u64>,
}

impl Plan {
    pub fn new(
        options: &TrainingOptions,
        example_count: usize,
        has_dev: bool,
    ) -> Result<Self, Error> {
        let update_size = options.batch_size.saturating_mul(options.accumulation_steps);
        let steps_per_epoch = example_count.div_ceil(update_size).max(1) as u64;
        let by_epochs =
            (options.epochs * steps_per_epoch as f64 - ROUNDING_SLACK).ceil().max(1.0) as u64;
        let total_steps = options.max_steps.unwrap_or(by_epochs);
        Error::unless(
            total_steps <= MAX_STEPS,
            "epochs",
            options.epochs,
            format!("at most {}", MAX_STEPS / steps_per_epoch),
        )?;

        let share = |ratio: f64| (ratio * total_steps as f64 + ROUNDING_SLACK) as u64;
        let interval = |ratio: f64| if ratio > 0.0 { share(ratio).max(1) } else { 0 };
        let warmup_steps = options.warmup_steps.unwrap_or(share(options.warmup_ratio));
        if warmup_steps > total_steps && total_steps > 0 {
            log::warn!(
                "the job ends after {total_steps} steps, within its warm-up of {warmup_steps}"
            );
        }
        let save_steps = options.save_ratio.map(interval).or(options.save_steps);
        let kept = if save_steps.is_some() { usize::MAX } else { TIMED_CHECKPOINTS_KEPT };
        Ok(Self {
            total_steps,
            batch_size: options.batch_size,
            checkpoints_kept: options.keep_checkpoints.unwrap_or(kept),
            example_count,
            update_size,
            seed: options.shuffle.then_some(options.seed),
            steps_per_epoch,
            warmup_steps,
            learning_rate: options.learning_rate,
            schedule: options.schedule,
            log_steps: options.log_ratio.map_or(options.log_steps, interval),
            eval_steps: has_dev.then(|| options.eval_steps.unwrap_or(steps_per_epoch)),
            save_steps,
        })
    }

    /// The examples of each update after the first `done`.
    pub fn updates(&self, examples: &Examples, done: u64) -> Result<Batches, Error> {
        examples.batches(self.update_size, self.seed, done..self.total_steps)
    }

    /// The rate of update number `step`, counted from 1.
    pub fn learning_rate(&self, step: u64) -> f64 {
        self.learning_rate * self.schedule.factor(step - 1, self.warmup_steps, self.total_steps)
    }

    pub fn epoch(&self, step: u64) -> f64 {
        step as f64 / self.steps_per_epoch as f64
    }

    pub fn logs_after(&self, step: u64) -> bool {
        self.is_due(step, self.log_steps)
    }

    pub fn evaluates_after(&self, step: u64) -> bool {
        self.eval_steps.is_some_and(|interval| self.is_due(step, interval))
    }

    /// Whether a checkpoint follows `step`, when this much time has been trained since the last.
    pub fn saves_after(&self, step: u64, unsaved: Duration) -> bool {
        self.save_steps.map_or(unsaved >= SAVE_PERIOD, |interval| step.is_multiple_of(interval))
    }

    pub fn saves_at_end(&self) -> bool {
        self.save_steps != Some(0)
    }

    fn is_due(&self, step: u64, interval: u64) -> bool {
        step == self.total_steps || step > 0 && step.is_multiple_of(interval)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { example_count, update_size, steps_per_epoch, total_steps, warmup_steps, .. } =
            self;
        write!(
            f,
            "{example_count} examples, {update_size} a step; {total_steps} steps, {steps_per_epoch} an epoch, \
             {warmup_steps} of warm-up"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(options: TrainingOptions, example_count: usize) -> Plan {
        Plan::new(&options.batch_size(4), example_count, true).unwrap()
    }

    #[test]
    fn epochs_may_be_fractional_and_count_the_short_last_update() {
        let steps = |epochs, count| plan(TrainingOptions::new().epochs(epochs), count).total_steps;
        assert_eq!(
            [steps(1.0, 41), steps(1.1, 40), steps(2.5, 12), steps(1e-9, 1)],
            [11, 11, 8, 1]
        );
        assert_eq!(
            plan(TrainingOptions::new().epochs(2.0).accumulation_steps(3), 41).total_steps,
            8
        );
        assert_eq!(plan(TrainingOptions::new().epochs(2.0).max_steps(5), 41).total_steps, 5);
    }

    #[test]
    fn ratios_become_steps() {
        let plan = plan(
            TrainingOptions::new().max_steps(100).warmup_ratio(0.29).log_ratio(0.3).save_ratio(0.0),
            160,
        );
        let steps_where =
            |is_due: &dyn Fn(u64) -> bool| Vec::from_iter((1..=100).filter(|&step| is_due(step)));
        assert_eq!((plan.learning_rate(1), plan.learning_rate(30)), (0.0, 5e-5));
        assert_eq!(steps_where(&|step| plan.logs_after(step)), [30, 60, 90, 100]);
        assert_eq!(steps_where(&|step| plan.evaluates_after(step)), [40, 80, 100]);
        assert!(steps_where(&|step| plan.saves_after(step, Duration::MAX)).is_empty());
    }

    #[test]
    fn with_no_interval_checkpoints_go_by_the_clock() {
        let plan = plan(TrainingOptions::new(), 160);
        assert_eq!(
            [599, 600].map(|seconds| plan.saves_after(7, Duration::from_secs(seconds))),
            [false, true]
        );
    }
}
