//! How the learning rate changes over a job.

use std::fmt::Debug;

use serde::Serialize;

/// A course for the learning rate, other than those of [`Schedule`].
pub trait CustomSchedule: Debug + Send + Sync {
    /// Names it and its settings. A job resumes only under the same name.
    fn name(&self) -> String;

    /// The share of the full rate to use after `done` of `total` updates, the first `warmup` of which warm up.
    fn factor(&self, done: u64, warmup: u64, total: u64) -> f64;
}

/// What follows the warm-up, in which the learning rate rises from 0 in a straight line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Schedule {
    /// A straight line from the full rate to 0.
    #[default]
    Linear,
    /// A straight line to 0 that began at step 0, so the rate drops after the warm-up, as in BERT's script.
    Triangular,
    /// The full rate.
    Constant,
}

impl Schedule {
    /// The share of the full rate to use after `done` of `total` updates.
    pub fn factor(self, done: u64, warmup: u64, total: u64) -> f64 {
        let share_left =
            |start| total.saturating_sub(done) as f64 / total.saturating_sub(start).max(1) as f64;
        match self {
            _ if done < warmup => done as f64 / warmup as f64,
            Self::Linear => share_left(warmup),
            Self::Triangular => share_left(0),
            Self::Constant => 1.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn factors_are_those_of_transformers_and_of_berts_script() {
        let factors = |schedule: Schedule| {
            [0, 5, 10, 55, 100, 101].map(|done| schedule.factor(done, 10, 100))
        };
        assert_eq!(factors(Schedule::Linear), [0.0, 0.5, 1.0, 0.5, 0.0, 0.0]);
        assert_eq!(factors(Schedule::Triangular), [0.0, 0.5, 0.9, 0.45, 0.0, 0.0]);
        assert_eq!(factors(Schedule::Constant), [0.0, 0.5, 1.0, 1.0, 1.0, 1.0]);
        assert_eq!(Schedule::Linear.factor(0, 0, 1), 1.0);
    }
}
