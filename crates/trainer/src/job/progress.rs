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
    /// The speed of the latest steps.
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
        let mean = |of: fn(&Measurement) -> f64| {
            self.recent.iter().map(of).sum::<f64>() / self.recent.len() as f64
        };
        // The median, because a step that compiles takes many times as long as the rest.
        let mut durations = Vec::from_iter(self.recent.iter().map(|step| step.duration));
        durations.sort_unstable();
        let seconds = durations[(durations.len() - 1) / 2].as_secs_f64();
        Progress {
            loss: Some(mean(|step| step.loss)),
            learning_rate: last.learning_rate,
            examples_per_second: mean(|step| step.examples as f64) / seconds,
            time_left: Duration::try_from_secs_f64(
                seconds * self.total_steps.saturating_sub(step) as f64,
            )
            .ok(),
            ..progress
        }
    }
}
