//! What keeps a cluster's workers in step. The chief runs the loop and writes. Before each update
//! it tells the others what comes next, and they only take their shares of the batches.
//!
//! A job with one worker makes the same calls, which then stay within the process.

use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::names::MODEL;
use super::outcome::Outcome;
use super::prepared::PreparedJob;
use super::progress::{Measurement, Progress, ProgressMeter};
use super::resumption::Resumption;
use super::status::Finished;
use crate::step::{PendingStep, TrainState};
use crate::{Error, TrainableModel};

/// Workers can only sum lists of equal length, so every message is padded to this many bytes.
const MESSAGE_BYTES: usize = 96;

/// What the chief tells the other workers.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Message {
    /// Make the next update.
    Step,
    /// The job is done, and the model of `model_step` is saved.
    Finished { steps: u64, model_step: u64 },
    /// The job was asked to stop.
    Stopped,
    /// The job has failed on the chief.
    Failed,
}

impl From<&Finished> for Message {
    fn from(&Finished { steps, model_step, .. }: &Finished) -> Self {
        Self::Finished { steps, model_step }
    }
}

/// Refuses to start unless every worker has the chief's job, at the chief's step.
pub(super) fn check_agreement(job: &PreparedJob<'_>, state: &TrainState) -> Result<(), Error> {
    let identity = serde_json::to_vec(&(&job.description.identity, state.device.describe()));
    let digest = blake3::hash(&identity.expect("an identity is plain data")).to_string();
    let own = (digest, state.updates());
    let chiefs = broadcast(state, (state.replicas.worker == 0).then_some(&own))?;
    let differs = [own.0 != chiefs.0, own.1 != chiefs.1];
    let counts = sum(state, differs.map(f32::from).into())?;
    if counts[0] > 0.0 {
        Err(Error::Workers {
            problem: "the workers have different data, starting weights, settings or devices",
            remedy: "run the same command, on the same files and TensorFlow, on every worker",
        })
    } else if counts[1] > 0.0 {
        Err(Error::Workers {
            problem: "the workers would start from different steps",
            remedy: "to resume, give every worker --resume (`resume` in Rust) and the same shared output folder",
        })
    } else {
        Ok(())
    }
}

/// Sends the chief's message to the other workers, and gives it on every worker. Only the chief passes one.
pub(super) fn exchange(state: &TrainState, message: Option<Message>) -> Result<Message, Error> {
    let message = broadcast(state, message.as_ref())?;
    if message != Message::Step {
        // A barrier keeps a worker from leaving before the others have its part of the last sum.
        // If the barrier itself is cut short, nothing is lost.
        let _ = sum(state, vec![0.0]);
    }
    Ok(message)
}

/// Sends the chief's last message, if it has one. Its result stands even if the others cannot be reached.
pub(super) fn tell_last(state: &TrainState, message: Option<Message>) {
    if message.is_some() {
        let _ = exchange(state, message);
    }
}

/// Takes this worker's share of each update until the chief ends the job.
pub(super) fn follow_chief(
    mut job: PreparedJob<'_>,
    model: TrainableModel,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Outcome, Error> {
    let executor = model.engine.open_executor()?;
    let Resumption { checkpoint, .. } = match job.options.resume {
        true => Resumption::of_checkpoint(&Folder::read(job.out)?, &mut job)?,
        false => Resumption::default(),
    };
    let PreparedJob { out, plan, .. } = &job;
    let mut state = job.start(executor, model, checkpoint.as_ref())?;
    check_agreement(&job, &state)?;

    let (total_steps, mut meter) = (plan.total_steps, ProgressMeter::new(plan.total_steps));
    let mut updates = job.updates(state.updates())?;
    loop {
        let step = state.updates();
        on_progress(meter.progress(step));
        match exchange(&state, None)? {
            Message::Step => {}
            Message::Finished { steps, model_step } => {
                let (model, stopped_early) = (out.join(MODEL), steps < total_steps);
                let (dev, is_chief) = (None, false);
                return Ok(Outcome { model, steps, stopped_early, model_step, dev, is_chief });
            }
            Message::Stopped => return Err(Error::Stopped { step, total_steps }),
            Message::Failed => {
                let problem = "the job has failed on the chief";
                return Err(Error::Workers { problem, remedy: "see the chief's message" });
            }
        }
        let (start, learning_rate) = (Instant::now(), plan.learning_rate(step + 1));
        let update = updates.next().expect("there is an update for every step")?;
        let pending = state.step_for(&update.task.head, &update.batches(), learning_rate);
        let has_compiled = pending.as_ref().is_ok_and(|pending| pending.has_compiled);
        match pending.and_then(PendingStep::wait) {
            Ok(report) => {
                let (loss, examples) = (report.loss.into(), update.examples.len());
                meter.push(Measurement {
                    loss,
                    learning_rate,
                    examples,
                    duration: start.elapsed(),
                    has_compiled,
                });
            }
            // The chief sees that too, and will end the job.
            Err(Error::NotFinite { .. }) => {}
            Err(error) => return Err(error),
        }
    }
}

/// Gives every worker the value that one of them passes. Its JSON travels as a float for each byte,
/// which a sum with the other workers' zeros leaves exact.
fn broadcast<T: Serialize + DeserializeOwned>(
    state: &TrainState,
    value: Option<&T>,
) -> Result<T, Error> {
    let json = |value| serde_json::to_vec(value).expect("a message is plain data");
    let mut bytes = value.map(json).unwrap_or_default();
    bytes.resize(MESSAGE_BYTES, 0);
    let sums = sum(state, bytes.into_iter().map(f32::from).collect())?;
    let bytes = Vec::from_iter(sums.into_iter().map(|sum| sum as u8).take_while(|&byte| byte != 0));
    serde_json::from_slice(&bytes).map_err(|_| Error::Workers {
        problem: "the chief's message cannot be read",
        remedy: "run the same version of Diptych on every worker, with one chief",
    })
}

/// Waits for every worker to bring as many `values`, and gives their sums.
fn sum(state: &TrainState, values: Vec<f32>) -> Result<Vec<f32>, Error> {
    Ok(state.device.with_executor(|executor| executor.sum_over_workers(values))?)
}
