//! How far a job has come, and how fast it goes.

use std::collections::VecDeque;
use std::time::Duration;

/// The loss and the speed are taken over this many of the latest steps.
const RECENT_STEPS: usize = 20;

/// A job's state. It is reported before the first step, after each, and during evaluations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The updates that are done.
    pub step: u64,
    /// The updates of the whole job.
    pub total_steps: u64,
    /// The mean loss of the latest steps, once there is one.
    pub loss: Option<f64>,
    /// The last step's learning rate.
    pub learning_rate: f64,
    /// The speed of the latest steps, leaving out any that had to compile a program. It is 0 if no other is left.
    pub examples_per_second: f64,
    /// The time that the remaining steps would take at that speed.
    pub time_left: Option<Duration>,
    /// During an evaluation or the test predictions: the items that are done, and their total.
    pub predicting: Option<(usize, usize)>,
}

/// What one update took and gave.
pub(super) struct Measurement {
    pub loss: f64,
    pub learning_rate: f64,
    pub examples: usize,
    pub duration: Duration,
    pub has_compiled: bool,
}

pub(super) struct ProgressMeter {
    total_steps: u64,
    recent: VecDeque<Measurement>,
    /// The training time since the last checkpoint.
    pub unsaved: Duration,
}

impl ProgressMeter {
    pub fn new(total_steps: u64) -> Self {
        Self { total_steps, recent: VecDeque::new(), unsaved: Duration::ZERO }
    }

    pub fn push(&mut self, measurement: Measurement) {
        self.unsaved += measurement.duration;
        self.recent.push_back(measurement);
        if self.recent.len() > RECENT_STEPS {
            self.recent.pop_front();
        }
    }

    pub fn progress(&self, step: u64) -> Progress {
        let progress = Progress { step, total_steps: self.total_steps, ..Progress::default() };
        let Some(last) = self.recent.back() else { return progress };
        let loss = self.recent.iter().map(|step| step.loss).sum::<f64>() / self.recent.len() as f64;
        let progress = Progress { loss: Some(loss), learning_rate: last.learning_rate, ..progress };
        let mut timed = Vec::from_iter(self.recent.iter().filter(|step| !step.has_compiled));
        if timed.is_empty() {
            return progress;
        }
        // The median, because a step that ran while the next one compiled seems to take no time.
        timed.sort_unstable_by_key(|step| step.duration);
        let seconds = timed[timed.len() / 2].duration.as_secs_f64();
        let examples = timed.iter().map(|step| step.examples as f64).sum::<f64>();
        let steps_left = self.total_steps.saturating_sub(step) as f64;
        Progress {
            examples_per_second: examples / timed.len() as f64 / seconds,
            time_left: Duration::try_from_secs_f64(seconds * steps_left).ok(),
            ..progress
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_speed_and_the_estimate_leave_out_steps_that_compiled() {
        let mut meter = ProgressMeter::new(10);
        let mut after = |step, seconds, has_compiled| {
            let duration = Duration::from_secs(seconds);
            meter.push(Measurement {
                loss: 1.0,
                learning_rate: 0.1,
                examples: 8,
                duration,
                has_compiled,
            });
            let Progress { examples_per_second, time_left, .. } = meter.progress(step);
            (examples_per_second, time_left.map(|time| time.as_secs()))
        };
        assert_eq!(after(1, 60, true), (0.0, None));
        assert_eq!(after(2, 2, false), (4.0, Some(16)));
        assert_eq!(after(3, 60, true), (4.0, Some(14)));
    }
}
