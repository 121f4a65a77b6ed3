//! How several tasks share a job's steps. Checkpoints rely on the draw, so it never changes.

use serde::Serialize;

use crate::Error;
use crate::input::Shuffle;

/// A task's part in a job of several.
#[derive(Clone, Copy, Debug, Serialize)]
#[must_use]
pub struct Mix {
    pub(super) ratio: f64,
    pub(super) auxiliary: bool,
    pub(super) reference: bool,
    pub(super) batch_size: Option<usize>,
}

impl Default for Mix {
    fn default() -> Self {
        Self { ratio: 1.0, auxiliary: false, reference: false, batch_size: None }
    }
}

impl Mix {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The task's steps in an epoch, divided by the batches in the reference task's data. The default is 1.
    pub fn ratio(self, ratio: f64) -> Self {
        Self { ratio, ..self }
    }

    /// Whether the task only helps the others, and so has no say in which model is the best.
    pub fn auxiliary(self, auxiliary: bool) -> Self {
        Self { auxiliary, ..self }
    }

    /// Makes this the task whose data measures an epoch, in place of the first that is not auxiliary.
    pub fn reference(self, reference: bool) -> Self {
        Self { reference, ..self }
    }

    /// The task's own batch size, in place of the job's.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size: Some(batch_size), ..self }
    }

    pub(super) fn check_all(mixes: &[Self]) -> Result<(), Error> {
        for Self { ratio, batch_size, .. } in mixes {
            Error::unless(*ratio > 0.0 && ratio.is_finite(), "ratio", ratio, "a number above 0")?;
            Error::unless(*batch_size != Some(0), "batch_size", 0, "1 or more")?;
        }
        let references = mixes.iter().filter(|mix| mix.reference).count();
        Error::unless(references < 2, "the number of reference tasks", references, "1")?;
        let has_target = mixes.iter().any(|mix| !mix.auxiliary);
        Error::unless(has_target, "the number of tasks that are not auxiliary", 0, "1 or more")
    }
}

/// Whole numbers in these `ratios` that add up to `total`.
pub(super) fn apportion(total: u64, ratios: &[f64]) -> Vec<u64> {
    let (sum, mut so_far, mut given) = (ratios.iter().sum::<f64>(), 0.0, 0);
    let share = |ratio: &f64| {
        so_far += ratio;
        let due = (total as f64 * (so_far / sum)).round() as u64;
        due - std::mem::replace(&mut given, due)
    };
    ratios.iter().map(share).collect()
}

/// The task of each step: all the tasks' quotas of steps, in a seeded order.
pub(super) fn draws(quotas: Vec<u64>, seed: u64) -> impl Iterator<Item = usize> {
    let total = quotas.iter().sum();
    // No epoch has this number, so the draw is independent of every shuffle of examples.
    let shuffle = Shuffle::new(total, seed, u64::MAX);
    (0..total).map(move |step| {
        let mut place = if quotas.len() > 1 { shuffle.index(step) } else { 0 };
        let is_within = |&quota: &u64| place.checked_sub(quota).map(|rest| place = rest).is_none();
        quotas.iter().position(is_within).expect("a place is below the total")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_gets_its_quota_and_its_share_of_every_stretch() {
        let quotas = apportion(7000, &[1.0, 0.5, 0.25]);
        assert_eq!(quotas, [4000, 2000, 1000]);
        let tasks = Vec::from_iter(draws(quotas.clone(), 42));
        assert_ne!(tasks, Vec::from_iter(draws(quotas.clone(), 43)));
        for (task, quota) in quotas.into_iter().enumerate() {
            let count =
                |steps: &[usize]| steps.iter().filter(|&&drawn| drawn == task).count() as u64;
            assert_eq!(count(&tasks), quota);
            // Four standard deviations, for the most variable of the three.
            assert!(
                tasks.chunks(1000).all(|stretch| count(stretch).abs_diff(quota / 7) < 60),
                "task {task}"
            );
        }
    }
}
