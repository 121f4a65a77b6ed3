//! The options as numbers of steps, once the number of examples is known.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::mix::{self, Mix};
use crate::options::MAX_STEPS;
use crate::{Error, TrainingOptions};

/// With no interval set, a kill loses this much work at most.
const SAVE_PERIOD: Duration = Duration::from_secs(600);
const TIMED_CHECKPOINTS_KEPT: usize = 2;
/// Absorbs the error of products such as 1.1 × 10, before they are rounded to whole steps.
const ROUNDING_SLACK: f64 = 1e-6;

#[derive(Debug)]
pub(super) struct Plan {
    pub total_steps: u64,
    pub checkpoints_kept: usize,
    /// The examples and the steps, in a line for people to read.
    pub summary: String,
    /// The job as it was first planned, and then each extension of it.
    pub stages: Vec<Stage>,
    options: TrainingOptions,
    steps_per_epoch: u64,
    // In these three, 0 is never.
    log_steps: u64,
    eval_steps: Option<u64>,
    save_steps: Option<u64>,
}

/// Steps that were planned at one time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stage {
    /// The step after which they were planned. From there on, the learning rate reckons with them.
    pub after_step: u64,
    /// Each task's number of these steps.
    pub quotas: Vec<u64>,
}

/// One task's part of the plan.
#[derive(Debug)]
pub(super) struct Quota {
    name: String,
    pub mix: Mix,
    example_count: usize,
    pub batch_size: usize,
    /// The examples in one update, over all its accumulation steps.
    pub update_size: usize,
    /// The updates in one pass over its examples.
    pub steps_per_epoch: u64,
}

impl Quota {
    pub fn new(name: &str, mix: Mix, example_count: usize, options: &TrainingOptions) -> Self {
        let batch_size = mix.batch_size.unwrap_or(options.batch_size);
        let update_size = batch_size.saturating_mul(options.accumulation_steps);
        let steps_per_epoch = example_count.div_ceil(update_size) as u64;
        Self { name: name.to_owned(), mix, example_count, batch_size, update_size, steps_per_epoch }
    }
}

impl Plan {
    /// Plans a job of these `tasks`.
    pub fn new(options: &TrainingOptions, tasks: &[&Quota], has_dev: bool) -> Result<Self, Error> {
        let (quotas, steps_per_epoch) = Self::count_steps(options, tasks);
        let total_steps = quotas.iter().fold(0, |total: u64, &quota| total.saturating_add(quota));
        let most_epochs = format!("at most {}", MAX_STEPS / steps_per_epoch);
        Error::unless(total_steps <= MAX_STEPS, "epochs", options.epochs, most_epochs)?;
        let mut summary = String::new();
        for (task, &steps) in tasks.iter().zip(&quotas) {
            let Quota { name, example_count, update_size, .. } = task;
            let is_enough = steps > 0 || options.max_steps == Some(0);
            let value = format!("too small for {name} to get a step");
            Error::unless(is_enough, "ratio", value, "more, or train for longer")?;
            let filled = *example_count as f64 / task.steps_per_epoch as f64;
            if 2.0 * filled < *update_size.min(example_count) as f64 {
                log::warn!(
                    "{name}: a batch holds {filled:.1} examples on average, and not {update_size}, because so many texts \
                     repeat and none may occur twice in a batch"
                );
            }
            summary += &match tasks.len() {
                1 => format!("{example_count} examples, {update_size} a step; "),
                _ => format!("{name}: {example_count} examples, {steps} steps of {update_size}; "),
            };
        }

        let interval = |ratio: f64| if ratio > 0.0 { share(ratio, total_steps).max(1) } else { 0 };
        let warmup_steps = warmup_steps(options, total_steps);
        if warmup_steps > total_steps && total_steps > 0 {
            log::warn!(
                "the job ends after {total_steps} steps, within its warm-up of {warmup_steps}"
            );
        }
        summary +=
            &format!("{total_steps} steps, {steps_per_epoch} an epoch, {warmup_steps} of warm-up");
        let save_steps =
            options.save_ratio.map(interval).or(options.save_steps.within(total_steps));
        let kept = if save_steps.is_some() { usize::MAX } else { TIMED_CHECKPOINTS_KEPT };
        Ok(Self {
            total_steps,
            checkpoints_kept: options.keep_checkpoints.unwrap_or(kept),
            summary,
            options: options.clone(),
            steps_per_epoch,
            stages: vec![Stage { after_step: 0, quotas }],
            log_steps: options
                .log_ratio
                .map(interval)
                .or(options.log_steps.within(total_steps))
                .unwrap_or(0),
            eval_steps: has_dev
                .then(|| options.eval_steps.within(total_steps).unwrap_or(steps_per_epoch)),
            save_steps,
        })
    }

