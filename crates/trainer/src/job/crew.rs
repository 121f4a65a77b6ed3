//! What keeps a cluster's workers in step. The chief runs the loop and writes; before each update it
//! tells the others what comes next, and they only take their shares of the batches.
//!
//! A job with one worker makes the same calls, which then cost nothing.

use std::path::Path;
use std::time::Instant;

use super::folder::MODEL;
use super::plan::Plan;
use super::progress::{Measurement, Meter};
use super::roster::Roster;
use super::{Description, Outcome, Progress};
use crate::step::PendingStep;
use crate::{Error, Trainer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Step,
    /// The model of this step is saved.
    Finished(u64),
    Stopped,
    Failed,
}

/// Refuses to start unless every worker has the chief's job, at the chief's step.
pub(super) fn check_agreement(trainer: &Trainer, description: &Description) -> Result<(), Error> {
    let learner = &trainer.learner;
    let job = serde_json::to_vec(&(description.identity(), learner.describe()))
        .expect("these are plain data");
    let job = u64::from_le_bytes(
        *blake3::hash(&job).as_bytes().first_chunk().expect("a digest has 32 bytes"),
    );
    let own = [job, learner.updates()];
    let chiefs = sum(trainer, if learner.replicas().worker == 0 { own } else { [0; 2] })?;
    match sum(trainer, [0, 1].map(|index| u64::from(own[index] != chiefs[index])))? {
        [0, 0] => Ok(()),
        [0, _] => Err(Error::Workers {
            problem: "the workers would start from different steps",
            remedy: "to resume, give every worker --resume and the same shared output folder",
        }),
        _ => Err(Error::Workers {
            problem: "the workers have different data, starting weights, settings or devices",
            remedy: "run the same command, on the same files and TensorFlow, on every worker",
        }),
    }
}

/// The chief's side of an exchange.
pub(super) fn give(order: Order, trainer: &Trainer) -> Result<(), Error> {
    let (code, step) = match order {
        Order::Step => (0, 0),
        Order::Finished(step) => (1, step),
        Order::Stopped => (2, 0),
        Order::Failed => (3, 0),
    };
    sum(trainer, [code, step])?;
    if order != Order::Step {
        part(trainer);
    }
    Ok(())
}

/// Takes this worker's share of each update until the chief ends the job.
pub(super) fn follow(
    mut trainer: Trainer,
    plan: &Plan,
    roster: &Roster,
    out: &Path,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Outcome, Error> {
    let (total_steps, mut meter) = (plan.total_steps, Meter::new(plan.total_steps));
    let mut updates = plan.updates(roster, trainer.steps_done())?;
    loop {
        let step = trainer.steps_done();
        on_progress(meter.progress(step));
        let [code, model_step] = sum(&trainer, [0; 2])?;
        if code != 0 {
            part(&trainer);
            return match code {
                1 => Ok(Outcome {
                    model: out.join(MODEL),
                    steps: step,
                    stopped_early: step < total_steps,
                    model_step,
                    dev: None,
                    is_chief: false,
                }),
                2 => Err(Error::Stopped { step, total_steps }),
                _ => Err(Error::Workers {
                    problem: "the job has failed on the chief",
                    remedy: "see the chief's message",
                }),
            };
        }
        let (start, learning_rate) = (Instant::now(), plan.learning_rate(step + 1));
        let update = updates.next().expect("there is an update for every step")?;
        match trainer
            .learner
            .step_for(update.task, &update.batches(), learning_rate)
            .and_then(PendingStep::wait)
        {
            Ok(report) => {
                meter.push(Measurement {
                    loss: report.loss.into(),
                    learning_rate,
                    examples: update.examples.len(),
                    duration: start.elapsed(),
                });
            }
            // The chief sees that too, and will end the job.
            Err(Error::NotFinite { .. }) => {}
            Err(error) => return Err(error),
        }
    }
}

/// Keeps a worker from leaving before the others have its part of the last exchange. Should this
/// one be cut short in turn, nothing is lost.
fn part(trainer: &Trainer) {
    let _ = sum(trainer, [0]);
}

/// Sums over the workers. Bytes travel as floats of their own, which keeps every sum exact.
fn sum<const N: usize>(trainer: &Trainer, values: [u64; N]) -> Result<[u64; N], Error> {
    let bytes = values.iter().flat_map(|value| value.to_be_bytes()).map(f32::from).collect();
    let sums = trainer.learner.sum_over_workers(bytes)?;
    Ok(std::array::from_fn(|index| {
        sums[8 * index..][..8].iter().fold(0, |value: u64, &byte| (value << 8) + byte as u64)
    }))
}
