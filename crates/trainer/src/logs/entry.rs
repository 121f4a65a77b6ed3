//! A line of `log.jsonl`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A line of the log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub step: u64,
    pub epoch: f64,
    /// The mean over the steps since the line before. The line of step 0 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<f64>,
    /// The mean accuracy over those steps, in percent, if the only task's head counts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    pub learning_rate: f64,
    pub gradient_norm: f64,
    pub examples_per_second: f64,
    /// Seconds since 1970.
    pub time: f64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dev: BTreeMap<String, f64>,
    /// In a job of several tasks, those that had any of the steps.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tasks: BTreeMap<String, TaskEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskEntry {
    pub steps: u64,
    pub loss: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
}

impl Entry {
    pub(super) fn line(&self) -> Vec<u8> {
        (serde_json::to_string(self).expect("an entry is plain data") + "\n").into_bytes()
    }
}
