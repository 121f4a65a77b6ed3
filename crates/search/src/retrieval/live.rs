//! The rows of a segment that a catalog still has a source for.

use std::ops::Range;
use std::sync::Arc;

use crate::store::segment::Segment;

pub(crate) struct LiveSegment {
    pub segment: Arc<Segment>,
    /// In the order of their rows.
    runs: Vec<LiveRun>,
    /// For each row, unless all are live.
    mask: Option<Vec<bool>>,
}

/// Neighbouring rows from one source.
#[derive(Clone)]
pub(crate) struct LiveRun {
    pub rows: Range<u32>,
    pub source: usize,
    /// The place of its first row among all of the index's passages, in the order of the sources.
    pub first_order: usize,
}

impl LiveSegment {
    pub fn new(segment: Arc<Segment>, mut runs: Vec<LiveRun>) -> Self {
        runs.sort_unstable_by_key(|run| run.rows.start);
        let mut mask = vec![false; segment.entry.rows as usize];
        for run in &runs {
            mask[run.rows.start as usize..run.rows.end as usize].fill(true);
        }
        Self { segment, runs, mask: Some(mask).filter(|mask| mask.contains(&false)) }
    }

    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().flat_map(|run| run.rows.clone())
    }

    pub fn has_dead_rows(&self) -> bool {
        self.mask.is_some()
    }

    pub fn is_live(&self, row: u32) -> bool {
        row < self.segment.entry.rows && self.mask.as_ref().is_none_or(|mask| mask[row as usize])
    }

    /// The source of a live row, and the row's place among all of the index's passages.
    pub fn source_and_order(&self, row: u32) -> (usize, usize) {
        let run = &self.runs[self.runs.partition_point(|run| run.rows.start <= row) - 1];
        (run.source, run.first_order + (row - run.rows.start) as usize)
    }
}