    /// Each task's steps under these `options`, and the steps of all of them in an epoch.
    pub fn count_steps(options: &TrainingOptions, tasks: &[&Quota]) -> (Vec<u64>, u64) {
        let first = |is: fn(Mix) -> bool| tasks.iter().position(|task| is(task.mix));
        let reference =
            &tasks[first(|mix| mix.reference).or(first(|mix| !mix.auxiliary)).unwrap_or(0)];
        let epoch = reference.steps_per_epoch.max(1) as f64;
        let ratios = Vec::from_iter(tasks.iter().map(|task| task.mix.ratio));
        let quotas = match (options.max_steps, &ratios[..]) {
            (Some(total), _) => mix::apportion(total, &ratios),
            (None, [ratio]) => {
                vec![(options.epochs * ratio * epoch - ROUNDING_SLACK).ceil().max(1.0) as u64]
            }
            (None, _) => ratios
                .iter()
                .map(|ratio| (options.epochs * ratio * epoch + ROUNDING_SLACK) as u64)
                .collect(),
        };
        (quotas, (ratios.iter().sum::<f64>() * epoch).round().max(1.0) as u64)
    }

    /// Keeps the `earlier` stages of a job that resumes after `step`, so that each task goes on
    /// from its place in its data. Any steps beyond them are shared out by these `ratios`.
    pub fn continue_from(&mut self, mut earlier: Vec<Stage>, step: u64, ratios: &[f64]) {
        let added = self.total_steps - total_of(&earlier);
        if added > 0 {
            earlier.push(Stage { after_step: step, quotas: mix::apportion(added, ratios) });
        }
        self.stages = earlier;
    }

    /// The rate of update number `step`, counted from 1.
    pub fn learning_rate(&self, step: u64) -> f64 {
        let known = self.stages.iter().take_while(|stage| stage.after_step < step).count();
        let (options, total) = (&self.options, total_of(&self.stages[..known]));
        let warmup = warmup_steps(options, total);
        let factor = match &options.custom_schedule {
            Some(schedule) => schedule.factor(step - 1, warmup, total),
            None => options.schedule.factor(step - 1, warmup, total),
        };
        options.learning_rate * factor
    }

    /// What adding steps after `step`, which is above 0, does to the learning rate.
    pub fn describe_extension(&self, step: u64) -> String {
        let (total, warmup) = (self.total_steps, warmup_steps(&self.options, self.total_steps));
        let [last, next, end] = [step, step + 1, total].map(|step| self.learning_rate(step));
        let warming = match step < warmup {
            true => format!(", warms up until step {warmup},"),
            false => String::new(),
        };
        format!(
            "the learning rate now follows the schedule of a job of {total} steps: it was \
             {last:.2e} at step {step}, is {next:.2e} at the next{warming} and ends at {end:.2e}"
        )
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

/// The number of steps in these stages.
pub(super) fn total_of(stages: &[Stage]) -> u64 {
    stages.iter().flat_map(|stage| &stage.quotas).sum()
}

fn share(ratio: f64, total_steps: u64) -> u64 {
    (ratio * total_steps as f64 + ROUNDING_SLACK) as u64
}

fn warmup_steps(options: &TrainingOptions, total_steps: u64) -> u64 {
    options.warmup_steps.within(total_steps).unwrap_or(share(options.warmup_ratio, total_steps))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(options: TrainingOptions, example_count: usize) -> Plan {
        let options = options.batch_size(4);
        let task = Quota::new("only", Mix::new(), example_count, &options);
        Plan::new(&options, &[&task], true).unwrap()
    }

    #[test]
    fn quotas_follow_the_reference_task_and_none_may_be_empty() {
        let options = TrainingOptions::new().epochs(2.0).batch_size(10);
        let quotas = |second: Mix| {
            let a = Quota::new("a", Mix::new(), 1000, &options);
            let b = Quota::new("b", second, 70, &options);
            let plan = Plan::new(&options, &[&a, &b], false)?;
            Ok::<_, Error>((plan.stages[0].quotas[0], plan.stages[0].quotas[1], plan.total_steps))
        };
        assert_eq!(quotas(Mix::new().ratio(0.5)).unwrap(), (200, 100, 300));
        assert_eq!(quotas(Mix::new().reference(true).batch_size(7)).unwrap(), (20, 20, 40));
        assert!(
            quotas(Mix::new().ratio(0.001))
                .unwrap_err()
                .to_string()
                .contains("for b to get a step")
        );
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
