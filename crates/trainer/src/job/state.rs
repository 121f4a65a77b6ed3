//! What the loop saves in a checkpoint, beside the weights and the optimizer's state.
//!
//! The place in the data, the learning rate and the dropout masks all follow from the step's number
//! and the plan.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::description::Identity;
use super::evaluation::Evaluation;
use super::plan::Stage;
use crate::logs::entry::TaskEntry;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct LoopState {
    pub identity: Identity,
    /// Whether the last step has had its evaluation and its line of the log. A stop can come between.
    pub is_reviewed: bool,
    /// Each task's first loss, against which divergence is judged.
    #[serde(default)]
    pub first_losses: BTreeMap<String, f64>,
    /// The job's plan, unless it follows from `identity` alone.
    #[serde(default)]
    pub stages: Vec<Stage>,
    pub unlogged: Unlogged,
    /// The starting model's scores, if it was evaluated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_training: Option<Evaluation>,
    pub best: Option<Best>,
    pub evaluations_without_gain: u64,
}

/// The steps since the log's last line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Unlogged {
    pub steps: u64,
    pub loss_sum: f64,
    pub gradient_norm_sum: f64,
    pub examples: usize,
    pub seconds: f64,
    #[serde(default)]
    pub tasks: BTreeMap<String, TaskSums>,
}

/// The steps since the log's last line that were for one task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct TaskSums {
    pub steps: u64,
    pub loss_sum: f64,
    pub accuracy_sum: Option<f64>,
}

impl TaskSums {
    pub fn means(&self) -> TaskEntry {
        let steps = self.steps as f64;
        TaskEntry {
            steps: self.steps,
            loss: self.loss_sum / steps,
            accuracy: self.accuracy_sum.map(|sum| sum / steps),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Best {
    pub step: u64,
    pub evaluation: Evaluation,
}

impl LoopState {
    pub fn best_step(&self) -> Option<u64> {
        self.best.as_ref().map(|best| best.step)
    }

    /// Takes an evaluation, and says whether its model is now the best. The later one wins a tie,
    /// though a tie is no gain.
    pub fn rank(&mut self, step: u64, evaluation: Evaluation) -> bool {
        let to_beat = self.best.as_ref().map_or(f64::NEG_INFINITY, |best| best.evaluation.score);
        self.evaluations_without_gain =
            if evaluation.score > to_beat { 0 } else { self.evaluations_without_gain + 1 };
        let is_best = evaluation.score >= to_beat;
        if is_best {
            self.best = Some(Best { step, evaluation });
        }
        is_best
    }
}
