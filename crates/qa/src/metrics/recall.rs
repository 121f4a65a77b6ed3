//! How often retrieval finds a passage that holds a gold answer.

use serde::ser::SerializeMap;
use serde_json::{Map, Value};

/// Retrieval's recall, over the questions that have an answer. The shares are from 0 to 100.
///
/// In a [`Report`](super::Report)'s JSON, the fields are `recall_at_1`, `recall_at_k`, `recall_k` and `recall_total`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Recall {
    /// The share whose first passage holds a gold answer.
    pub at_1: f64,
    /// The share for which any of the first `k` passages does.
    pub at_k: f64,
    /// The most passages that were read for a question.
    pub k: usize,
    /// The number of questions that have an answer.
    pub total: usize,
}

impl Recall {
    /// From each question's rank of the first passage with a gold answer, unless there is no question.
    pub(crate) fn of(ranks: &[Option<usize>], k: usize) -> Option<Self> {
        let total = ranks.len();
        let within = |count| {
            let found = ranks.iter().flatten().filter(|&&rank| rank < count).count();
            100.0 * found as f64 / total as f64
        };
        (total > 0).then(|| Self { at_1: within(1), at_k: within(k), k, total })
    }

    pub(super) fn serialize_entries<M: SerializeMap>(self, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry("recall_at_1", &self.at_1)?;
        map.serialize_entry("recall_at_k", &self.at_k)?;
        map.serialize_entry("recall_k", &self.k)?;
        map.serialize_entry("recall_total", &self.total)
    }

    pub(super) fn from_json(json: &Map<String, Value>) -> Option<Self> {
        let number = |name| json.get(name).and_then(Value::as_f64);
        Some(Self {
            at_1: number("recall_at_1")?,
            at_k: number("recall_at_k")?,
            k: number("recall_k")? as usize,
            total: number("recall_total")? as usize,
        })
    }
}
